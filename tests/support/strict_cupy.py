"""A stand-in for CuPy that computes with NumPy, and refuses what a GPU would not do.

It refuses any mixing of host and device arrays, and a store to a repeated index. If CuPy is
installed (it imports without a GPU), it also refuses every function, method and keyword that
CuPy lacks. Like a GPU, it raises no floating-point errors. It compiles no kernels, so layers run
their vectorized code on it. tests/kernels/emulator.py adds the kernels.
"""

import contextlib
import importlib
import inspect
import operator
import sys
import types
from functools import cache

import numpy as np

try:
    REAL = importlib.import_module("cupy")
    REAL_SPECIAL = importlib.import_module("cupyx.scipy.special")
except ImportError:
    REAL = REAL_SPECIAL = None

STREAM = 0x57
calls = []  # the name of every operation, for tests that count work


@cache
def has_gpu():
    try:
        return REAL is not None and REAL.cuda.runtime.getDeviceCount() > 0
    except RuntimeError:
        return False


def gpu_memory():
    """In bytes, or 0 where there is no GPU."""
    return REAL.cuda.runtime.memGetInfo()[1] if has_gpu() else 0


def unwrap(value):
    if isinstance(value, ndarray):
        return value._host
    if isinstance(value, np.ndarray):
        raise TypeError("a host array was mixed into a computation on the GPU")
    if isinstance(value, list | tuple):
        return type(value)(map(unwrap, value))
    return value


def wrap(value, sources=()):
    if isinstance(value, list | tuple):
        return type(value)(wrap(each, sources) for each in value)
    if not isinstance(value, np.ndarray | np.generic):
        return value
    owners = (each for each in sources if isinstance(each, ndarray))
    owner = next((each for each in owners if np.may_share_memory(each._host, value)), None)
    return ndarray(np.asarray(value), owner if owner is None or owner.base is None else owner.base)


def on_device(function, real=None):
    """`function` on device arrays, with only the arguments that `real` takes."""

    def call(*args, **kwargs):
        if inspect.isfunction(real):
            inspect.signature(real).bind(*args, **kwargs)
            if real.__name__ == "einsum" and "out" in kwargs:
                raise TypeError("CuPy's einsum takes no out")
        calls.append(function.__name__)
        with np.errstate(all="ignore"):
            return wrap(function(*unwrap(args), **{k: unwrap(v) for k, v in kwargs.items()}), args)

    return call


class ndarray:
    __array_ufunc__ = None  # host + device is an error too
    __hash__ = None

    def __init__(self, host, base=None):
        self._host, self.base = host, base

    def __array__(self, *args, **kwargs):
        raise TypeError("a device array was converted to a host one implicitly")

    def get(self):
        return self._host.copy()

    @property
    def data(self):
        return types.SimpleNamespace(ptr=self._host.ctypes.data, device_id=0)

    @property
    def flags(self):
        return types.SimpleNamespace(c_contiguous=self._host.flags.c_contiguous)

    def __getattr__(self, name):
        if name.startswith("_") or (REAL and not hasattr(REAL.ndarray, name)):
            raise AttributeError(f"a CuPy array has no {name}")
        member = getattr(np.ndarray, name)
        if callable(member):
            return lambda *args, **kwargs: on_device(member)(self, *args, **kwargs)
        return wrap(getattr(self._host, name), [self])

    def __setitem__(self, index, value):
        cells = np.arange(self.size).reshape(self.shape)[unwrap(index)]
        if np.unique(cells).size < np.size(cells):
            raise IndexError("on a GPU, a store to a repeated index is undefined")
        with np.errstate(all="ignore"):
            self._host[unwrap(index)] = unwrap(value)

    def __iter__(self):
        return (self[i] for i in range(len(self)))


def _define_operators():
    arithmetic = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or"]
    for name in [
        *arithmetic,
        "lt",
        "le",
        "gt",
        "ge",
        "eq",
        "ne",
        "neg",
        "abs",
        "invert",
        "getitem",
    ]:
        method = on_device(getattr(operator, f"__{name}__"))
        setattr(ndarray, f"__{name}__", method)
        if name in arithmetic:
            setattr(ndarray, f"__r{name}__", lambda a, b, method=method: method(b, a))
            setattr(ndarray, f"__i{name}__", on_device(getattr(operator, f"__i{name}__")))
    for kind in (len, bool, int, float):
        setattr(ndarray, f"__{kind.__name__}__", lambda self, kind=kind: kind(self._host))


_define_operators()


def asarray(value, dtype=None):
    if isinstance(value, ndarray):
        return value if dtype in (None, value.dtype) else value.astype(dtype)
    return ndarray(np.array(value, dtype))


def empty(shape, dtype=float):
    """Filled with NaN or -1, so that a cell that nobody wrote shows."""
    host = np.empty(shape, dtype)
    host.reshape(-1).view(np.uint8)[:] = 1 if host.dtype == bool else 0xFF
    return ndarray(host)


class Namespace(types.ModuleType):
    def __init__(self, name, host, real):
        super().__init__(name)
        self._host, self._real = host, real

    def __getattr__(self, name):
        if name.startswith("_") or (self._real and not hasattr(self._real, name)):
            raise AttributeError(f"{self.__name__} has no {name}")
        member = getattr(importlib.import_module(self._host), name)
        if isinstance(member, type) or not callable(member):
            return member
        function = on_device(member, getattr(self._real, name, None))
        if name == "add":  # CuPy's other ufunc methods are missing, or not exact
            function.at = on_device(np.add.at)
        return function


@contextlib.contextmanager
def installed():
    """Make `import cupy` give the stand-in."""
    module = Namespace("cupy", "numpy", REAL)
    module.ndarray, module.asarray, module.empty = ndarray, asarray, empty
    module.cuda = types.SimpleNamespace(
        runtime=types.SimpleNamespace(getDeviceCount=lambda: 1, getDevice=lambda: 0),
        get_current_stream=lambda: types.SimpleNamespace(ptr=STREAM),
    )
    special = Namespace("cupyx.scipy.special", "scipy.special", REAL_SPECIAL)
    with contextlib.ExitStack() as stack:
        for name, stand_in in (("cupy", module), (special.__name__, special)):
            stack.enter_context(_module(name, stand_in))
        yield module


@contextlib.contextmanager
def _module(name, stand_in):
    before = sys.modules.get(name)
    sys.modules[name] = stand_in
    try:
        yield
    finally:
        if before is None:
            del sys.modules[name]
        else:
            sys.modules[name] = before
