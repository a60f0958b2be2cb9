"""Windows along one, two and three axes, against NumPy's own sliding windows."""

import math

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from refimpl import InputError
from refimpl.layers.windows import col2im, fit, im2col

SIZES = {"kernel": (2, 3, 2), "stride": (2, 1, 3), "padding": (1, 0, 2), "dilation": (1, 2, 3)}


@pytest.mark.parametrize("count", [1, 2, 3])
def test_im2col_lays_out_every_window_and_col2im_is_its_transpose(count):
    rng, sizes = np.random.default_rng(0), {name: each[:count] for name, each in SIZES.items()}
    x = rng.normal(size=(2, 3, 5, 6, 7)[: 2 + count])
    windows = fit(x.shape[2:], **sizes)
    cells = im2col(np, x, windows)

    padded = np.pad(x, [(0, 0), (0, 0), *((p, p) for p in windows.padding)])
    spans = [(2, 5, 4)[axis] for axis in range(count)]
    every = sliding_window_view(padded, spans, tuple(range(2, 2 + count)))
    chosen = every[:, :, *(slice(None, None, n) for n in windows.stride + windows.dilation)]
    expected = chosen.reshape(*chosen.shape[: 2 + count], math.prod(windows.kernel))
    np.testing.assert_array_equal(cells, np.moveaxis(expected, -1, 1))

    dcells = rng.normal(size=cells.shape)
    assert np.vdot(col2im(np, dcells, windows), x) == pytest.approx(np.vdot(dcells, cells))


def test_a_kernel_that_does_not_fit_names_its_axis():
    with pytest.raises(InputError, match="spans 5 rows with dilation 2, but x has 4"):
        fit((9, 4, 9), **SIZES)
