import numpy as np
from threadpoolctl import threadpool_limits

from refimpl import layers

rng = np.random.default_rng(0)
x, weight = rng.random((16, 16, 48, 48)), rng.random((16, 16, 3, 3))


def dweight(threads):
    with threadpool_limits(threads):
        run = layers.Conv2d().forward(x, weight)
        return run.backward(run.output)[1]


assert dweight(1).tobytes() == dweight(2).tobytes()
