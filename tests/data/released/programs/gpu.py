import cupy
from refimpl import layers

x = cupy.arange(16, dtype="float32").reshape(1, 1, 4, 4)
run = layers.MaxPool2d(2).forward(x, backend="cupy")
(dx,) = run.backward(cupy.ones((1, 1, 2, 2), "float32"))
assert isinstance(dx, cupy.ndarray) and dx.sum() == 4
