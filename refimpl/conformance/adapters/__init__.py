"""Backends that the kit can test out of the box: our own, PyTorch, JAX and onnxruntime.

Each peer calls its framework's own operator where there is one, so that what the kit finds is the
framework's doing. docs/peers.md lists what it finds.
"""

import importlib
from functools import partial

from refimpl.core import BACKENDS, BackendError
from refimpl.core.names import find_name
from refimpl.core.running.backends import require

from .base import Adapter, run_ours

__all__ = ["NAMES", "Adapter", "load"]

_PEERS = {  # the module, and the packages that it needs
    "torch": ("pytorch", "torch"),
    "jax": ("jax", "jax"),
    "onnxruntime": ("onnxruntime", "onnx onnxruntime"),
}
NAMES = (*_PEERS, *BACKENDS)


def load(name: str) -> Adapter:
    """The backend of this name, with the conventions that it declares."""
    name = find_name(name, NAMES, "backend")
    if name in BACKENDS:
        return Adapter(partial(run_ours, require(name)))
    module, packages = _PEERS[name]
    try:
        adapter: Adapter = importlib.import_module(f"{__name__}.{module}").ADAPTER
    except ImportError as error:
        advice = f"Run pip install {packages}."
        raise BackendError(f'the backend "{name}" cannot be loaded ({error}). {advice}') from error
    return adapter
