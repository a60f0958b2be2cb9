"""The arrays and autograd of PyTorch and JAX, and CuPy's arrays, behind one interface.

A `Framework` moves arrays, and a `Program` is a user's function with its derivatives. A framework
is imported only once it is asked for, or one of its arrays turns up.
"""

from .base import NUMPY
from .finding import framework_of, to_numpy
from .pair import Pair
from .program import Program

__all__ = ["NUMPY", "Pair", "Program", "framework_of", "to_numpy"]
