"""Runs Caffe's networks in OpenCV. For each STEM, it reads STEM.prototxt, STEM.caffemodel and STEM.input, and writes
STEM.output. Those two hold a line of sizes and a line of values."""

import sys
from pathlib import Path

import cv2
import numpy as np

for stem in sys.argv[1:]:
    sizes, values = Path(f"{stem}.input").read_text().splitlines()
    net = cv2.dnn.readNetFromCaffe(f"{stem}.prototxt", f"{stem}.caffemodel")
    net.setInput(np.array(values.split(), np.float32).reshape([int(size) for size in sizes.split()]))
    output = net.forward()
    Path(f"{stem}.output").write_text("\n".join(" ".join(map(str, row)) for row in (output.shape, output.flat)))
