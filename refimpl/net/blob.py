"""Blobs: a net's named arrays, which cross between host and GPU only when they must."""

from dataclasses import dataclass

import numpy as np

from refimpl.core import Array, Shape
from refimpl.core.arrays.device import metered, on_gpu, to_gpu, to_host


@dataclass(frozen=True)
class Copies:
    """How often arrays crossed between host and GPU, and their size in all."""

    to_gpu: int = 0
    to_host: int = 0
    nbytes: int = 0

    def __add__(self, other: "Copies") -> "Copies":
        return Copies(
            self.to_gpu + other.to_gpu, self.to_host + other.to_host, self.nbytes + other.nbytes
        )


class Blob:
    """An array, `data`, and the gradient with respect to it, `diff`.

    Each stays where it was computed. The first read from the other side makes a copy, which is
    kept, and counted in `copies`. So are the copies that the layer which wrote it made by itself.
    """

    def __init__(self, data: Array) -> None:
        self.shape: Shape = data.shape
        self.dtype = data.dtype
        self.copies = Copies()
        self._data = {on_gpu(data): data}  # by whether it is on the GPU
        self._diff: dict[bool, Array] = {}

    @property
    def data(self) -> Array:
        """The values, as a NumPy array."""
        return self.data_on(gpu=False)

    @property
    def diff(self) -> Array | None:
        """The gradient, as a NumPy array. It is None if none was wanted, or none arrived."""
        return self.diff_on(gpu=False)

    def data_on(self, gpu: bool) -> Array:
        return self._read(self._data, gpu)

    def diff_on(self, gpu: bool) -> Array | None:
        return self._read(self._diff, gpu) if self._diff else None

    def add_diff(self, gradient: Array) -> None:
        """A blob that is read several times gets the sum of its readers' gradients."""
        gpu = on_gpu(gradient)
        if self._diff:
            gradient = self._read(self._diff, gpu) + gradient
        self._diff = {gpu: gradient if gpu else np.asarray(gradient)}

    def clear_diff(self) -> None:
        self._diff = {}

    def count(self, copies: list[tuple[bool, int]]) -> None:
        for gpu, nbytes in copies:
            self.copies += Copies(int(gpu), int(not gpu), nbytes)

    def _read(self, sides: dict[bool, Array], gpu: bool) -> Array:
        if gpu not in sides:
            with metered() as copies:
                sides[gpu] = (to_gpu if gpu else to_host)(sides[not gpu])
            self.count(copies)
        return sides[gpu]

    def __repr__(self) -> str:
        return f"<Blob {self.dtype} {self.shape}{', with a diff' * bool(self._diff)}>"
