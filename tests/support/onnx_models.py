"""Small ONNX models."""

import numpy as np
from onnx import helper, numpy_helper
from onnx.helper import make_node

WEIGHT = np.arange(8, dtype=np.float32).reshape(2, 4)


def graph_of(nodes, inputs, weights=None, outputs=("y",), opset=20):
    """`inputs` has a shape, or an array, for each name."""

    def declare(name, like):
        dtype = helper.np_dtype_to_tensor_dtype(getattr(like, "dtype", np.dtype("float32")))
        return helper.make_tensor_value_info(name, dtype, getattr(like, "shape", like))

    graph = helper.make_graph(
        nodes,
        "test",
        [declare(name, like) for name, like in inputs.items()],
        [declare(name, None) for name in outputs],
        [numpy_helper.from_array(np.asarray(a), name) for name, a in (weights or {}).items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)


def one_node(operator, arrays, opset=20, **attributes):
    feed = {f"x{i}": array for i, array in enumerate(arrays)}
    node = make_node(operator, list(feed), ["y"], **attributes)
    return graph_of([node], feed, opset=opset), feed


def flatten_and_multiply():
    """x.view(x.size(0), -1) @ w.T, as PyTorch's exporter writes it."""
    nodes = [
        make_node("Shape", ["x"], ["shape"]),
        make_node("Constant", [], ["zero"], value_int=0),
        make_node("Gather", ["shape", "zero"], ["n"]),
        make_node("Unsqueeze", ["n", "axes"], ["n1"]),
        make_node("Concat", ["n1", "rest"], ["target"], axis=0),
        make_node("Reshape", ["x", "target"], ["input.1"]),
        make_node("Gemm", ["input.1", "w"], ["y"], transB=1),
    ]
    return graph_of(nodes, {"x": ("batch", 2, 2)}, {"w": WEIGHT, "axes": [0], "rest": [-1]})


def save(model, folder):
    path = folder / "model.onnx"
    path.write_bytes(model.SerializeToString())
    return path
