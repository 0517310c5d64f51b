"""Times h5py on the slices that bench/hdf5.lua reads. It first makes the file, which is sparse, if it is missing.

usage: python3 bench/hdf5.py FILE
"""

import sys
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np

PICTURES, PICTURE = 255_000, (3, 256, 256)  # 50 GB
CASES = [("contiguous", 4, 500), ("gzip", 4, 100), ("labels", 5, 20_000)]  # a dataset, rows in a slice, slices
STRIDE = 7919


def make(path: Path) -> None:
    with h5py.File(path, "w") as file:
        picture = (np.arange(np.prod(PICTURE)) // 500).astype("u1").reshape(PICTURE)
        contiguous = file.create_dataset("contiguous", (PICTURES, *PICTURE), "u1")
        for i in range(500):
            first = i * STRIDE % (PICTURES - 4)
            contiguous[first : first + 4] = picture
        packed = file.create_dataset("gzip", (PICTURES, *PICTURE), "u1", chunks=(1, *PICTURE), compression="gzip")
        chunk = zlib.compress(picture.tobytes())
        for row in range(PICTURES):
            packed.id.write_direct_chunk((row, 0, 0, 0), chunk)
        file["labels"] = np.ones((PICTURES, 16), "u4")


def read(dataset: h5py.Dataset, rows: int, slices: range) -> None:
    for i in slices:
        first = i * STRIDE % (PICTURES - rows)
        dataset[first : first + rows]


def seconds(dataset: h5py.Dataset, rows: int, slices: int, threads: int) -> float:
    began = time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda first: read(dataset, rows, range(first, slices, threads)), range(threads)))
    return time.perf_counter() - began


def main(path: Path) -> None:
    if not path.exists():
        make(path)
    with h5py.File(path, "r") as file:
        for name, rows, slices in CASES:
            for threads in [1, 2]:
                best = min(seconds(file[name], rows, slices, threads) for _ in range(5))
                print(f"{name}, {threads} threads: {best / slices * 1e6:.1f} us")


main(Path(sys.argv[1]))
