"""The checker beside those of PyTorch and JAX: python -m tests.benchmarks.checker [PART...]

The parts are zoo, convolution and memory. It exits with 1 if a target is missed.
"""

import sys
import time
import tracemalloc
import warnings
from collections import Counter

import jax
import jax.test_util
import numpy as np
import torch

import refimpl
from tests.data import zoo

SEEDS = 20


def by_pytorch(case, **options):
    class Function(torch.autograd.Function):
        @staticmethod
        def forward(ctx, *tensors):
            ctx.arrays = [tensor.detach().numpy().copy() for tensor in tensors]
            return torch.tensor(case.forward(*ctx.arrays))

        @staticmethod
        def backward(ctx, g):
            return tuple(map(torch.tensor, case.backward(g.numpy(), *ctx.arrays)))

    inputs = [torch.tensor(array, requires_grad=True) for array in case.inputs]
    return torch.autograd.gradcheck(Function.apply, inputs, raise_exception=False, **options)


def by_jax(case):
    def host(arrays):
        return [np.array(array) for array in arrays]

    function = jax.custom_vjp(lambda *arrays: jax.numpy.asarray(case.forward(*host(arrays))))
    function.defvjp(
        lambda *arrays: (function(*arrays), arrays),
        lambda arrays, g: tuple(map(jax.numpy.asarray, case.backward(*host([g, *arrays])))),
    )
    try:
        jax.test_util.check_grads(function, case.inputs, order=1, modes=["rev"])
    except AssertionError:
        return False
    return True


def the_zoo():
    tally = Counter()
    for seed in range(SEEDS):
        for case in zoo.make_cases(seed):
            report = refimpl.check_gradients(case.forward, case.backward, case.inputs, seed)
            caught = report.verdict == "fail" and (report.wrong == case.wrong or not case.buggy)
            tally["inconclusive"] += report.verdict == "inconclusive"
            rejections = {
                "refimpl": caught,
                "PyTorch": not by_pytorch(case),
                "JAX": not by_jax(case),
            }
            tally.update((name, case.buggy) for name, rejected in rejections.items() if rejected)
    each = 23 * SEEDS
    for name in ("refimpl", "PyTorch", "JAX"):
        print(
            f"{name:8} caught {tally[name, True]} of {each} bugs; "
            f"{tally[name, False]} false alarms in {each}"
        )
    print(f"refimpl was inconclusive on {tally['inconclusive']} of {2 * each}")
    return (
        tally["refimpl", True] == each
        and not tally["refimpl", False]
        and tally["inconclusive"] <= each / 10
    )


def timed(function):
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def peak_megabytes(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def convolution():
    rng = np.random.default_rng(0)
    inputs = [rng.standard_normal(shape) for shape in [(4, 8, 16, 16), (8, 8, 3, 3), (8,)]]
    layer = refimpl.layers.Conv2d(padding=1)

    def slightly_wrong(g, *arrays):
        gradients = layer.forward(*arrays).backward(g)
        gradients[0][2, 3, 7, 9] *= 1.01
        return gradients

    def right():
        return refimpl.check_layer(layer, inputs)

    def wrong():
        return refimpl.check_gradients(
            lambda *arrays: layer.forward(*arrays).output, slightly_wrong, inputs
        )

    tensors = [torch.tensor(array, requires_grad=True) for array in inputs]
    _, theirs = timed(
        lambda: torch.autograd.gradcheck(lambda *t: torch.conv2d(*t, padding=1), tensors)
    )
    (passed, ours), (failed, locating) = timed(right), timed(wrong)
    memory, worst = max(map(peak_megabytes, (right, wrong))), failed.gradients[0].worst.index
    print(f"4×8×16×16 convolution: PyTorch's full check {theirs:.1f} s")
    print(f"  refimpl {ours:.2f} s (1/{theirs / ours:.0f}), {passed.verdict}; peak {memory:.0f} MB")
    print(
        f"  one element 1% wrong: {locating:.2f} s (1/{theirs / locating:.0f}), "
        f"{failed.cause} at {worst}"
    )
    return passed and max(ours, locating) < theirs / 50 and memory < 200 and worst == (2, 3, 7, 9)


def memory():
    per_element = []
    for size in (10**4, 10**5, 10**6):
        x = np.random.default_rng(0).standard_normal(size)
        peak, seconds = timed(
            lambda x=x: peak_megabytes(
                lambda: refimpl.assert_gradients(np.tanh, zoo.tanh_back, [x])
            )
        )
        per_element.append(peak * 1e6 / size)
        print(
            f"tanh of {size:>9,} elements: {peak:.0f} MB, "
            f"{per_element[-1]:.0f} bytes each, {seconds:.1f} s"
        )
    return max(per_element) < 1.2 * per_element[0]


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # PyTorch warns of every float32 input
    jax.config.update("jax_enable_x64", True)
    parts = {"zoo": the_zoo, "convolution": convolution, "memory": memory}
    missed = [name for name in sys.argv[1:] or parts if not parts[name]()]
    sys.exit(f"missed: {', '.join(missed)}" if missed else 0)
