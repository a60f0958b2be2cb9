"""A student's file of layers: right, wrong and broken."""

import numpy as np

import refimpl


class Cube(refimpl.Layer):
    """Cubes <b>each</b> number."""

    seed: int = 3

    def forward_loops(self, x, y):
        for i in np.ndindex(x.shape):
            y[i] = x[i] ** 3

    def backward_loops(self, x, dy, dx):
        for i in np.ndindex(x.shape):
            dx[i] = 3 * x[i] ** 2 * dy[i]


class Square(refimpl.Layer):
    def forward_vectorized(self, x):
        return x**2

    def backward_vectorized(self, x, dy):
        return x * dy


class Broken(Square):
    def backward_vectorized(self, x, dy):
        return dy * x.slope


class WrongLoops(refimpl.layers.Tanh):
    def backward_loops(self, dy, dx):
        for i in range(len(dx)):
            dx[i] = dy[i]


class FixedWidth(refimpl.Layer):
    gain = 1.0

    def forward_vectorized(self, x):
        return x @ np.ones((4, 2))

    def backward_vectorized(self, dy):
        return dy @ np.ones((2, 4))
