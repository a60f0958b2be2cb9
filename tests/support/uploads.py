"""Files for the web app's tests to send."""

import io

import numpy as np
from onnx.helper import make_node

from .onnx_models import graph_of

MARKUP = "<img src=x onerror=alert(1)>&\"'"


def npy(array, **keywords):
    file = io.BytesIO()
    np.save(file, array, **keywords)
    return file.getvalue()


def encoded(image, kind="PNG", **keywords):
    file = io.BytesIO()
    image.save(file, kind, **keywords)
    return file.getvalue()


def small_onnx(name="hidden", weight=(1, -1, 2, 0)):
    nodes = [make_node("Mul", ["x", "w"], ["z"]), make_node("Relu", ["z"], [name])]
    nodes.append(make_node("GlobalAveragePool", [name], ["y"]))
    weights = {"w": np.array(weight, np.float32).reshape(4, 1, 1)}
    return graph_of(nodes, {"x": ("batch", 1, 28, 28)}, weights)
