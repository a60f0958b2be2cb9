"""refimpl: is this backward pass right, and if not, where and why?"""

from . import data, layers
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
from .gradcheck import (
    GradientCheckError,
    Report,
    assert_gradients,
    check_gradients,
    check_jax,
    check_layer,
    check_torch,
)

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
    "data",
    "layers",
    "mode",
    "option",
]
