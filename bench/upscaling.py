"""The peer of upscaling.lua: upconv_7 in PyTorch, with Pillow decoding and encoding on threads.

upscaling.py run WEIGHTS LEVEL INPUT OUTPUT    doubles a PNG, or a folder of them
upscaling.py level PNG                         prints the fastest compression level that gives a file of like size
"""

import io
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import networks
import numpy as np
import torch
from PIL import Image
from torch import Tensor

MARGIN = 7
LIKE_SIZE = 1.1


def read_weights(path: Path) -> list[Tensor]:
    """The floats of a safetensors file, each layer's weight before its bias."""
    data = bytearray(path.read_bytes())
    start = 8 + int.from_bytes(data[:8], "little")
    entries = json.loads(data[8:start])
    entries.pop("__metadata__", None)

    def order(name: str) -> tuple[list[int], bool]:
        return [int(part) for part in name.split(".") if part.isdigit()], name.endswith("bias")

    spans = (entries[name]["data_offsets"] for name in sorted(entries, key=order))
    return [torch.frombuffer(data[start + begin : start + end], dtype=torch.float32) for begin, end in spans]


def load(path: Path) -> Tensor:
    return torch.from_numpy(np.array(Image.open(path).convert("RGB")))


def save(pixels: Tensor, path: Path, level: int) -> None:
    Image.fromarray(pixels.numpy()).save(path, compress_level=level)


def run(weights: Path, level: int, source: Path, target: Path) -> None:
    inputs, outputs = [source], [target]
    if source.is_dir():
        target.mkdir()
        inputs = sorted(source.iterdir())
        outputs = [target / path.name for path in inputs]
    cores = len(os.sched_getaffinity(0))
    with ThreadPoolExecutor(max(cores // 4, 1)) as loaders, ThreadPoolExecutor(cores) as savers, torch.inference_mode():
        pictures = loaders.map(load, inputs)
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        model = networks.loaded(networks.upconv_7(), read_weights(weights), device).eval()
        saves = []
        for pixels, path in zip(pictures, outputs, strict=True):
            planes = pixels.to(device).permute(2, 0, 1)[None].float() / 255
            result = model(torch.nn.functional.pad(planes, [MARGIN] * 4, mode="replicate"))
            result = result.reshape(3, 2 * pixels.shape[0], -1).mul(255).round().byte()
            saves.append(savers.submit(save, result.permute(1, 2, 0).contiguous().cpu(), path, level))
        for done in saves:
            done.result()


def like_level(path: Path) -> int:
    picture = Image.open(path)
    for level in range(1, 9):
        file = io.BytesIO()
        picture.save(file, "png", compress_level=level)
        if file.tell() <= LIKE_SIZE * path.stat().st_size:
            return level
    return 9


if __name__ == "__main__":
    if sys.argv[1] == "level":
        print(like_level(Path(sys.argv[2])))
    else:
        run(Path(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4]), Path(sys.argv[5]))
