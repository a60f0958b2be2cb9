import numpy as np
import pytest
import torch
from hypothesis import assume, given, reject, settings
from hypothesis import strategies as st
from torch.testing._internal.common_methods_invocations import op_db

import refimpl
from refimpl import layers
from refimpl.conformance.adapters import pytorch
from refimpl.conformance.cases import with_gradients
from refimpl.frameworks.pytorch import PyTorch
from tests.support.cases import assert_close, cases


def assert_matches(run, grad_outputs, expected):
    outputs, gradients = expected
    for ours, theirs in zip(run.outputs, outputs, strict=True):
        assert_close(ours, theirs, 1e-10)
    for i, ours in enumerate(run.backward(*grad_outputs)):
        if ours is not None:
            assert_close(ours, gradients[i], 1e-10, f"grad_input.{i}")


@pytest.mark.parametrize("version", ["loops", "numpy"])
@pytest.mark.parametrize("name", pytorch.OPERATORS)
@settings(max_examples=60)
@given(data=st.data())
def test_random_options(name, version, data):
    case = data.draw(cases(refimpl.LAYERS[name]))
    try:
        expected = pytorch.ADAPTER(case.layer, case.inputs, case.grad_outputs)
    except NotImplementedError:
        reject()
    # The mean of no labels, or the max of no rows, is a matter of convention.
    assume(name == "Mean" or all(np.isfinite(output).all() for output in expected[0]))
    assert_matches(case.layer.forward(*case.inputs, backend=version), case.grad_outputs, expected)


def test_running_statistics():
    case = layers.BatchNorm.example()
    x, weight, bias, mean, variance = map(torch.tensor, case.inputs)
    torch.nn.functional.batch_norm(x, mean, variance, weight, bias, training=True)
    saved = case.layer.forward(*case.inputs).saved
    assert_close(
        [saved["running_mean"], saved["running_var"]], [mean.numpy(), variance.numpy()], 1e-12
    )


def translate(name, sample):
    """An OpInfo sample as our layer and its inputs, or None if it uses an option that we lack."""
    arrays = [
        each for each in (sample.input, *sample.args) if each is None or torch.is_tensor(each)
    ]
    positional = [each for each in sample.args if not (each is None or torch.is_tensor(each))]
    keywords = {key: value for key, value in sample.kwargs.items() if key != "return_indices"}
    if name.endswith("pool2d"):
        arrays, positional = arrays[:1], list(sample.args)
    if name == "avg_pool2d":  # We have no divisor_override, so both sides go without it.
        sample.args = sample.args[:5]
        positional = [each[0] if np.shape(each) == (1,) else each for each in sample.args]
        positional = [None if each == () else each for each in positional]
    if keywords.get("padding") == "valid":
        keywords["padding"] = 0
    if keywords.get("padding") == "same":
        spans = (np.array(arrays[1].shape[2:]) - 1) * keywords.get("dilation", 1)
        if (spans % 2).any():
            return None  # more on one side than the other
        keywords["padding"] = spans // 2
    if keywords.get("stride") in ((), []):
        keywords["stride"] = None
    return OPINFO[name][0](*positional, **keywords), [
        None if a is None else a.numpy() for a in arrays
    ]


OPINFO = {  # the layer, and the share of samples that it must be able to express
    "conv2d": (layers.Conv2d, 0.8),
    "conv_transpose2d": (layers.ConvTranspose2d, 1),
    "max_pool2d": (layers.MaxPool2d, 1),
    "avg_pool2d": (layers.AvgPool2d, 1),
    "local_response_norm": (layers.LocalResponseNorm, 1),
}


@pytest.mark.parametrize("version", ["loops", "numpy"])
@pytest.mark.parametrize("name", OPINFO)
def test_opinfo_samples(name, version):
    info = next(op for op in op_db if op.name == f"nn.functional.{name}")
    samples = list(info.sample_inputs("cpu", torch.float64))
    translated = [(sample, found) for sample in samples if (found := translate(name, sample))]
    assert len(translated) >= OPINFO[name][1] * len(samples) > 0
    for sample, (layer, inputs) in translated:
        unbatched = name != "local_response_norm" and inputs[0].ndim == 3
        inputs[0] = inputs[0][None] if unbatched else inputs[0]

        def theirs(*tensors, sample=sample, unbatched=unbatched):
            x = tensors[0][0] if unbatched else tensors[0]
            y = info.op(x, *tensors[1:], *sample.args[len(tensors) - 1 :], **sample.kwargs)
            y = y[0] if isinstance(y, tuple) else y
            return y[None] if unbatched else y

        run = layer.forward(*inputs, backend=version)
        upstream = [np.random.default_rng(0).standard_normal(run.output.shape)]
        places = with_gradients(refimpl.Case(layer, inputs))
        assert_matches(run, upstream, PyTorch().run(theirs, inputs, upstream, places))
