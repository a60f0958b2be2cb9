"""The stand-in is only worth something if it refuses. These tests need CuPy, but no GPU."""

import numpy as np
import pytest

from tests.support import strict_cupy


@pytest.mark.parametrize(
    "offence",
    [
        lambda xp, a: xp.errstate(all="ignore"),
        lambda xp, a: xp.maximum.reduceat(a, xp.asarray([0])),
        lambda xp, a: xp.maximum.accumulate(a),
        lambda xp, a: xp.einsum("i->i", a, out=a),
        lambda xp, a: xp.sum(a, initial=0),
        lambda xp, a: a.setflags(write=False),
        lambda xp, a: a + np.ones(2),
        lambda xp, a: np.ones(2) + a,
        lambda xp, a: np.sum(np.asarray(a)),
        lambda xp, a: xp.tanh(np.ones(2)),
        lambda xp, a: a[np.array([0])],
        lambda xp, a: a.__setitem__(xp.asarray([0, 0]), 1),
    ],
)
def test_it_refuses(offence):
    assert strict_cupy.REAL is not None, "install CuPy, which imports without a GPU"
    with strict_cupy.installed() as xp, pytest.raises((AttributeError, TypeError, IndexError)):
        offence(xp, xp.ones(2))
