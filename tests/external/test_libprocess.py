import copy
import ctypes
import dataclasses
import gc
import subprocess

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import refimpl
from refimpl import LibProcess, layers
from refimpl.core import NoGradientError
from refimpl.external import LibraryBackend, LibraryError, abi, include_dir
from refimpl.external.backend import config_of
from tests.support import strict_cupy
from tests.support.cases import assert_same_results, cases, results, with_reals
from tests.support.manual import run_py_blocks

X = np.array([1.0, -2.0])


def variable(library, name, kind=ctypes.c_int):
    return kind.in_dll(ctypes.CDLL(library), name).value


@pytest.mark.parametrize("cls", [layers.ReLU, layers.Linear])
@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-13), ("f4", 1e-6), (">f8", 1e-13)])
@given(data=st.data())
def test_the_example_agrees_with_the_loops(example, cls, dtype, tolerance, data):
    case = with_reals(data.draw(cases(cls)), lambda a: np.array(a, dtype, order="F"))
    external = dataclasses.replace(case, layer=LibProcess(example, config_of(case.layer)))
    assert_same_results(results(external, "numpy"), results(case, "loops"), tolerance)


def test_the_example_passes_the_checker(example):
    inputs = layers.Linear.example().inputs
    assert refimpl.check_layer(LibProcess(example, "Linear"), inputs).verdict == "pass"


def test_the_header_is_also_cpp_and_matches_its_python_twin(tmp_path):
    facts = {
        "REFIMPL_ABI_VERSION": abi.VERSION,
        "REFIMPL_MESSAGE_SIZE": abi.MESSAGE_SIZE,
        "REFIMPL_UNSUPPORTED": abi.UNSUPPORTED,
        **{f"REFIMPL_{name.upper()}": code for name, code in abi.DTYPES.items()},
    }
    for name, twin in (("tensor", abi.Tensor), ("layer", abi.LayerInfo), ("call", abi.Call)):
        facts[f"sizeof(refimpl_{name})"] = ctypes.sizeof(twin)
        for field, _ in twin._fields_:
            facts[f"offsetof(refimpl_{name}, {field})"] = getattr(twin, field).offset
    # Libraries are built against these. A change to one needs a new version.
    assert (abi.VERSION, *map(ctypes.sizeof, (abi.Tensor, abi.LayerInfo, abi.Call))) == (
        1,
        144,
        24,
        56,
    )
    checks = "".join(f"static_assert({fact} == {value});\n" for fact, value in facts.items())
    (tmp_path / "facts.cpp").write_text(f'#include <stddef.h>\n#include "refimpl.h"\n{checks}')
    command = ["c++", "-std=c++17", "-fsyntax-only", "-I", include_dir(), tmp_path / "facts.cpp"]
    assert subprocess.run(command).returncode == 0


def test_any_number_of_inputs_and_outputs_and_propagate_down(probe):
    run = LibProcess(probe(), "outputs=2").forward(X, 3.0, X)
    np.testing.assert_equal(run.outputs, (2 * X, 6.0))
    np.testing.assert_equal(run.backward(X, 5.0), (2 * X, 10.0, [0, 0]))
    np.testing.assert_equal(run.backward(X, 5.0, propagate_down=(0, 1, 0)), (None, 10.0, None))


def test_an_index_input_keeps_float32_has_no_gradient_and_can_set_a_shape(probe):
    run = LibProcess(probe(), "sized inputs=x, count:index, keep:mask?").forward(
        X.astype("f4"), [1]
    )
    assert (run.output.dtype, run.output.tolist()) == (np.float32, [2])
    np.testing.assert_equal(run.backward([4]), ([8, 0], None))


def test_an_output_of_indices_has_no_backward(probe):
    run = LibProcess(probe(), "inputs=labels:index").forward([2**53 + 1])
    assert run.output.tolist() == [2**54 + 2]
    with pytest.raises(NoGradientError, match="indices"):
        run.backward([1])


@pytest.mark.parametrize(
    ("config", "dtype", "inside"),
    [
        ("", np.float32, "float32"),
        ("", np.float16, "float64"),
        ("dtypes=2", np.float64, "float32"),
        ("halves", np.float16, "float16"),
        ("halves", ml_dtypes.bfloat16, "bfloat16"),
    ],
)
def test_a_library_gets_only_dtypes_that_it_has(probe, config, dtype, inside):
    run = LibProcess(probe(), config).forward(X.astype(dtype))
    assert variable(probe(), "last_dtype") == abi.DTYPES[inside]
    for result in (run.output, *run.backward(X)):
        assert (result.dtype, result.tolist()) == (dtype, [2, -4])


def test_each_state_is_destroyed_once_and_a_copy_has_its_own(probe):
    library = probe("ALONE")
    layer = LibProcess(library)
    twin, other = copy.deepcopy(layer), dataclasses.replace(layer, config="outputs=2")
    assert (twin, hash(twin), len(other.outputs)) == (layer, hash(layer), 2)
    assert repr(layer) == f"LibProcess(path='{library}', config='')"
    assert variable(library, "alive") == 3
    del layer, twin, other
    gc.collect()
    assert variable(library, "alive") == 0


