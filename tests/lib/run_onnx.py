"""Checks ONNX files and runs them in ONNX Runtime, for tests/lib/runtime.lua.

A request is a line with a path, and then the inputs. The reply is "ok" and the outputs, or else one line with the
error. Tensors are a line with their count, and then two lines for each: its sizes, and its elements.
A request with no inputs is answered with the operator and the name of each node and initializer.
"""

import sys

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

Tensors = list[NDArray[np.float64]]


def read_tensors() -> Tensors:
    tensors = []
    for _ in range(int(input())):
        sizes = [int(size) for size in input().split()]
        tensors.append(np.array([float(word) for word in input().split()]).reshape(sizes))
    return tensors


def check_declared(declared: list[onnx.ValueInfoProto], tensors: Tensors) -> None:
    """Each tensor has the sizes that the file gives, and a named size is the same throughout."""
    named: dict[str, int] = {}
    for entry, tensor in zip(declared, tensors, strict=True):
        dims = entry.type.tensor_type.shape.dim
        for dim, size in zip(dims, tensor.shape, strict=True):
            want = named.setdefault(dim.dim_param, size) if dim.dim_param else dim.dim_value
            assert size == want, f"{entry.name} has the sizes {tensor.shape}, which it does not declare"


def run(path: str, inputs: Tensors) -> list[str]:
    onnx.checker.check_model(path, full_check=True)
    graph = onnx.load(path, load_external_data=False).graph
    if not inputs:
        nodes = [f"{node.op_type}={node.name}" for node in graph.node]
        return [" ".join(nodes + [f"initializer={weight.name}" for weight in graph.initializer])]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    feed = {
        entry.name: x.astype(onnx.helper.tensor_dtype_to_np_dtype(entry.type.tensor_type.elem_type))
        for entry, x in zip(graph.input, inputs, strict=True)
    }
    outputs = session.run(None, feed)
    check_declared([*graph.input, *graph.output], [*inputs, *outputs])
    lines = [str(len(outputs))]
    for y in outputs:
        lines += [" ".join(map(str, y.shape)), " ".join(map(repr, y.ravel().tolist()))]
    return lines


print("ready", flush=True)
for request in sys.stdin:
    tensors = read_tensors()
    try:
        reply = ["ok", *run(request.rstrip("\n"), tensors)]
    except Exception as error:  # the test that asked reports it
        reply = [" ".join(f"{type(error).__name__}: {error}".split())]
    print("\n".join(reply), flush=True)
