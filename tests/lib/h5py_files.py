"""h5py's side of tests/suites/hdf5.lua: `write FOLDER` makes files, and `dump FILE NAME...` prints datasets."""

import sys
from pathlib import Path

import h5py
import numpy as np

GRID = np.arange(1, 121).reshape(4, 5, 6)
NUMBERS = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "g"]
STORAGE = {
    "plain": {},
    "chunks": {"chunks": (3, 2, 4)},
    "growing": {"chunks": (3, 5, 6), "maxshape": (None, 5, 6)},
    "unbounded": {"chunks": (2, 2, 2), "maxshape": (None, None, None)},
    "gzip": {"chunks": (3, 2, 4), "compression": "gzip", "shuffle": True, "fletcher32": True},
    "lzf": {"chunks": (4, 5, 6), "compression": "lzf"},
    "szip": {"chunks": (4, 5, 6), "compression": "szip"},
    "scaleoffset": {"chunks": (3, 2, 4), "scaleoffset": 0},
}


def fill(file: h5py.File) -> None:
    for code in NUMBERS:
        file[f"little/{code}"] = GRID.astype("<" + code)
        file[f"big/{code}"] = GRID.astype(">" + code)
    for name, options in STORAGE.items():
        file.create_dataset(f"storage/{name}", data=GRID.astype("i4"), **options)
    layout = h5py.VirtualLayout(GRID.shape, "i4")
    layout[...] = h5py.VirtualSource(".", "storage/plain", GRID.shape)
    file.create_virtual_dataset("storage/virtual", layout)
    file["storage/soft"] = h5py.SoftLink("/storage/plain")
    file["storage/external"] = h5py.ExternalLink("other.h5", "/grid")

    for code in ["i1", "u2", "u4", "u8"]:
        file[f"extreme/{code}"] = np.array([np.iinfo(code).min, np.iinfo(code).max], code)
    file["extreme/g"] = np.array([0, -0.1, np.inf, np.nan], "g")

    file["text/one"] = "naïve"
    file["text/list"] = ["a", "", "naïve"]
    file["text/bytes"] = [b"a", b"\xff\xfe", b"c"]
    file["text/fixed"] = np.array([[b"ab", b"c"], [b"", b"\xffz"]])

    file["other/scalar"] = 2.5
    file["other/mask"] = np.array([True, False])
    file["other/complex"] = np.array([1 + 2j, 3 - 4j])
    fields = [("a", ">i2"), ("b", "f4", 2), ("c", "S2")]
    file["other/records"] = np.array([(1, [2, 3], b"x"), (4, [5, 6], b"yz")], fields)
    file["other/empty"] = np.zeros((0, 3), "f4")
    file["other/null"] = h5py.Empty("i4")
    file["other/datatype"] = np.dtype("f4")
    file["other/dangling"] = h5py.SoftLink("/nowhere")
    file.create_dataset("other/enum", data=[7, -1], dtype=h5py.enum_dtype({"a": -1, "b": 7}, "i2"))
    file.create_dataset("other/unwritten", (2,), "f4", fillvalue=9)
    ragged = file.create_dataset("other/ragged", (3,), h5py.vlen_dtype("i4"))
    ragged[0], ragged[2] = [1, 2], [3]
    file.create_dataset("other/references", data=[file["text"].ref, file["text/one"].ref], dtype=h5py.ref_dtype)
    file["other"].attrs["note"] = "kept"


def write(folder: Path) -> None:
    with h5py.File(folder / "other.h5", "w", userblock_size=512) as file:
        file["grid"] = GRID.astype("i4")
        file["loop/back"] = file["/"]
    for version in ["earliest", "latest"]:
        with h5py.File(folder / f"{version}.h5", "w", libver=version) as file:
            fill(file)


def dump(path: Path, names: list[str]) -> None:
    with h5py.File(path, "r") as file:
        for name in names:
            dataset = file[name]
            values = np.asarray(dataset[()]).tolist()
            print(dataset.dtype.str, dataset.chunks, dataset.compression, values, dict(dataset.parent.attrs))


if sys.argv[1] == "write":
    write(Path(sys.argv[2]))
else:
    dump(Path(sys.argv[2]), sys.argv[3:])
