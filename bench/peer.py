"""The PyTorch half of the benchmark, started by run.lua.

For each row, reads STEM.given and STEM.results, compares those results with its own in plain float, times the workload
by the method of measure.lua, and writes its figures to STEM.peer. A row that fails leaves no figures.
"""

import argparse
import gc
import math
import statistics
import struct
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import inference
import sparse
import tensors
import torch
import training
from torch import Tensor

WORKLOADS = inference.WORKLOADS | sparse.WORKLOADS | tensors.WORKLOADS | training.WORKLOADS


@dataclass(frozen=True)
class Row:
    name: str
    precision: str
    peer: str
    calls: int
    warmups: int
    rounds: int

    @staticmethod
    def parse(text: str) -> "Row":
        name, precision, peer, *counts = text.split()
        return Row(name, precision, peer, *map(int, counts))

    def file(self, folder: Path, part: str) -> Path:
        return folder / f"{self.name}.{self.precision}.{part}"


def read(path: Path, device: str) -> list[Tensor]:
    """Each tensor is its rank and its sizes as longs, and then its floats."""
    found = []
    with path.open("rb") as file:
        while header := file.read(8):
            (rank,) = struct.unpack("q", header)
            sizes = struct.unpack(f"{rank}q", file.read(8 * rank))
            values = bytearray(4 * math.prod(sizes))
            file.readinto(values)
            found.append(torch.frombuffer(values, dtype=torch.float32).view(sizes).to(device))
    return found


def set_precision(precision: str) -> None:
    torch.backends.cudnn.allow_tf32 = precision != "fp32"
    torch.backends.cuda.matmul.allow_tf32 = precision != "fp32"


def relative_error(got: Tensor, expected: Tensor) -> float:
    expected = expected.to(got.device).flatten().double()
    return float((got.flatten() - expected).norm() / expected.norm())


def median_milliseconds(call: Callable[[], object], row: Row, device: str) -> float:
    times = []
    for done in range(row.warmups + row.rounds):
        if done == row.warmups and device == "cuda":
            torch.cuda.reset_peak_memory_stats()
        start = time.perf_counter()
        for _ in range(row.calls):
            call()
        if device == "cuda":
            torch.cuda.synchronize()
        times.append((time.perf_counter() - start) * 1000 / row.calls)
    return statistics.median(times[row.warmups :])


def timed_form(call: Callable[[], object], row: Row) -> Callable[[], object]:
    set_precision(row.precision)
    return call.tuned(row.precision, row.peer) if isinstance(call, inference.Forward) else call


def compare_and_time(row: Row, folder: Path, device: str) -> tuple[float, list[float]]:
    call = WORKLOADS[row.name](*read(row.file(folder, "given"), device))
    set_precision("fp32")
    expected = call.results() if isinstance(call, training.Step) else [call()]
    errors = [relative_error(*pair) for pair in zip(read(row.file(folder, "results"), device), expected, strict=True)]
    del expected
    call = timed_form(call, row)
    return median_milliseconds(call, row, device), errors


def measure(row: Row, folder: Path, device: str) -> None:
    milliseconds, errors = compare_and_time(row, folder, device)
    gc.collect()
    # What outlives the workload, such as cuBLAS's workspace, is counted on neither side.
    peak = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() if device == "cuda" else 0
    print(f"{row.name} {row.precision}: {milliseconds:.4f} ms in PyTorch", file=sys.stderr, flush=True)
    figures = [milliseconds, peak, *(error if math.isfinite(error) else 1e9 for error in errors)]
    row.file(folder, "peer").write_text(" ".join(map(str, figures)))


def compile_ahead(row: Row, folder: Path, device: str) -> None:
    """Leaves the compiled workload in PyTorch's cache on disk."""
    timed_form(WORKLOADS[row.name](*read(row.file(folder, "given"), device)), row)()


def main() -> None:
    actions = {"compile": compile_ahead, "measure": measure}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=actions)
    parser.add_argument("folder", type=Path)
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("rows", type=Row.parse, nargs="+", help="the fields of a Row, with spaces between them")
    args = parser.parse_args()

    torch.backends.cudnn.benchmark = True
    torch.zeros(1, device=args.device)
    (args.folder / "peer").write_text(f"PyTorch {torch.__version__}")
    for row in args.rows:
        try:
            actions[args.action](row, args.folder, args.device)
        except Exception:
            traceback.print_exc()
        gc.collect()


if __name__ == "__main__":
    main()
