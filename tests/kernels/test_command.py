"""The command for a real card, as far as it can be run without one."""

import dataclasses
import os
import subprocess
import sys

import pytest

from refimpl import layers as L
from refimpl.bench import workloads
from tests.benchmarks import gpu
from tests.kernels.support import PACKAGE

ABSENT = """fastapi plotly uvicorn jinja2 typer rich scipy safetensors ml_dtypes threadpoolctl xdist
numba PIL onnx latex2mathml httpx"""


def command(*arguments):
    """On a machine with no GPU in sight, and none of those packages."""
    code = f"""
import runpy
from importlib.machinery import PathFinder
find, absent = PathFinder.find_spec, {ABSENT.split()}
PathFinder.find_spec = classmethod(lambda _, name, *a: None if name in absent else find(name, *a))
if {not arguments}:
    import tests.benchmarks.gpu
runpy.run_module("tests.kernels", run_name="__main__")
"""
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run(
        [sys.executable, "-c", code, *arguments],
        cwd=PACKAGE.parent, env=environment, capture_output=True, text=True,
    )  # fmt: skip


def test_it_collects_and_runs_with_few_packages():
    done = command("--rehearse", "-k", "as-usual and (device_arrays or edge_case or recording)")
    assert done.returncode == 0, done.stdout + done.stderr
    assert " passed" in done.stdout
    assert "Left out: tests with recording" in done.stdout


def test_without_a_gpu_it_says_so_and_does_not_pass():
    done = command()
    assert done.returncode == 2
    assert "found no GPU" in done.stderr


def small(workload):
    """Two samples, or 80 rows, or 999 numbers."""
    batch = {L.SequenceMax: 80, L.Tanh: 999}.get(type(workload.layer), 2)
    first, *others = workload.sources
    return dataclasses.replace(
        workload, batch=batch, sources=[(*first[:2], 7, 9)[: len(first)], *others]
    )


def test_the_benchmark_checks_and_times_each_workload(emulated, monkeypatch, capsys):
    monkeypatch.setattr(gpu, "ROUNDS", 1)
    monkeypatch.setattr(gpu, "STEPS", 1)
    chosen = [small(each) for each in workloads.headline()]
    assert gpu.report(gpu.measure(chosen, "cpu", 1, lambda: None), enforce=False)
    assert len(capsys.readouterr().out.splitlines()) == 2 + len(chosen)

    monkeypatch.setitem(gpu.PEERS, L.Tanh, lambda _, x: 1.01 * x.tanh())
    assert not gpu.report(gpu.measure([small(workloads.on(L.Tanh(), (9,)))], "cpu", 1, None), False)
    assert "WRONG RESULT" in capsys.readouterr().out


@pytest.mark.parametrize(("ratio", "enforce", "well"), [(1.1, 1, 1), (1.3, 1, 0), (1.3, 0, 1)])
def test_a_missed_target_fails_only_on_the_card_that_it_is_for(ratio, enforce, well):
    measured = [(workloads.on(L.LayerNorm(), (2, 3)), (2, 3), [ratio, 1])]
    assert gpu.report(measured, enforce) == well
