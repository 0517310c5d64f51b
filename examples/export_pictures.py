"""Copies scikit-image's public-domain and CC0 photographs into FOLDER/train and FOLDER/test, for train.lua.

README.md credits each picture.
"""

import argparse
from importlib.resources import files
from pathlib import Path

PICTURES = {
    "train": [
        "astronaut.png",
        "brick.png",
        "coffee.png",
        "grass.png",
        "gravel.png",
        "hubble_deep_field.jpg",
        "text.png",
    ],
    "test": ["camera.png", "chelsea.png", "rocket.jpg"],
}


def export(folder: Path) -> None:
    source = files("skimage") / "data"
    for part, names in PICTURES.items():
        (folder / part).mkdir(parents=True, exist_ok=True)
        for name in names:
            (folder / part / name).write_bytes((source / name).read_bytes())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    export(parser.parse_args().folder)
