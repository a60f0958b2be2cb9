"""The behaviour of Caffe and of PaddlePaddle in 2016 that no recording covers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import refimpl
from refimpl import layers as L
from refimpl.layers.crf.demo import noisy_segmentation, starting_parameters

TIED = np.array([[[[1.0, 2], [2, 2]]]])
ROWS = np.array([[1.0, 9], [5, 2], [5, 0], [-3, -4], [7, 7]])


@pytest.mark.parametrize(
    ("ties", "dx", "verdict"),
    [
        ("first", [0, 6, 0, 0], "pass"),
        ("split", [0, 2, 2, 2], "pass"),
        ("all", [0, 6, 6, 6], "fail"),
    ],
)
def test_ties(backend, ties, dx, verdict):
    layer = L.MaxPool2d(2, ties=ties)
    assert_array_equal(layer.forward(TIED, backend=backend).backward([[[[6]]]])[0].ravel(), dx)
    report = refimpl.check_layer(layer, [TIED], backend)
    assert (report.verdict, report.cause) == (verdict, "ties" if verdict == "fail" else "")


@pytest.mark.parametrize("pool", [L.MaxPool2d, L.AvgPool2d])
@pytest.mark.parametrize("padding", [0, 2])
def test_start_crops_before_pooling(backend, pool, padding):
    x = np.random.default_rng(0).standard_normal((2, 2, 7, 8))
    options = {"kernel_size": 3, "stride": 2, "padding": padding, "ceil_mode": True}
    run = pool(**options, start=(1, 2)).forward(x, backend=backend)
    cropped = pool(**options).forward(x[:, :, 1:, 2:], backend="loops")
    assert_allclose(run.output, cropped.output, atol=1e-14)
    expected = np.pad(cropped.backward(cropped.output)[0], [(0, 0), (0, 0), (1, 0), (2, 0)])
    assert_allclose(run.backward(cropped.output)[0], expected, atol=1e-14)


def test_max_index_counts_in_the_whole_plane(backend):
    x = np.arange(12.0).reshape(1, 1, 3, 4)
    assert L.MaxPool2d(2, start=1).forward(x, backend=backend).saved["max_index"].item() == 10


def test_caffe_average_counts_padding_but_not_overhang(backend):
    y = L.AvgPool2d(3, 2, 1, ceil_mode=True).forward(np.ones((1, 1, 4, 4)), backend=backend).output
    assert_allclose(y[0, 0], [[4 / 9, 2 / 3, 1 / 3], [2 / 3, 1, 1 / 2], [1 / 3, 1 / 2, 1 / 4]])


@pytest.mark.parametrize(
    ("size", "denoms", "dx"),
    [
        (2, [6, 14, 26, 17], [0.34020691, 0.05481812, 0.01368925, -0.07624834]),
        (3, [6, 15, 30, 26], [0.30578039, 0.01674825, -0.06599277, 0.00239961]),
    ],
)
def test_paddle_cross_map_normalization(backend, size, denoms, dx):
    layer = L.LocalResponseNorm(size, alpha=size, beta=0.5, even_window="high")
    run = layer.forward([[1, 2, 3, 4]], backend=backend)
    assert_allclose(run.saved["denoms"][0], denoms)
    assert_allclose(run.backward(np.ones((1, 4)))[0][0], dx, atol=1e-8)


@pytest.mark.parametrize(
    ("side", "kernel", "stride", "padding", "line"),
    [(1, 5, 1, 0, [1, 1, 1, 1, 1]), (2, 4, 1, 0, [1, 2, 2, 2, 1]),
     (2, 5, 2, 1, [1, 2, 2, 2, 1]), (2, 3, 2, 0, [1, 1, 2, 1, 1])],
)  # fmt: skip
def test_paddle_transposed_convolution_of_ones(backend, side, kernel, stride, padding, line):
    x, weight = np.ones((1, 1, side, side)), np.ones((1, 1, kernel, kernel))
    y = L.ConvTranspose2d(stride, padding).forward(x, weight, backend=backend).output
    assert_array_equal(y[0, 0], np.outer(line, line))


def test_an_unshared_bias_has_a_cell_for_each_pixel(backend):
    bias, dy = np.arange(12.0).reshape(2, 2, 3), np.arange(24.0).reshape(2, 2, 2, 3)
    run = L.ConvTranspose2d().forward(
        np.zeros((2, 1, 1, 1)), np.ones((1, 2, 2, 3)), bias, backend=backend
    )
    assert_array_equal(run.output, [bias, bias])
    assert_array_equal(run.backward(dy)[2], dy[0] + dy[1])


def test_the_bias_follows_the_max_even_of_an_empty_sequence(backend):
    run = L.SequenceMax().forward(ROWS, [0, 3, 3, 5], [10, 20], backend=backend)
    assert_array_equal(run.output, [[15, 29], [10, 20], [17, 27]])
    assert_array_equal(run.saved["max_index"], [[1, 0], [-1, -1], [4, 4]])
    dx, dstarts, dbias = run.backward([[1, 2], [3, 4], [5, 6]])
    assert_array_equal(dx, [[0, 2], [1, 0], [0, 0], [0, 0], [5, 6]])
    assert dstarts is None
    assert_array_equal(dbias, [9, 12])


def test_index_mode_gives_absolute_rows_and_has_no_backward(backend):
    run = L.SequenceMax(output_max_index=True).forward(
        ROWS, [0, 3, 3, 5], [10, 20], backend=backend
    )
    assert_array_equal(run.output, [[1, 0], [-1, -1], [4, 4]])
    with pytest.raises(refimpl.RefimplError, match=r"SequenceMax: .*indices"):
        run.backward(np.ones((3, 2)))


def test_stride_cuts_each_sequence_from_its_front(backend):
    layer, starts = L.SequenceMax(stride=3), [0, 7, 7, 9]
    y = layer.forward(np.arange(9.0)[:, None], starts, backend=backend).output
    assert_array_equal(y.ravel(), [2, 5, 6, 8])
    assert_array_equal(layer.output_starts(starts), [0, 3, 3, 4])


def test_sub_sequences_pool_into_sequences(backend):
    layer, inner, outer = L.SequenceMax(), [0, 2, 5, 6, 9], [0, 5, 9]
    x = np.random.default_rng(0).standard_normal((9, 2))
    starts = layer.output_starts(inner, outer)
    assert_array_equal(starts, [0, 2, 4])
    twice = layer.forward(layer.forward(x, inner, backend=backend).output, starts, backend=backend)
    assert_array_equal(twice.output, [x[:5].max(axis=0), x[5:].max(axis=0)])


def test_empty_sub_sequences_at_the_end_are_kept():
    assert_array_equal(L.SequenceMax().output_starts([0, 2, 2, 4, 4], [0, 2, 4]), [0, 1, 4])


def test_heatmap_loss_on_a_map_that_is_not_square(backend):
    prediction = np.arange(6.0).reshape(1, 1, 2, 3)
    run = L.HeatmapLoss().forward(prediction, np.ones((1, 1, 2, 3)), backend=backend)
    assert_allclose(run.output, (1 + 0 + 1 + 4 + 9 + 16) / 6)
    dprediction, dtarget = run.backward(3.0)
    assert_allclose(dprediction, prediction - 1)
    assert_allclose(dtarget, 1 - prediction)


def test_batch_norm_saves_new_running_statistics(backend):
    run = L.BatchNorm(momentum=0.5).forward([[1], [5]], None, None, [1.0], [2.0], backend=backend)
    assert_allclose(run.saved["running_mean"], [2])
    assert_allclose(run.saved["running_var"], [5])  # the unbiased variance is 8


def test_a_scribble_fixes_its_pixel_and_every_iteration_is_saved(backend):
    image, unary = np.zeros((1, 1, 1, 2)), np.zeros((1, 2, 1, 2))
    layer = L.MultiStageCRF(3, 2, "intensity")
    run = layer.forward(image, unary, [[[1, -1]]], 1 - np.eye(2), [4.0, 1.0], backend=backend)
    # The free pixel hears one certain neighbour, at distance 1, with strength 4.
    assert_allclose(run.output[0, :, 0], [[-1000, -4], [1000, 0]])
    assert [len(run.saved[name]) for name in ("scores", "beliefs", "messages")] == [3, 2, 2]
    assert_allclose(run.backward(np.ones(unary.shape))[1][0, :, 0], [[0, 1], [0, 1]])


@pytest.mark.parametrize("potential", ["bilateral", "intensity", "freeform"])
def test_the_crf_cleans_up_a_noisy_segmentation_of_a_photograph(potential):
    image = refimpl.data.photograph("astronaut")[None, :, ::3, ::3] / 127.5 - 1
    truth, unary = noisy_segmentation(image, np.random.default_rng(0))
    pairwise = starting_parameters(potential, channels=3)
    y = (
        L.MultiStageCRF(5, 5, potential)
        .forward(image, unary, None, 1 - np.eye(2), *pairwise)
        .output
    )
    assert (unary.argmax(axis=1) != truth).mean() > 0.18
    assert (y.argmax(axis=1) != truth).mean() < 0.09


def test_pad_reads_a_flat_list_as_pytorch_does(backend):
    y = L.Pad([1, 0, 0, 2], value=-np.inf).forward(np.ones((1, 1, 1)), backend=backend).output
    assert_array_equal(
        y, np.pad(np.ones((1, 1, 1)), [(0, 0), (0, 2), (1, 0)], constant_values=-np.inf)
    )


@pytest.mark.parametrize(("potential", "count"), [("bilateral", 5), ("intensity", 2)])
def test_an_empty_batch_gives_the_crf_no_gradient_whatever_its_parameters(
    backend, potential, count
):
    images, pairwise = np.zeros((0, 2, 3, 3)), np.full(count, np.nan)
    layer = L.MultiStageCRF(3, 1, potential)
    run = layer.forward(images, images, None, np.eye(2), pairwise, backend=backend)
    assert run.backward(images)[4].tolist() == [0] * count
