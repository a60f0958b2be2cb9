"""Every released name, parameter and default is still there. Others may be added."""

import functools
import inspect
import pkgutil

import numpy as np
import pytest

import refimpl
from refimpl.faults import FAULTS
from tests.support.released import frozen

API = frozen("api.json")


@functools.cache
def objects():
    """One of each kind of object that the manual describes."""
    case = refimpl.layers.Tanh.example()
    net, fed = refimpl.Net({"w": np.ones((2, 3))}), {"x": np.ones((1, 3))}
    net.add("y", refimpl.layers.Linear(), "x", "w", loss_weight=1.0)
    run = net.forward(fed)
    check = refimpl.check_layer(case.layer, case.inputs)
    kit = refimpl.conform(lambda layer, xs, dys: (xs, None), layers=["Tanh"])
    return {
        "layer": case.layer,
        "layers": refimpl.LAYERS,
        "case": case,
        "run": case.layer.forward(*case.inputs),
        "draw": refimpl.Draw(),
        "input": refimpl.Input("x"),
        "plan": refimpl.Plan(),
        "check": check,
        "gradient": check.gradients[0],
        "explanation": refimpl.explain(case, "output.0", (0, 0)),
        "fault": FAULTS["conv_flipped_kernel"],
        "conformance": kit,
        "failure": kit.failures[0],
        "net": net,
        "node": net.nodes["y"],
        "net run": run,
        "blob": run.blobs["y"],
        "copies": run.copies,
        "net check": refimpl.check_net(net, fed),
        "sgd": refimpl.SGD(net, 0.1),
        "adam": refimpl.Adam(net),
        "checkpoint": refimpl.Checkpoint(net),
    }


def assert_accepts(function, released):
    """`released` has each parameter's name, kind and default: a repr, or "..." for a sentinel."""
    today = inspect.signature(function).parameters
    order = list(today)
    for place, (name, kind, default) in enumerate(released):
        if kind.startswith("VAR_"):
            assert kind in [each.kind.name for each in today.values()], name
            continue
        if kind == "POSITIONAL_ONLY":
            name = order[place]
        assert name in today
        assert today[name].kind.name in (kind, "POSITIONAL_OR_KEYWORD"), name
        assert kind == "KEYWORD_ONLY" or order[place] == name
        if default is not None:
            assert today[name].default is not inspect.Parameter.empty, name
            assert default in ("...", repr(today[name].default)), name
        order[order.index(name)] = None
    for added in (today[name] for name in order if name):
        assert added.default is not added.empty or added.kind.name.startswith("VAR_"), added


@pytest.mark.parametrize("name", API["names"])
def test_a_name_is_there_and_takes_what_it_took(name):
    found = pkgutil.resolve_name(name)
    if API["names"][name] is not None:
        assert_accepts(found, API["names"][name])


@pytest.mark.parametrize("name", API["bases"])
def test_an_error_is_caught_by_the_same_clauses(name):
    for base in API["bases"][name]:
        assert issubclass(pkgutil.resolve_name(name), pkgutil.resolve_name(base)), base


@pytest.mark.parametrize("kind", API["members"])
def test_an_object_has_its_attributes_and_methods(kind):
    for name, parameters in API["members"][kind].items():
        member = getattr(objects()[kind], name)
        if parameters is not None:
            assert_accepts(member, parameters)
