"""Small ONNX models."""

import numpy as np
from onnx import helper, numpy_helper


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
    node = helper.make_node(operator, list(feed), ["y"], **attributes)
    return graph_of([node], feed, opset=opset), feed


def save(model, folder):
    path = folder / "model.onnx"
    path.write_bytes(model.SerializeToString())
    return path
