"""The kernels beside PyTorch on one GPU: forward plus backward, checked and then timed in turns.

The workloads are those of `refimpl bench`, with batches that fill an H100.
"""

import math
import statistics
import sys
import time

import numpy as np
import torch
import torch.nn.functional as F

from refimpl import layers as L
from refimpl.bench.workloads import N, headline
from refimpl.core.arrays import device

PEERS = {
    L.Conv2d: lambda layer, *inputs: F.conv2d(*inputs, **layer.options),
    L.ConvTranspose2d: lambda layer, *inputs: F.conv_transpose2d(*inputs, **layer.options),
    L.MaxPool2d: lambda layer, x: F.max_pool2d(x, layer.kernel_size, layer.stride),
    L.AvgPool2d: lambda layer, x: F.avg_pool2d(x, layer.kernel_size, layer.stride),
    L.LocalResponseNorm: lambda layer, x: F.local_response_norm(x, layer.size),
    L.BatchNorm: lambda _, x, *affine: F.batch_norm(x, None, None, *affine, training=True),
    L.LayerNorm: lambda _, x, *affine: F.layer_norm(x, x.shape[-1:], *affine),
    L.SequenceMax: lambda _, x, starts: torch.segment_reduce(x, "max", offsets=starts, unsafe=True),
    L.Tanh: lambda _, x: x.tanh(),
    L.SoftmaxCrossEntropy: lambda _, *inputs: F.cross_entropy(*inputs),
}
CONVOLUTIONS = (L.Conv2d, L.ConvTranspose2d)
# The most times PyTorch's time, on an H100.
TARGETS = dict.fromkeys(PEERS.keys() - {L.Tanh, L.SoftmaxCrossEntropy}, 1.2)
TARGETS |= dict.fromkeys(CONVOLUTIONS, 3)
ELEMENTS = 2**28  # of x: 1 GB, and 20 times an H100's cache. A convolution gets an eighth
ROUNDS, STEPS = 7, 5


def draw(workload, elements):
    """Its inputs, with a batch that gives x about this many elements."""
    rng = np.random.default_rng(0)
    batch = max(elements // math.prod(workload.sources[0][1:]), workload.batch)
    return [
        source(rng, batch)
        if callable(source)
        else rng.standard_normal([batch if n == N else n for n in source], np.float32)
        for source in workload.sources
    ]


def contenders(layer, inputs, place):
    """Ours and PyTorch's, as functions that give the output and the gradients."""
    cupy = device.cupy()
    real = [array.dtype.kind == "f" for array in inputs]
    # Index inputs stay on the host, where refimpl checks their range.
    ours = [cupy.asarray(a) if is_real else a for a, is_real in zip(inputs, real, strict=True)]
    theirs = [torch.from_numpy(array).to(place) for array in inputs]
    leaves = [tensor.requires_grad_() for tensor in theirs if tensor.is_floating_point()]
    shape = layer.prepare(inputs)[1].shapes["y"]
    upstream = np.random.default_rng(1).standard_normal(shape, np.float32)
    our_dy, their_dy = cupy.asarray(upstream), torch.from_numpy(upstream).to(place)

    def refimpl_step():
        run = layer.forward(*ours, backend="cupy", strict=True)
        return [run.output, *(each for each in run.backward(our_dy) if each is not None)]

    def pytorch_step():
        y = PEERS[type(layer)](layer, *theirs)
        return [y.detach(), *torch.autograd.grad(y, leaves, their_dy)]

    return refimpl_step, pytorch_step


def agree(ours, theirs):
    """One cell in a million may differ: PyTorch splits a tie in a sequence, and we do not."""
    ours = torch.from_numpy(ours.get()).to(theirs.device)
    close = (ours - theirs).abs() <= 1e-3 * theirs.abs().max()
    return ours.shape == theirs.shape and int((~close).sum()) <= close.numel() // 10**6


def seconds_each(steps, wait):
    """Wall time, so that each library's Python counts wherever the GPU waits for it."""
    times = [[] for _ in steps]
    for _ in range(ROUNDS):
        for step, record in zip(steps, times, strict=True):
            wait()
            began = time.perf_counter()
            for _ in range(STEPS):
                step()
            wait()
            record.append((time.perf_counter() - began) / STEPS)
    return [statistics.median(record) for record in times]


def measure(workloads, place, elements, wait):
    """For each workload: itself, the shape of x, and both times, or None if the results differ."""
    for workload in workloads:
        inputs = draw(workload, elements // (8 if isinstance(workload.layer, CONVOLUTIONS) else 1))
        steps = contenders(workload.layer, inputs, place)
        right = all(agree(*pair) for pair in zip(*(step() for step in steps), strict=True))
        yield workload, inputs[0].shape, seconds_each(steps, wait) if right else None


def report(measured, enforce):
    """Print a table, and say whether all is well. With `enforce`, that includes the targets."""
    print("| Layer | x | refimpl, ms | PyTorch, ms | Ratio | Target |\n" + "|---" * 6 + "|")
    well = True
    for workload, shape, times in measured:
        target = TARGETS.get(type(workload.layer))
        cells = ["WRONG RESULT", "", "", ""]
        if times:
            ratio = times[0] / times[1]
            met = target is None or ratio <= target
            verdict = f"{target}: {'met' if met else 'MISSED'}" if target else "none"
            cells = [*(f"{1000 * each:.2f}" for each in times), f"{ratio:.2f}", verdict]
        well &= times is not None and (met or not enforce)
        print(
            "|",
            " | ".join([workload.layer.name, "×".join(map(str, shape)), *cells]),
            "|",
            flush=True,
        )
    return well


def main():
    cupy = device.cupy()
    if not torch.cuda.is_available():
        sys.exit(f"PyTorch {torch.__version__} cannot use the GPU. Install a build for CUDA.")
    # True float32. cuDNN would use TF32, which keeps 10 bits. CuPy does so only if it is asked to.
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    name, memory = torch.cuda.get_device_name(), torch.cuda.mem_get_info()[0]
    print(f"{name}, CuPy {cupy.__version__}, PyTorch {torch.__version__}, float32\n")

    def afresh(workloads):
        for workload in workloads:
            cupy.get_default_memory_pool().free_all_blocks()
            torch.cuda.empty_cache()
            yield workload

    elements = min(ELEMENTS, memory // 160)  # both libraries together hold up to 40 such arrays
    measured = measure(afresh(headline()), "cuda", elements, torch.cuda.synchronize)
    return 0 if report(measured, enforce="H100" in name) else 1


if __name__ == "__main__":
    sys.exit(main())
