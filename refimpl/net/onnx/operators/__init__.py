"""What each ONNX operator becomes. A function's keywords are the attributes that it honours."""

from . import arithmetic, images, moving, normalization, sequences
from .folding import FOLDS
from .table import TRANSLATORS

__all__ = ["FOLDS", "TRANSLATORS", "arithmetic", "images", "moving", "normalization", "sequences"]
