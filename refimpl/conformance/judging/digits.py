"""A float16 result that went through bfloat16. Its error may be within the tolerance of a long sum,
but the last three bits of every cell are 0."""

import numpy as np

from refimpl.core import Array

from ..dtypes import numpy_dtype, widened
from .comparison import Comparison

_WITNESSES = 12  # different values. Chance clears the bits of so many once in 7e10 times
_TIGHT = 1 / 16  # a cell with a wider share of tolerance may have lost those bits by cancelling


def went_through_bfloat16(result: Comparison) -> bool:
    truth = result.target.value
    with np.errstate(all="ignore"):
        if not _fits(result.got)[np.isfinite(result.got)].all():
            return False
        telling = result.judged & (result.target.allowed < _TIGHT * abs(truth))
        telling &= np.isfinite(truth) & ~_fits(widened(truth.astype(np.float16)))
    return len(np.unique(result.got[telling])) >= _WITNESSES


def _fits(array: Array) -> Array:
    return np.asarray(widened(array.astype(numpy_dtype("bfloat16"))) == array)
