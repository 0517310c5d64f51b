"""Checks that NVIDIA's libraries export every function that an `api!` table names.

usage: check_symbols.py FOLDER

The wheels, the oldest of each major version, are downloaded into FOLDER once. A table whose doc comment says
"from X.Y on" is not asked of earlier versions. The driver has no wheel, so its functions are looked up in CUDA's
headers, which record the version that brought each.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

Version = tuple[int, int]

ROOT = Path(__file__).resolve().parent.parent
OLDEST_DRIVER: Version = (11, 0)
HEADERS = "nvidia-cuda-runtime-cu12==12.9.79"

# By the prefix of its functions: a library's file name, and its wheels by their version of CUDA or of cuDNN.
LIBRARIES: dict[str, tuple[str, dict[Version, str]]] = {
    "nvrtc": (
        "libnvrtc",
        {
            (11, 7): "nvidia-cuda-nvrtc-cu11==11.7.99",
            (12, 0): "nvidia-cuda-nvrtc-cu12==12.0.76",
            (13, 0): "nvidia-cuda-nvrtc==13.0.48",
        },
    ),
    "cublas": (
        "libcublas",
        {
            (11, 7): "nvidia-cublas-cu11==11.10.3.66",
            (12, 0): "nvidia-cublas-cu12==12.0.1.189",
            (13, 0): "nvidia-cublas==13.0.0.19",
        },
    ),
    "cusolver": (
        "libcusolver",
        {
            (11, 7): "nvidia-cusolver-cu11==11.4.0.1",
            (12, 0): "nvidia-cusolver-cu12==11.4.2.57",
            (13, 0): "nvidia-cusolver==12.0.3.29",
        },
    ),
    "cusparse": (
        "libcusparse",
        {
            (11, 7): "nvidia-cusparse-cu11==11.7.4.91",
            (12, 0): "nvidia-cusparse-cu12==12.0.0.76",
            (13, 0): "nvidia-cusparse==12.6.2.49",
        },
    ),
    "cuda": (
        "libcudart",
        {
            (11, 7): "nvidia-cuda-runtime-cu11==11.7.99",
            (12, 0): "nvidia-cuda-runtime-cu12==12.0.107",
            (13, 0): "nvidia-cuda-runtime==13.0.48",
        },
    ),
    "cudnn": ("libcudnn", {(8, 5): "nvidia-cudnn-cu11==8.5.0.96", (9, 0): "nvidia-cudnn-cu12==9.0.0.312"}),
    "nccl": ("libnccl", {(2, 14): "nvidia-nccl-cu11==2.14.3"}),
}


@dataclass(frozen=True)
class Function:
    name: str
    since: Version

    @property
    def prefix(self) -> str:
        return re.split("[^a-z]", self.name)[0]


def declared() -> Iterator[Function]:
    for path in sorted(ROOT.glob("crates/*/src/**/*.rs")):
        for head, body in re.findall(r"\bapi! \{(.*?)struct \w+ \{(.*?)\}", path.read_text(), re.DOTALL):
            optional = re.search(r"from (?:\w+ )?(\d+)(?:\.(\d+))? on", head)
            since = (int(optional[1]), int(optional[2] or 0)) if optional else (0, 0)
            yield from (Function(name, since) for name in re.findall(r"\bfn (\w+)\(", body))


def unpacked(wheel: str, downloads: Path) -> Path:
    folder = downloads / wheel
    if not folder.exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-cache-dir", "--target"]
        subprocess.run([*pip, str(folder), wheel], check=True)
    return folder


def exported(folder: Path, library: str) -> set[str]:
    command = ["nm", "--dynamic", "--defined-only", str(next(folder.rglob(f"{library}.so.*")))]
    return set(re.findall(r" [TWi] (\w+)", subprocess.check_output(command, text=True)))


def driver_history(folder: Path) -> dict[str, Version]:
    """The version of CUDA that brought each of the driver's functions."""
    revisions: dict[str, set[int]] = {}
    typedefs = next(folder.rglob("cudaTypedefs.h")).read_text()
    for name, number in re.findall(r"\*PFN_(cu\w+)_v(\d{4,5})\)", typedefs):
        revisions.setdefault(name, set()).add(int(number))
    # A function's revisions are exported as name, name_v2, and so on.
    return {
        name if index == 1 else f"{name}_v{index}": (number // 1000, number % 1000 // 10)
        for name, numbers in revisions.items()
        for index, number in enumerate(sorted(numbers), start=1)
    }


def report(title: str, wanted: set[str], present: set[str]) -> bool:
    missing = sorted(wanted - present)
    print(f"{title}: {len(wanted & present)} of {len(wanted)}", *(f"\n   MISSING {name}" for name in missing))
    return not missing


def main(downloads: Path) -> bool:
    families: dict[str, set[Function]] = {}
    for function in declared():
        families.setdefault(function.prefix, set()).add(function)

    history, driver = driver_history(unpacked(HEADERS, downloads)), families.pop("cu")
    in_time = {f.name for f in driver if f.name in history and history[f.name] <= max(f.since, OLDEST_DRIVER)}
    results = [report("the driver of CUDA {}.{}".format(*OLDEST_DRIVER), {f.name for f in driver}, in_time)]

    for prefix, functions in families.items():
        if prefix not in LIBRARIES:
            sys.exit(f"no library is known for the functions that begin with '{prefix}'")
        library, wheels = LIBRARIES[prefix]
        for version, wheel in wheels.items():
            wanted = {function.name for function in functions if function.since <= version}
            results.append(report(wheel, wanted, exported(unpacked(wheel, downloads), library)))
    return all(results)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.exit(0 if main(Path(sys.argv[1])) else 1)
