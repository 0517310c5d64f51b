"""The ways in which PyTorch runs a workload.

eager     no compiler, with TF32 exactly where our precision allows it
default   no compiler, and PyTorch's own settings: TF32 in convolutions but not in matrix products
compiled  torch.compile(mode="reduce-overhead") and channels-last, for inference; in halves at fp16
best      torch.compile, channels-last, a fused optimiser and the whole step in one CUDA graph; autocast at bf16
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

Work = Callable[[], Tensor]


@dataclass(frozen=True)
class Mode:
    name: str
    precision: str

    @property
    def compiles(self) -> bool:
        return self.name in ("compiled", "best")

    def set_flags(self) -> None:
        torch.backends.cudnn.allow_tf32 = self.name == "default" or self.precision != "fp32"
        torch.backends.cuda.matmul.allow_tf32 = self.name != "default" and self.precision != "fp32"

    def compile(self, function: Callable[[Tensor], Tensor], x: Tensor) -> Work:
        """The call of `function` on `x` in the best mode, short of its CUDA graph."""
        compiled = torch.compile(function, dynamic=False)
        x = x.contiguous(memory_format=torch.channels_last) if x.dim() == 4 else x

        def work() -> Tensor:
            # A cached cast would be left out of the graph.
            with torch.autocast(x.device.type, torch.bfloat16, self.precision == "bf16", cache_enabled=False):
                return compiled(x)

        return work


class Replay:
    """`work` as one CUDA graph."""

    def __init__(self, work: Work) -> None:
        # The graph holds only the addresses of the tensors that `work` owns.
        self.work, self.graph, stream = work, torch.cuda.CUDAGraph(), torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            for _ in range(3):
                work()
        torch.cuda.synchronize()
        with torch.cuda.graph(self.graph, stream=stream):
            self.result = work()

    def __call__(self) -> Tensor:
        self.graph.replay()
        return self.result


def replayed(work: Work, device: torch.device) -> Work:
    return Replay(work) if device.type == "cuda" else work
