"""The standard normal distribution, for the vectorized GELU."""

import importlib
import math
from types import ModuleType

from refimpl.core import Array

from ..reductions import is_large

# A minimax fit of Φ(-x) · exp(x² / 2) for x ≥ 0, by powers t⁸ to t of t = 2.5 / (2.5 + x). Its
# relative error is 6e-8 · (1 + x² / 4), which is less than rounding x to float32 causes.
TAIL = (
    -0.0365520864, 0.1862356738, -0.3451169919, 0.2198005476,
    0.0079272923, 0.1503700644, 0.1576665631, 0.1596689633,
)  # fmt: skip


def density(xp: ModuleType, x: Array) -> Array:
    return xp.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)


def cumulative(xp: ModuleType, x: Array) -> Array:
    """Φ(x). SciPy takes one number at a time, so for much float32 a polynomial is far faster."""
    if not (is_large(x) and x.dtype == "float32"):
        special = "scipy.special" if xp.__name__ == "numpy" else "cupyx.scipy.special"
        return importlib.import_module(special).ndtr(x)
    t = 2.5 / (2.5 + abs(x))
    tail = TAIL[0] * t
    for coefficient in TAIL[1:]:
        tail += coefficient
        tail *= t
    tail *= xp.exp(-0.5 * x * x)
    return abs((x > 0) - tail)  # the tail itself left of zero, and 1 - tail right of it
