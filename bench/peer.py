"""The PyTorch half of the benchmark, started by run.lua.

For each of our results, runs the same network on the same weights and input, times it by the same method, and prints
a row. Exits with 1 if any of our outputs disagrees with PyTorch's.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from networks import NETWORKS
from torch import Tensor, nn

# The most that the norm of our error may be, relative to the norm of PyTorch's fp32 output.
TOLERANCES = {"fp32": 1e-4, "tf32": 1e-2}

ROW = "{:<10} {:<9} {:>9} {:>11} {:>6} {:>6} {:>8}  {}"


@dataclass(frozen=True)
class Method:
    """A round is `calls` forward passes and a synchronisation. The time is the median round's, per call."""

    device: str
    side: int
    warmups: int
    rounds: int
    calls: int

    def median_milliseconds(self, call: Callable[[], object]) -> float:
        times = []
        for _ in range(self.warmups + self.rounds):
            start = time.perf_counter()
            for _ in range(self.calls):
                call()
            if self.device == "cuda":
                torch.cuda.synchronize()
            times.append((time.perf_counter() - start) * 1000 / self.calls)
        return statistics.median(times[self.warmups :])


@dataclass(frozen=True)
class Result:
    """What run.lua measured."""

    network: str
    precision: str
    milliseconds: float
    target: float

    @staticmethod
    def parse(text: str) -> "Result":
        network, precision, milliseconds, target = text.split()
        return Result(network, precision, float(milliseconds), float(target))

    def read(self, folder: Path, part: str) -> Tensor:
        path = folder / f"{self.network}.{self.precision}.{part}"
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
    model = build(ours.network, ours.read(folder, "weights")).to(method.device)
    picture = ours.read(folder, "input").view(1, 3, method.side, method.side).to(method.device)

    set_precision("fp32")
    expected = model(picture).flatten().double().cpu()
    error = float((ours.read(folder, "output").double() - expected).norm() / expected.norm())
    agrees = error <= TOLERANCES[ours.precision]  # false for NaN

    set_precision(ours.precision)
    milliseconds = method.median_milliseconds(lambda: model(picture))
    ratio = ours.milliseconds / milliseconds
    verdict = "WRONG RESULT" if not agrees else "met" if ratio <= ours.target else "missed"
    figures = f"{ours.milliseconds:.3f}", f"{milliseconds:.3f}", f"{ratio:.2f}", f"{ours.target:.2f}", f"{error:.1e}"
    print(ROW.format(ours.network, ours.precision, *figures, verdict), flush=True)
    return agrees


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds NETWORK.PRECISION.{weights,input,output}, as raw floats")
    parser.add_argument("--device", choices=["cpu", "cuda"], required=True)
    for name in ("side", "warmups", "rounds", "calls"):
        parser.add_argument(f"--{name}", type=int, required=True)
    parser.add_argument(
        "--result", type=Result.parse, action="append", required=True, help="'NETWORK PRECISION MILLISECONDS TARGET'"
    )
    args = parser.parse_args()
    method = Method(args.device, args.side, args.warmups, args.rounds, args.calls)

    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    card = torch.cuda.get_device_name() if method.device == "cuda" else "the CPU (a rehearsal)"
    print(f"Forward passes on 1x3x{method.side}x{method.side}, on {card}, against PyTorch {torch.__version__} eager")
    print(ROW.format("network", "precision", "ours, ms", "PyTorch, ms", "ratio", "target", "error", "").rstrip())
    agreements = [compare(result, args.folder, method) for result in args.result]
    return 0 if all(agreements) else 1


if __name__ == "__main__":
    sys.exit(main())
