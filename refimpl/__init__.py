"""refimpl: is this backward pass right, and if not, where and why?"""

from . import data, layers
from .conformance import conform
from .core import (
    BACKENDS,
    LAYERS,
    BackendError,
    Case,
    Draw,
    FallbackWarning,
    Input,
    InputError,
    Layer,
    OptionError,
    Plan,
    RefimplError,
    Run,
    mode,
    option,
)
from .external import LibProcess
from .gradcheck import (
    GradientCheckError,
    Report,
    assert_gradients,
    check_gradients,
    check_jax,
    check_layer,
    check_torch,
)
from .tracing import explain

__version__ = "0.1.0"

__all__ = [
    "BACKENDS",
    "LAYERS",
    "BackendError",
    "Case",
    "Draw",
    "FallbackWarning",
    "GradientCheckError",
    "Input",
    "InputError",
    "Layer",
    "LibProcess",
    "OptionError",
    "Plan",
    "RefimplError",
    "Report",
    "Run",
    "assert_gradients",
    "check_gradients",
    "check_jax",
    "check_layer",
    "check_torch",
    "conform",
    "data",
    "explain",
    "layers",
    "mode",
    "option",
]
