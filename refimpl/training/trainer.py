"""Training a built-in model. Each step depends on the setup and its number, and nothing else."""

import os
import zlib
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from refimpl.core import Array, InputError
from refimpl.core.arrays.device import to_gpu
from refimpl.core.errors import about
from refimpl.core.names import find_name
from refimpl.data import fashion_mnist, idx_images
from refimpl.net import SGD, Adam, Checkpoint, DataParallel, ModelFileError, Net, NetRun
from refimpl.net.initializers import SCHEMES
from refimpl.net.optimizers import Optimizer

from .builder import ACTIVATIONS, Builder
from .models import MODELS

# Each optimizer, and its learning rate on a model whose own is another.
OPTIMIZERS: dict[str, tuple[Callable[[Net, float], Optimizer], float]] = {
    "sgd": (partial(SGD, momentum=0.9), 0.02),
    "adam": (Adam, 0.002),
}
_CHOICES: dict[str, Collection[str]] = {
    "init": SCHEMES,
    "activation": ACTIVATIONS,
    "optimizer": OPTIMIZERS,
    "dtype": ("float32", "float64"),
}


@dataclass(frozen=True, eq=False)
class Data:
    """Images of uint8 and their labels: some to train on, and some that are held out."""

    images: Array
    labels: Array
    test_images: Array
    test_labels: Array

    @classmethod
    def load(cls, folder: str | os.PathLike[str] | None = None) -> "Data":
        """A folder of IDX files, or else the bundled images."""
        if folder is None:
            return cls(*fashion_mnist("train"), *fashion_mnist("test"))
        data = cls(*idx_images(folder, "train"), *idx_images(folder, "test"))
        if data.images.shape[1:] != data.test_images.shape[1:]:
            raise InputError(
                f"{folder}: the training images have shape {data.images.shape[1:]}, "
                f"but the test images {data.test_images.shape[1:]}."
            )
        return data

    @cached_property
    def fingerprint(self) -> int:
        return zlib.crc32(self.labels.astype("<i8").tobytes(), zlib.crc32(self.images.tobytes()))


@dataclass(frozen=True)
class Setup:
    """All that decides the weights after any number of steps, given the data."""

    model: str
    init: str
    activation: str
    optimizer: str
    lr: float
    batch_size: int
    dtype: str = "float32"
    seed: int = 0

    @classmethod
    def of(cls, model: str, **changes: Any) -> "Setup":
        """A model's own settings, with those of `changes` that are not None."""
        name = find_name(model.replace("_", "-"), MODELS, "model")
        m = MODELS[name]
        given: dict[str, Any] = {
            key: find_name(value, _CHOICES[key], key) if key in _CHOICES else value
            for key, value in changes.items()
            if value is not None
        }
        switched = given.get("optimizer", m.optimizer) != m.optimizer
        lr = OPTIMIZERS[given["optimizer"]][1] if switched else m.lr
        setup = replace(cls(name, m.init, m.activation, m.optimizer, lr, m.batch_size), **given)
        if not isinstance(setup.batch_size, int) or setup.batch_size < 1:
            raise InputError(f"the batch size must be at least 1, but is {setup.batch_size!r}.")
        return setup


