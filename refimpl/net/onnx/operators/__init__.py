"""What each ONNX operator becomes. It may have only the attributes that are named here."""

from . import arithmetic, images, moving, normalization, sequences
from .folding import FOLDS
from .table import TRANSLATORS

__all__ = ["FOLDS", "TRANSLATORS", "arithmetic", "images", "moving", "normalization", "sequences"]
