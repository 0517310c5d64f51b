"""The PyTorch half of cpu_networks.lua. STEM is the path of a workload's files, ending in its name.

Prints the relative errors of STEM.fp32.results. Then, for each number of threads on its standard input, it takes a turn
and prints the milliseconds of a step.
"""

import argparse
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import inference
import peer
import torch
import training
from modes import Mode

# OpenMP's threads spin for a while after their last job, which would slow the other side's turn.
SETTLE_SECONDS = 0.1


def channels_last_step(stem: Path) -> Callable[[], object]:
    workload = peer.build(stem, "cpu")
    assert isinstance(workload, inference.Forward | training.Training)
    workload.model.to(memory_format=torch.channels_last)
    return replace(workload, x=workload.x.contiguous(memory_format=torch.channels_last)).in_mode(Mode("eager", "fp32"))


def take_turn(step: Callable[[], object], seconds: float, clock: Callable[[], float]) -> float:
    step()
    start, end, steps = clock(), time.perf_counter() + seconds, 0
    while time.perf_counter() < end:
        step()
        steps += 1
    return (clock() - start) * 1000 / steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stem", type=Path)
    parser.add_argument("seconds", type=float, help="the length of a turn")
    parser.add_argument("clock", choices=["perf_counter", "process_time"])
    args = parser.parse_args()

    peer.check(args.stem, "cpu", ["fp32"])
    step = channels_last_step(args.stem)
    print(peer.file(args.stem, "fp32", "errors").read_text(), flush=True)
    for line in sys.stdin:
        torch.set_num_threads(int(line))
        milliseconds = take_turn(step, args.seconds, getattr(time, args.clock))
        time.sleep(SETTLE_SECONDS)
        print(milliseconds, flush=True)


if __name__ == "__main__":
    main()
