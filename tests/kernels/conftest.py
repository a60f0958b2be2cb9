"""Here the backend "cupy" runs its kernels: on the GPU if there is one, and otherwise emulated."""

import contextlib

import pytest

import refimpl
from refimpl.core.running import cuda
from refimpl.layers import launching
from refimpl.layers.convolution import gpu as convolution
from refimpl.layers.sequence import gpu as sequence
from tests.kernels.emulator import Emulator
from tests.support import strict_cupy

WHERE = "gpu" if strict_cupy.has_gpu() else "emulated"
WITH_KERNELS = [name for name, cls in refimpl.LAYERS.items() if cls.forward_gpu]


@pytest.fixture(scope="session")
def _emulator(request, tmp_path_factory):
    cache = getattr(request.config, "cache", None)
    folder = cache.mkdir("kernels") if cache else tmp_path_factory.mktemp("kernels")
    with contextlib.closing(Emulator(folder)) as emulator:
        yield emulator


@pytest.fixture
def emulator(_emulator):
    _emulator.launched.clear()
    _emulator.reversed, _emulator.last_blocks = False, None
    return _emulator


@pytest.fixture
def emulated(emulator):
    """The stand-in with emulated kernels, even where there is a GPU."""
    with emulator.installed() as module:
        yield module


@pytest.fixture(params=[f"{WHERE}-as-usual", f"{WHERE}-as-if-huge"])
def cupy(request, monkeypatch):
    """Small cases also take the paths of huge ones: 64-bit indices, many slices and batches."""
    huge = request.param.endswith("huge")
    if huge:
        monkeypatch.setattr(cuda, "NARROW", 0)
        monkeypatch.setattr(launching, "STEPS", 1)
        monkeypatch.setattr(launching, "ENOUGH_THREADS", 5000)
        monkeypatch.setattr(convolution, "MOST_CELLS", 1)
        monkeypatch.setattr(sequence, "ENOUGH_COLUMNS", 0)
    if strict_cupy.has_gpu():
        return strict_cupy.REAL
    request.getfixturevalue("emulator").reversed = huge
    return request.getfixturevalue("emulated")


@pytest.fixture
def backend(cupy):
    return "cupy"


@pytest.fixture
def derived(cupy):
    return "cupy"


# `make test` has the vectorized code of the others on the stand-in. A GPU should see it too.
@pytest.fixture(params=list(refimpl.LAYERS) if strict_cupy.has_gpu() else WITH_KERNELS)
def cls(request):
    return refimpl.LAYERS[request.param]
