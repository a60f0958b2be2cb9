"""The released layers are what they were, and so are the layers that people built on them."""

import dataclasses
import runpy

import numpy as np
import pytest

import refimpl
from refimpl.faults import FAULTS
from tests.support.released import SAMPLES, assert_digest, frozen

LAYERS = frozen("layers.json")
RESULTS = frozen("users_layers.json")


@pytest.mark.parametrize("name", LAYERS)
def test_a_layers_options_are_closed(name):
    cls, released = getattr(refimpl.layers, name), LAYERS[name]
    assert refimpl.LAYERS[name] is cls
    layer = cls(*released["required"])
    assert repr(list(layer.options.items())) == released["options"]
    assert cls(*layer.options.values()) == dataclasses.replace(layer) == layer
    assert (list(cls.outputs), list(cls.saves)) == (released["outputs"], released["saves"])
    for option, values in released["values"].items():
        for value in values:
            cls(**layer.options | {option: value})
    assert {each.name for each in FAULTS.values() if each.layer is cls} >= {*released["faults"]}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layers_example_has_the_same_numbers(name):
    case = refimpl.LAYERS[name].example()
    run = case.layer.forward(*case.inputs)
    gradients = run.backward(*case.grad_outputs)
    arrays = [*case.inputs, *case.grad_outputs, *run.outputs, *gradients]
    for i, (array, expected) in enumerate(zip(arrays, LAYERS[name]["example"], strict=True)):
        assert_digest(array, expected, f"array {i}")


def shape_of(array):
    return list(map(shape_of, array)) if isinstance(array, tuple) else list(array.shape)


@pytest.mark.parametrize("name", LAYERS)
def test_the_loops_of_a_subclass_get_the_same_constants_and_views(name):
    constants, views = LAYERS[name]["constants"], LAYERS[name]["views"]
    seen = {}
    scope = {"seen": seen}
    exec(f"def backward_loops({', '.join([*constants, *views])}): seen.update(locals())", scope)
    case = refimpl.LAYERS[name].example()
    spy = type("Spy", (type(case.layer),), {"backward_loops": scope["backward_loops"]})
    spy(**case.layer.options).forward(*case.inputs, backend="loops").backward(*case.grad_outputs)
    assert {each: np.asarray(seen[each]).tolist() for each in constants} == constants
    assert {each: shape_of(seen[each]) for each in views} == views


@pytest.fixture(scope="module")
def results():
    return runpy.run_path(str(SAMPLES / "users_layers.py"))["results"]


@pytest.mark.parametrize(
    "key",
    [
        pytest.param(key, marks=[pytest.mark.xdist_group("numba")] if "numba" in key else [])
        for key in RESULTS
    ],
)
def test_a_users_layer_gives_the_same_results(key, results):
    found = results(*key.split(" on "))
    for i, (array, expected) in enumerate(zip(found, RESULTS[key], strict=True)):
        assert_digest(array, expected, f"result {i}")