def test_a_bare_name_means_the_current_folder(example, monkeypatch):
    monkeypatch.chdir(example.parent)
    assert LibProcess(example.name, "ReLU").forward(X).output.tolist() == [1, 0]


def test_forward_only(probe):
    run = LibProcess(probe("NO_BACKWARD")).forward(X)
    assert run.backward_backend is None
    with pytest.raises(NoGradientError):
        run.backward(X)


@pytest.mark.parametrize(
    ("macro", "backends"), [("GPU_FORWARD", ("cupy", "numpy")), ("GPU_BACKWARD", ("numpy", "cupy"))]
)
def test_each_gpu_entry_point_falls_back_by_itself(probe, macro, backends):
    layer = LibProcess(probe(macro))
    with strict_cupy.installed() as cupy, pytest.warns(refimpl.FallbackWarning):  # noqa: PT031
        run = layer.forward(cupy.asarray(X), backend="cupy")
        (dx,) = run.backward(X)
    assert (run.backend, run.backward_backend) == backends
    np.testing.assert_equal([run.output.get(), dx.get()], [2 * X, 2 * X])
    assert variable(probe(macro), "gpu_calls") == 1
    assert variable(probe(macro), "last_stream", ctypes.c_void_p) == strict_cupy.STREAM


@pytest.mark.parametrize("opener", [LibProcess, LibraryBackend])
def test_a_library_that_cannot_be_used_says_why(opener, probe, tmp_path):
    for path, reason in (
        (tmp_path / "absent.so", "no library at .*absent.so"),
        (tmp_path, "no library at"),
        (include_dir() / "example.c", "cannot be loaded .* -shared"),
        (probe("NO_FORWARD"), "does not export refimpl_forward\\."),
        (probe("VERSION=2", "NO_FORWARD"), "ABI version 2, but this refimpl has version 1"),
    ):
        with pytest.raises(LibraryError, match=reason):
            opener(path)


@pytest.mark.parametrize(
    ("config", "reason"),
    [
        ("echo größe", "refimpl_create failed: echo größe."),
        ("mute", "status 7, with no message"),
        ("outputs=0", "outputs to 0"),
        ("dtypes=16", "no float type"),
        ("inputs=x y", "listed as in"),
        ("inputs=x..., y", "only the last"),
        ("inputs=x, x", "two meanings"),
        ("inputs=lambda", "name is taken"),
        ("inputs=x, config", "name is taken"),
        ("shapeless", "output 0 no ndim"),
        ("negative", r"output 0 the shape \(-3,\)"),
        ("boolean", "output 0 the dtype 32"),
        ("a\0b", "zero character"),
    ],
)
def test_a_broken_contract_is_named(probe, config, reason):
    with pytest.raises(refimpl.RefimplError, match=f"^LibProcess: .*{reason}"):
        LibProcess(probe(), config).forward(X)


def test_the_examples_own_refusals_reach_the_caller(example):
    with pytest.raises(NotImplementedError, match="must begin with ReLU or Linear"):
        LibProcess(example, "ReLU6")
    with pytest.raises(LibraryError, match="negative_slope must be a number"):
        LibProcess(example, "ReLU negative_slope=0,1")
    linear = LibProcess(example, "Linear")
    with pytest.raises(refimpl.InputError, match=r"weight \(out, in\)"):
        linear.forward(X, np.ones((2, 3)))
    with pytest.raises(refimpl.InputError, match="Missing: weight"):
        linear.forward(X)
    with pytest.raises(refimpl.InputError, match="at most 16 axes"):
        linear.forward(np.ones((1,) * 17), [[1]])


def test_a_case_file_cannot_load_a_library(probe, tmp_path):
    refimpl.Case(LibProcess(probe()), (X,)).save(tmp_path / "case.safetensors")
    with pytest.raises(refimpl.RefimplError, match="LibProcess"):
        refimpl.Case.load(tmp_path / "case.safetensors")


def test_the_python_of_the_manual_runs(example, monkeypatch):
    monkeypatch.chdir(example.parent)
    run_py_blocks("libprocess.md")


def test_a_net_trains_through_the_example_as_through_our_layers(example):
    rng = np.random.default_rng(0)
    params = {"w": rng.normal(size=(5, 4)), "b": rng.normal(size=5), "v": rng.normal(size=(3, 5))}
    batch = {"data": rng.normal(size=(6, 4)), "label": rng.integers(3, size=6)}

    def trained(linear, relu):
        net = refimpl.Net(params)
        net.add("hidden", linear, "data", "w", "b")
        net.add("active", relu, "hidden")
        net.add("scores", linear, "active", "v")
        net.add("loss", layers.SoftmaxCrossEntropy(), "scores", "label", loss_weight=1.0)
        optimizer = refimpl.SGD(net, lr=0.1)
        for _ in range(3):
            run = net.forward(batch)
            run.backward()
            optimizer.step(run)
        return net.params

    theirs = trained(LibProcess(example, "Linear"), LibProcess(example, "ReLU negative_slope=0.1"))
    assert_same_results(theirs, trained(layers.Linear(), layers.ReLU(0.1)), 1e-13)
    assert all((theirs[name] != params[name]).all() for name in params)
