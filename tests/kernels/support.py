from pathlib import Path

import refimpl
from refimpl.core.definition.base import named_inputs
from refimpl.core.definition.functions import arguments
from tests.support import strict_cupy

PACKAGE = Path(refimpl.__file__).parent
FILES = sorted(PACKAGE.rglob("*.cu"))
ROOMY = strict_cupy.gpu_memory() > 64e9  # for five float32 arrays of 2³¹ elements


def short(path):
    return str(path.relative_to(PACKAGE / "layers"))


def run_kernels(xp, layer, inputs, upstream, needs):
    """Both passes on device arrays, with none of `Run`'s own reading of the results.

    `upstream` makes dy from y. It gives y, and the gradients of the inputs named in `needs`.
    """
    cls, (arrays, plan) = type(layer), layer.prepare(inputs)
    given = named_inputs(layer, arrays)
    on_device = {name: None if a is None else xp.asarray(a) for name, a in given.items()}
    offered = {"xp": xp, **on_device, **layer.options, **plan.constants}
    offered |= {f"need_d{name}": name in needs for name in given}
    results = _listed(cls.forward_gpu(**arguments(cls.forward_gpu, offered)))
    offered |= dict(zip(("y", *cls.saves), results, strict=True)) | {"dy": upstream(results[0])}
    gradients = _listed(cls.backward_gpu(**arguments(cls.backward_gpu, offered)))
    return results[0], *(g for name, g in zip(given, gradients, strict=True) if name in needs)


def _listed(returned):
    return returned if isinstance(returned, tuple) else (returned,)
