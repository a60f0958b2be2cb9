"""Small functions with right backward passes, for the tests to bend."""

import numpy as np


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def tanh_backward(g, x):
    return g * (1 - np.tanh(x) ** 2)


def row_max(x):
    return x.max(axis=1)


def winners(x):
    return x == x.max(axis=1, keepdims=True)


def kernel(function, dtype, result=None):
    """`function` as a compiled kernel would be: rounded in, float32 inside, rounded out."""

    def run(*arrays):
        out = function(*(np.asarray(a).astype(dtype).astype(np.float32) for a in arrays))
        cast = [
            np.asarray(each).astype(result or dtype)
            for each in (out if isinstance(out, tuple) else [out])
        ]
        return tuple(cast) if isinstance(out, tuple) else cast[0]

    return run
