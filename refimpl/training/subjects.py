"""A net to inspect, with inputs that suit it: a built-in model, a checkpoint or an ONNX file."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from refimpl.core import Array, InputError
from refimpl.core.errors import UnknownNameError
from refimpl.data import GARMENTS, PHOTOGRAPHS, photograph
from refimpl.faults.fault import Fault
from refimpl.net import Checkpoint, Net, load_onnx
from refimpl.net.onnx.imported import ImportedNet
from refimpl.net.onnx.model import Declared

from .models import MODELS
from .trainer import Data, Recipe, Trainer, recipe_of

# ImageNet's channel means and deviations, which most colour models expect to be taken off.
_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


@cache
def bundled() -> Data:
    return Data.load()


@dataclass(frozen=True, eq=False)
class Subject:
    net: Net
    recipe: Recipe | None = None  # if it is a built-in model, trained or not
    image_shape: tuple[int, ...] = (1, 28, 28)

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "Subject":
        shape = checkpoint.notes.get("image_shape", cls.image_shape)
        if not (len(shape) == 3 and all(isinstance(n, int) and 0 < n <= 4096 for n in shape)):
            raise InputError(f"the checkpoint's image_shape is {shape!r}.")
        return cls(checkpoint.net, recipe_of(checkpoint), tuple(shape))

    def inputs(
        self, samples: int = 1, picture: str | Array | None = None, label: int | None = None
    ) -> dict[str, Array]:
        """A batch whose first image is `picture`: a bundled one, or (channels, rows, columns)
        in [0, 1]. The others are held-out garments."""
        if self.recipe:
            images, labels = _images((samples, *self.image_shape), picture)
            labels[0] = labels[0] if label is None else label
            noise = np.random.default_rng(0).random(images.shape)
            images, noise = images.astype(self.recipe.dtype), noise.astype(self.recipe.dtype)
            return MODELS[self.recipe.model].task.feed(images, labels % self._classes, noise)
        if not isinstance(self.net, ImportedNet):
            raise InputError(
                "a checkpoint of your own net does not say what its inputs look like. "
                "Run it from Python, with refimpl.Checkpoint.load."
            )
        declared = self.net.model.inputs
        if extra := set(self.net.inputs).difference(each.name for each in declared):
            raise InputError(f"nothing says what the input {min(extra)!r} looks like.")
        shapes = self.shapes(samples)
        return {
            each.name: _made_up(each, shapes[each.name], picture, first=not i)
            for i, each in enumerate(declared)
        }

    def shapes(self, samples: int) -> dict[str, tuple[int, ...]]:
        """Of an ONNX model's inputs, with a choice made for each length that may vary."""
        assert isinstance(self.net, ImportedNet)
        shapes = {}
        for each in self.net.model.inputs:
            if each.shape is None:
                raise InputError(f"the model does not give the shape of its input {each.name!r}.")
            usual = [samples, 3, 224, 224] if len(each.shape) == 4 else [samples, *[8] * 31]
            shapes[each.name] = tuple(
                u if n is None else n for n, u in zip(each.shape, usual, strict=False)
            )
        return shapes

    @property
    def _classes(self) -> int:
        return len(self.net.params.get("scores.bias", GARMENTS)) or 1


def open_net(source: str, seed: int = 0) -> Subject:
    """A built-in model by its name, or the file at a path."""
    if Path(source).is_file():
        if source.lower().endswith(".onnx"):
            return Subject(load_onnx(source))
        return Subject.of(Checkpoint.load(source))
    try:
        recipe = Recipe.of(source, seed=seed)
    except UnknownNameError as error:
        raise InputError(f"there is no file {source}, and {error}") from None
    return Subject(Trainer(recipe, bundled()).net, recipe)


def plant(net: Net, fault: Fault) -> str:
    """Put a fault in the last node that has its layer, and return that node's name."""
    for node in reversed(net.nodes.values()):
        if isinstance(node.layer, fault.layer):
            net.nodes[node.name] = replace(node, layer=fault.plant(node.layer))
            return node.name
    raise InputError(f"{fault.name} is a fault of {fault.layer.__name__}, which this net lacks.")


def _images(shape: tuple[int, ...], picture: str | Array | None) -> tuple[Array, Array]:
    data, count = bundled(), shape[0]
    chosen = np.arange(count) % len(data.test_labels)
    if count and isinstance(picture, str) and picture in GARMENTS:
        chosen[0] = np.argmax(data.test_labels == GARMENTS.index(picture))
        picture = None
    images = [image / 255 for image in data.test_images[chosen]]
    if count and picture is not None:
        images[0] = photograph(picture) / 255 if isinstance(picture, str) else picture
    return np.reshape([_fitted(image, shape[1:]) for image in images], shape), data.test_labels[
        chosen
    ]


def _fitted(image: Array, shape: tuple[int, ...]) -> Array:
    from PIL import Image

    planes = image if len(image) == shape[0] else [image.mean(axis=0)] * shape[0]
    size = shape[2], shape[1]
    return np.clip([Image.fromarray(p.astype(np.float32)).resize(size) for p in planes], 0, 1)


def _made_up(declared: Declared, shape: tuple[int, ...], picture: Array, first: bool) -> Array:
    """A picture for a first input that is an image. Ones are safe as masks and as indices."""
    if not declared.real:
        return np.ones(shape, declared.dtype)
    if not (first and len(shape) == 4 and shape[1] in (1, 3) and min(shape)):
        return np.random.default_rng(0).normal(size=shape).astype(declared.dtype)
    colour = shape[1] == 3
    images, _ = _images(shape, PHOTOGRAPHS[1] if picture is None and colour else picture)
    return ((images - _MEAN) / _DEVIATION if colour else images).astype(declared.dtype)
