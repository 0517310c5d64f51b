"""The PyTorch half of the benchmark, started by run.lua.

For each of our results, runs the same workload on the same weights and input, times it by the same method, and prints
a row. Exits with 1 if any of our outputs disagrees with PyTorch's.
"""

import argparse
import statistics
import sys
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from networks import NETWORKS
from tensors import TENSOR_OPS, Call
from torch import Tensor, nn

# The most that the norm of our error may be, relative to the norm of PyTorch's fp32 output.
TOLERANCES = {"fp32": 1e-4, "tf32": 1e-2}

ROW = "{:<11} {:<11} {:<9} {:>9} {:>11} {:>6} {:>6} {:>8}  {}"


@dataclass(frozen=True)
class Method:
    """A round is some calls and a synchronisation. The time is the median round's, per call."""

    device: str
    warmups: int
    rounds: int

    def median_milliseconds(self, call: Call, calls: int) -> float:
        times = []
        for _ in range(self.warmups + self.rounds):
            start = time.perf_counter()
            for _ in range(calls):
                call()
            if self.device == "cuda":
                torch.cuda.synchronize()
            times.append((time.perf_counter() - start) * 1000 / calls)
        return statistics.median(times[self.warmups :])


@dataclass(frozen=True)
class Result:
    """What run.lua measured."""

    name: str
    precision: str
    shape: str
    calls: int
    milliseconds: float
    target: float

    @staticmethod
    def parse(text: str) -> "Result":
        name, precision, shape, calls, milliseconds, target = text.split()
        return Result(name, precision, shape, int(calls), float(milliseconds), float(target))

    def read(self, folder: Path, part: str) -> Tensor:
        path = folder / f"{self.name}.{self.precision}.{part}"
        return torch.frombuffer(bytearray(path.read_bytes()), dtype=torch.float32)


def build(network: str, weights: Tensor) -> nn.Module:
    model = NETWORKS[network]().eval()
    parameters = list(model.parameters())
    for parameter, values in zip(parameters, weights.split([p.numel() for p in parameters]), strict=True):
        parameter.copy_(values.view_as(parameter))
    return model


def set_precision(precision: str) -> None:
    torch.backends.cudnn.allow_tf32 = precision == "tf32"
    torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"


def compare(ours: Result, folder: Path, method: Method) -> bool:
    """Prints the workload's row; returns whether the outputs agree."""
    x = ours.read(folder, "input").view([int(size) for size in ours.shape.split("x")]).to(method.device)
    if ours.name in NETWORKS:
        call: Call = partial(build(ours.name, ours.read(folder, "weights")).to(method.device), x)
    else:
        call = TENSOR_OPS[ours.name](x)

    set_precision("fp32")
    expected = call().flatten().double().cpu()
    error = float((ours.read(folder, "output").double() - expected).norm() / expected.norm())
    agrees = error <= TOLERANCES[ours.precision]  # false for NaN

    set_precision(ours.precision)
    milliseconds = method.median_milliseconds(call, ours.calls)
    ratio = ours.milliseconds / milliseconds
    verdict = "WRONG RESULT" if not agrees else "met" if ratio <= ours.target else "missed"
    figures = f"{ours.milliseconds:.4f}", f"{milliseconds:.4f}", f"{ratio:.2f}", f"{ours.target:.2f}", f"{error:.1e}"
    print(ROW.format(ours.name, ours.shape, ours.precision, *figures, verdict), flush=True)
    return agrees


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds NAME.PRECISION.{weights,input,output}, as raw floats")
    parser.add_argument("--device", choices=["cpu", "cuda"], required=True)
    for name in ("warmups", "rounds"):
        parser.add_argument(f"--{name}", type=int, required=True)
    parser.add_argument("--result", type=Result.parse, action="append", required=True, help="the fields of a Result")
    args = parser.parse_args()
    method = Method(args.device, args.warmups, args.rounds)

    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    card = torch.cuda.get_device_name() if method.device == "cuda" else "the CPU (a rehearsal)"
    print(f"On {card}, against PyTorch {torch.__version__} eager")
    print(ROW.format("workload", "input", "precision", "ours, ms", "PyTorch, ms", "ratio", "target", "error", ""))
    agreements = [compare(result, args.folder, method) for result in args.result]
    return 0 if all(agreements) else 1


if __name__ == "__main__":
    sys.exit(main())
