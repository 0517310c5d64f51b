"""The PyTorch half of the benchmark, started by run.lua. STEM is the path of a workload's files, ending in its name.

check  compares STEM.PRECISION.results with PyTorch's in plain float, and writes STEM.PRECISION.errors.
time   compiles and tunes one mode, and creates STEM.PRECISION.MODE.ready. When its standard input ends, it times the
       workload by the method of measure.lua, and writes its figures to STEM.PRECISION.MODE.
"""

import argparse
import fcntl
import math
import os
import statistics
import struct
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import inference
import sparse
import tensors
import torch
import training
from modes import Mode
from torch import Tensor

WORKLOADS = inference.WORKLOADS | sparse.WORKLOADS | tensors.WORKLOADS | training.WORKLOADS


def file(stem: Path, *parts: str) -> Path:
    return stem.with_name(".".join([stem.name, *parts]))


def read(path: Path) -> Iterator[Tensor]:
    """Each tensor is its rank and its sizes as longs, and then its floats."""
    with path.open("rb") as stream:
        while header := stream.read(8):
            (rank,) = struct.unpack("q", header)
            sizes = struct.unpack(f"{rank}q", stream.read(8 * rank))
            values = bytearray(4 * math.prod(sizes))
            stream.readinto(values)
            yield torch.frombuffer(values, dtype=torch.float32).view(sizes)


def write(path: Path, figures: list[float]) -> None:
    path.write_text(" ".join(str(figure if math.isfinite(figure) else 1e9) for figure in figures))


def build(stem: Path, device: str) -> Callable[[], Tensor] | training.Training:
    """The weights stay on the host, so that the device holds only the model's copy."""
    inputs = [tensor.to(device) for tensor in read(file(stem, "inputs"))]
    return WORKLOADS[stem.name](*inputs, *read(file(stem, "weights")))


def relative_error(got: Tensor, expected: Tensor) -> float:
    expected = expected.flatten().double()
    return float((got.to(expected.device).flatten() - expected).norm() / expected.norm())


def check(stem: Path, device: str, precisions: list[str]) -> None:
    Mode("eager", "fp32").set_flags()
    workload = build(stem, device)
    expected = workload.results() if isinstance(workload, training.Training) else [workload()]
    if isinstance(workload, inference.Forward):
        torch.save(expected[0], file(stem, "expected"))
    for precision in precisions:
        if (results := file(stem, precision, "results")).exists():
            pairs = zip(read(results), expected, strict=True)
            write(file(stem, precision, "errors"), [relative_error(*pair) for pair in pairs])


@contextmanager
def gpu_lock(path: Path, mode: Mode) -> Iterator[None]:
    """Keeps other processes off the GPU, except while compiling. cuDNN and Inductor choose their kernels by timing
    them at the first call, and would choose badly on a busy card."""
    with path.open("w") as lock:
        if mode.compiles:
            from torch._dynamo import callback
            from torch._inductor import async_compile

            def release(event: callback.CallbackArgs) -> None:
                if event.callback_trigger == callback.CallbackTrigger.DYNAMO:
                    fcntl.flock(lock, fcntl.LOCK_UN)

            callback.on_compile_start(release)
            callback.on_compile_end(lambda _: fcntl.flock(lock, fcntl.LOCK_EX))
            torch._functorch.config.force_non_lazy_backward_lowering = True
            torch._inductor.config.compile_threads = min(8, os.cpu_count() or 1)
        else:
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
        fcntl.flock(lock, fcntl.LOCK_UN)
    if mode.compiles:
        callback.callback_handler.clear()
        async_compile.shutdown_compile_workers()


def milliseconds(step: Callable[[], object], calls: int, device: str) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        step()
    if device == "cuda":
        torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1000 / calls


def peak_bytes(device: str) -> int:
    """Since the last call."""
    if device != "cuda":
        return 0
    peak: int = torch.cuda.max_memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    return peak


def measure(stem: Path, device: str, mode: Mode, calls: int, warmups: int, rounds: int) -> None:
    torch.backends.cudnn.benchmark = True
    mode.set_flags()
    workload = build(stem, device)
    step: Callable[[], Any]
    with gpu_lock(stem.with_name("gpu.lock"), mode):
        step = workload.in_mode(mode) if isinstance(workload, inference.Forward | training.Training) else workload
        first_loss = step() if isinstance(workload, training.Training) else None
        if warmups:
            milliseconds(step, 3, device)
        torch.cuda.empty_cache()
    file(stem, mode.precision, mode.name, "ready").touch()
    sys.stdin.read()

    for _ in range(warmups):
        milliseconds(step, max(calls, 4), device)
    early_peak = peak_bytes(device)
    median = statistics.median(milliseconds(step, calls, device) for _ in range(rounds))
    steady_peak = peak_bytes(device)

    # A compiled step or a graph that lost part of its work would look fast.
    if first_loss is not None and not 0 < abs(step() - first_loss) < math.inf:
        raise RuntimeError(f"{stem.name} does not train in the mode {mode}")
    if (expected := file(stem, "expected")).exists():
        error = relative_error(step(), torch.load(expected))
        if not error < 0.1:
            raise RuntimeError(f"{stem.name} is off by {error} in the mode {mode}")
    write(file(stem, mode.precision, mode.name), [median, max(early_peak, steady_peak), steady_peak])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stem", type=Path)
    parser.add_argument("device", choices=["cpu", "cuda"])
    actions = parser.add_subparsers(dest="action", required=True)
    actions.add_parser("check").add_argument("precisions", nargs="+")
    timing = actions.add_parser("time")
    timing.add_argument("precision")
    timing.add_argument("mode", choices=["eager", "default", "compiled", "best"])
    timing.add_argument("counts", type=int, nargs=3, help="calls in a round, rounds to warm up, rounds to time")
    args = parser.parse_args()

    torch.set_num_threads(1)  # dozens of these processes prepare at once
    torch.zeros(1, device=args.device)
    if args.action == "check":
        args.stem.with_name("version").write_text(f"PyTorch {torch.__version__}")
        check(args.stem, args.device, args.precisions)
    else:
        measure(args.stem, args.device, Mode(args.mode, args.precision), *args.counts)
        os._exit(0)  # the next row is waiting, and Python's teardown takes a second


if __name__ == "__main__":
    main()
