"""What each precision may lose in one operation."""

from dataclasses import dataclass

# Errors are carried as the root sum of squares of each rounding's worst case. This many times
# that covers nine roundings at their very worst, and is over five deviations of any more.
MARGIN = 3.0

# The additions of one sum that a short format may round one by one. Long forward sums are expected
# in float32. But a gradient often gathers in its own array, as PyTorch's does for an embedding.
STORED_ADDITIONS = {"forward": 64, "backward": 1024}


@dataclass(frozen=True)
class Arithmetic:
    """Relative errors, and the range of the numbers.

    The short formats keep most sums and the insides of functions in float32, as every framework
    does. So they have two errors, where float32 and float64 have one.
    """

    step: float  # of a result that is stored
    fine: float  # of the accumulator
    tiny: float  # results below this may become 0
    largest: float  # of an intermediate result


# Twice the unit roundoff: another right program takes a few more steps than the loops do.
_DOUBLE, _SINGLE = 2.0**-52, 2.0**-23
_SINGLE_RANGE = 2.0**-126, 2.0**128

ARITHMETICS = {
    "float64": Arithmetic(_DOUBLE, _DOUBLE, 2.0**-1022, 1.797e308),
    "float32": Arithmetic(_SINGLE, _SINGLE, *_SINGLE_RANGE),
    "tf32": Arithmetic(2.0**-10, _SINGLE, *_SINGLE_RANGE),  # tensor cores may truncate
    "float16": Arithmetic(2.0**-11, _SINGLE, 2.0**-25, 2.0**128),
    "bfloat16": Arithmetic(2.0**-8, _SINGLE, *_SINGLE_RANGE),
}
