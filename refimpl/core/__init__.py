"""What every layer shares: options, validation, backends, runs and cases. No mathematics."""

from .arrays import Array, Gradients, Shape
from .backends import BACKENDS, mode
from .case import Case
from .convention import Convention, Rules
from .draw import Draw
from .errors import (
    BackendError,
    CaseFileError,
    DefinitionError,
    FallbackWarning,
    InputError,
    LimitError,
    NoGradientError,
    OptionError,
    RefimplError,
    UnknownNameError,
)
from .inputs import Input
from .layer import Layer
from .options import Pair, Size, option, pair
from .plan import Plan
from .registry import LAYERS
from .run import Run

__all__ = [
    "BACKENDS",
    "LAYERS",
    "Array",
    "BackendError",
    "Case",
    "CaseFileError",
    "Convention",
    "DefinitionError",
    "Draw",
    "FallbackWarning",
    "Gradients",
    "Input",
    "InputError",
    "Layer",
    "LimitError",
    "NoGradientError",
    "OptionError",
    "Pair",
    "Plan",
    "RefimplError",
    "Rules",
    "Run",
    "Shape",
    "Size",
    "UnknownNameError",
    "mode",
    "option",
    "pair",
]