@dataclass(eq=False)
class Trainer:
    setup: Setup
    data: Data
    backend: str = "numpy"
    comm: Any = None  # an MPI communicator, whose ranks share every batch
    resumed: Optimizer | None = None

    def __post_init__(self) -> None:
        setup, data, comm = self.setup, self.data, self.comm
        self.model = MODELS[setup.model]
        self._rank: int = comm.rank if comm else 0
        self._ranks: int = comm.size if comm else 1
        if not self._ranks <= setup.batch_size <= len(data.images):
            raise InputError(
                f"the batch size must be from {self._ranks}, one image for each process, "
                f"to {len(data.images):,}, all the training images, but is {setup.batch_size:,}."
            )
        self.optimizer = self.resumed or self._fresh_optimizer()
        self.net = self.optimizer.net
        if self.backend == "cupy":
            self.net.params = {name: to_gpu(array) for name, array in self.net.params.items()}
        self._team = DataParallel(self.optimizer, comm) if comm else None
        self.last_run: NetRun | None = None  # of the latest step, in a single process

    def step(self) -> float:
        """Train on the next batch, and return its loss."""
        self.optimizer.lr = self.setup.lr * 0.5 ** (self.net.steps / self.model.half_life)
        inputs = self.batch(self.net.steps)
        if self._team:
            return self._team.step(inputs, self.backend)
        run = self.last_run = self.net.forward(inputs, self.backend)
        run.backward()
        self.optimizer.step(run)
        return run.loss

    def batch(self, step: int) -> dict[str, Array]:
        """This rank's share of a step's batch. Each epoch has an order of its own."""
        size, seed = self.setup.batch_size, self.setup.seed
        epoch, place = divmod(step, len(self.data.images) // size)
        order = np.random.default_rng([seed, 0, epoch]).permutation(len(self.data.images))
        chosen = order[place * size : (place + 1) * size]
        share = np.array_split(np.arange(size), self._ranks)[self._rank]
        return self.feed(self.data.images[chosen], self.data.labels[chosen], [seed, 1, step], share)

    def feed(
        self, images: Array, labels: Array, seed: Any = 0, share: Any = slice(None)
    ) -> dict[str, Array]:
        """The net's inputs for images of uint8."""
        dtype = self.setup.dtype
        noise = np.random.default_rng(seed).random(images.shape, np.float32).astype(dtype)
        return self.model.task.feed(images[share].astype(dtype) / 255, labels[share], noise[share])

    def evaluate(self) -> float:
        """The task's measure on the held-out images."""
        images, labels, total = self.data.test_images, self.data.test_labels, 0.0
        for first in range(0, len(images), 200):
            part = slice(first, first + 200)
            inputs = self.feed(images[part], labels[part], first)
            run = self.net.forward(inputs, self.backend, training=False)
            total += self.model.task.score(run) * len(labels[part])
        return total / len(images)

    def checkpoint(self, **notes: object) -> Checkpoint:
        about_data = {"data": self.data.fingerprint, "image_shape": self.data.images.shape[1:]}
        return Checkpoint(
            self.net, self.optimizer, {"recipe": asdict(self.setup), **about_data, **notes}
        )

    @classmethod
    def resume(
        cls, checkpoint: Checkpoint, data: Data, backend: str = "numpy", comm: Any = None
    ) -> "Trainer":
        setup = setup_of(checkpoint)
        if setup is None or checkpoint.optimizer is None:
            raise ModelFileError("it was not saved by `refimpl train`, so its recipe is unknown.")
        if checkpoint.notes.get("data") != data.fingerprint:
            raise InputError("it was trained on other images. Give the same --data as then.")
        return cls(setup, data, backend, comm, checkpoint.optimizer)

    def _fresh_optimizer(self) -> Optimizer:
        setup, data = self.setup, self.data
        classes = int(max(data.labels.max(), data.test_labels.max())) + 1
        if min(data.images.shape[2:]) < 2:
            raise InputError(f"images of shape {data.images.shape[1:]} are too small.")
        sample = self.feed(data.images[:2], data.labels[:2])
        builder = Builder(sample, classes, setup.init, setup.activation, setup.dtype, setup.seed)
        with about(f"{setup.model}, on images of shape {data.images.shape[1:]}"):
            self.model.build(builder)
        return OPTIMIZERS[setup.optimizer][0](builder.net, setup.lr)


def setup_of(checkpoint: Checkpoint) -> Setup | None:
    """The setup in a checkpoint of `refimpl train`. Any other has none."""
    try:
        return Setup.of(**checkpoint.notes["recipe"])
    except (KeyError, TypeError, AttributeError):
        return None
