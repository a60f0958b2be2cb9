import copy
import dataclasses
import pickle

import numpy as np
import pytest

import refimpl
from refimpl import layers
from refimpl.core.definition.options import as_text


def test_a_layer_is_a_frozen_dataclass_of_options():
    conv = layers.Conv2d(stride=[2, 1], padding=np.int64(1))
    assert dataclasses.asdict(conv) == {"stride": (2, 1), "padding": 1, "dilation": 1, "groups": 1}
    assert {
        conv,
        layers.Conv2d((2, 1), 1),
        copy.deepcopy(conv),
        pickle.loads(pickle.dumps(conv)),
    } == {conv}
    assert dataclasses.replace(conv, groups=2).groups == 2
    with pytest.raises(dataclasses.FrozenInstanceError):
        conv.stride = 3


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: layers.Conv2d(stride=0), r"Conv2d: stride must be .* at least 1, but is 0\."),
        (lambda: layers.Conv2d(stride=1.5), "stride must be a whole number"),
        (lambda: layers.Conv2d(stride=True), "but is True"),
        (lambda: layers.Conv2d(stride=(1, 2, 3)), r"\(height, width\) pair"),
        (lambda: layers.Conv2d(stride=10**30), "stride must be"),
        (lambda: layers.Conv2d(strides=2), "no option 'strides'. Did you mean stride?"),
        (lambda: layers.Conv2d(2, stride=2), "given twice"),
        (lambda: layers.Tanh(np.ones(3)), "Arrays go to forward"),
        (lambda: layers.MaxPool2d(), "kernel_size is required"),
        (lambda: layers.MaxPool2d(2, ties="last"), "'first' or 'split' or 'all', but is 'last'"),
        (lambda: layers.MaxPool2d(2, ceil_mode="no"), "True or False"),
        (lambda: layers.Dropout(1.5), "from 0 to 1"),
        (lambda: layers.LayerNorm(eps=float("nan")), "eps must be a number"),
        (lambda: dataclasses.replace(layers.Conv2d(), groups=0), "groups must be"),
    ],
)
def test_a_bad_option_says_what_came_and_what_was_expected(make, message):
    with pytest.raises(refimpl.OptionError, match=message):
        make()


@pytest.mark.parametrize("text", ["3,2", "(3, 2)", "[3,2]", "3x2", " 3 × 2 ", "3 2"])
def test_a_pair_may_be_typed_in_any_usual_way(text):
    assert layers.MaxPool2d(
        **layers.MaxPool2d.parse_options({"Kernel_Size": text})
    ).kernel_size == (3, 2)


def test_letter_case_does_not_matter_in_typed_values():
    typed = {"kernel_size": "2", "ties": "SPLIT", "ceil_mode": "True", "stride": "None"}
    assert layers.MaxPool2d(**layers.MaxPool2d.parse_options(typed)) == layers.MaxPool2d(
        2, ceil_mode=True, ties="split"
    )


def test_every_sample_survives_being_written_and_typed_again(cls):
    for option in refimpl.core.definition.options.options_of(cls).values():
        for value in option.candidates:
            assert option.check(option.parse(as_text(value))) == value


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("conv", "Conv2d"),
        ("tahn", "Tanh"),
        ("lrn", "LocalResponseNorm"),
        ("max_pool", "MaxPool2d"),
        ("?", "Choose from"),
    ],
)
def test_an_unknown_layer_gets_a_suggestion(typed, advice):
    with pytest.raises(refimpl.RefimplError, match=advice):
        refimpl.LAYERS.find(typed)
    with pytest.raises(KeyError, match=advice):
        refimpl.LAYERS[typed]


def test_layers_are_found_in_any_letter_case():
    assert refimpl.LAYERS.find(" CONV2D") is refimpl.LAYERS["Conv2d"] is layers.Conv2d
