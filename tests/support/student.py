"""A student's file of layers: one right, one wrong and one broken."""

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
