"""Each layer as PyTorch computes it. Where PyTorch has no such option, a peer rejects the case."""

import numpy as np
import torch
import torch.nn.functional as F
from hypothesis import assume

from refimpl.core import pair


def conv_transpose(layer, x, weight, bias=None):
    if bias is None or bias.ndim == 1:
        return F.conv_transpose2d(x, weight, bias, **layer.options)
    return F.conv_transpose2d(x, weight, **layer.options) + bias


def pool(function, layer, x, **options):
    # PyTorch pads by half the kernel at most.
    assume(
        all(2 * p <= k for p, k in zip(pair(layer.padding), pair(layer.kernel_size), strict=True))
    )
    top, left = pair(layer.start)
    x = x[:, :, top:, left:]
    return function(
        x, layer.kernel_size, layer.stride, layer.padding, ceil_mode=layer.ceil_mode, **options
    )


def max_pool(layer, x):
    assume(layer.ties == "first")
    y = pool(F.max_pool2d, layer, x, dilation=layer.dilation)
    assume(y.isfinite().all())  # for a window that misses the image, its backward writes elsewhere
    return y


def lrn(layer, x):
    order = [1] if layer.even_window == "high" else []
    spatial = x.flip(order).reshape(*x.shape[:2], int(np.prod(x.shape[2:])))
    y = F.local_response_norm(spatial, layer.size, layer.alpha, layer.beta, layer.k)
    return y.reshape(x.shape).flip(order)


def batch_norm(layer, x, weight=None, bias=None, mean=None, variance=None):
    running = (None if each is None else each.detach().clone() for each in (mean, variance))
    return F.batch_norm(x, *running, weight, bias, layer.training, layer.momentum, layer.eps)


def cross_entropy(layer, logits, labels):
    assume(layer.reduction != "mean" or (labels != layer.ignore_index).any())  # PyTorch gives NaN
    return F.cross_entropy(logits, labels, **layer.options)


def heatmap_loss(layer, prediction, target):
    assume(prediction.numel())  # PyTorch gives NaN
    return F.mse_loss(prediction, target)


def sequence_max(layer, x, starts, bias=None):
    lengths = starts.diff()
    assume(len(lengths) and (lengths > 0).all() and not layer.output_max_index)
    if layer.stride:
        chunks = [chunk for part in x.split(lengths.tolist()) for chunk in part.split(layer.stride)]
        lengths = torch.tensor([len(chunk) for chunk in chunks])
    return torch.segment_reduce(x, "max", lengths=lengths) + (0 if bias is None else bias)


def lstm(layer, x, h0, c0, weight_ih, weight_hh, bias=None):
    assume(len(x))
    module = torch.nn.LSTM(x.shape[2], h0.shape[1], bias=bias is not None, dtype=x.dtype)
    weights = {"weight_ih_l0": weight_ih, "weight_hh_l0": weight_hh}
    if bias is not None:
        weights |= {"bias_ih_l0": bias, "bias_hh_l0": torch.zeros_like(bias)}
    h, (h_last, c_last) = torch.func.functional_call(module, weights, (x, (h0[None], c0[None])))
    return h, h_last[0], c_last[0]


def attention(layer, q, k, v, mask=None):
    if mask is not None:
        mask = mask.expand(*q.shape[:-1], k.shape[-2])
        mask = mask.tril() if layer.causal else mask
    return F.scaled_dot_product_attention(
        q, k, v, mask, is_causal=layer.causal and mask is None, scale=layer.scale
    )


def crf(layer, image, unary, scribbles, compatibility, *pairwise):
    """PyTorch has no such layer. This is its forward pass in PyTorch's operations, for autograd."""
    side = layer.kernel_size
    others = [o for o in range(side**2) if o != side**2 // 2]

    def around(a):
        return F.unfold(a, side, padding=side // 2).reshape(*a.shape[:2], side**2, *a.shape[2:])[
            :, :, others
        ]

    d = torch.tensor([np.hypot(o // side - side // 2, o % side - side // 2) for o in others])[
        :, None, None
    ]
    f = image[:, :, None] - around(image)
    s = f.square().sum(1)
    if layer.potential == "bilateral":
        w1, w2, alpha, beta, gamma = pairwise[0]
        kernel = (
            w1 * (-s / 2 / beta**2 - d**2 / 2 / alpha**2).exp()
            + w2 * (-(d**2) / 2 / gamma**2).exp()
        )
    elif layer.potential == "intensity":
        kernel = pairwise[0][0] * (-s / 2 / image.shape[1] / pairwise[0][1] ** 2).exp() / d**2
    else:
        units = torch.cat([f, d.expand_as(f[:, :1])], 1).movedim(1, -1)
        for weight, bias in zip(pairwise[::2], pairwise[1::2], strict=True):
            units = F.leaky_relu(F.linear(units, weight, bias))
        kernel = units[..., 0]
    if scribbles is not None:
        certain = 2 * F.one_hot(scribbles.clamp(min=0), unary.shape[1]).movedim(-1, 1).double() - 1
        unary = torch.where(scribbles[:, None] < 0, unary, layer.scribble_strength * certain)
        kernel = kernel * (scribbles[:, None] < 0)
    scores = unary
    for _ in range(layer.iterations):
        scores = unary - torch.einsum(
            "ab,nohw,nbohw->nahw", compatibility, kernel, around(scores.softmax(1))
        )
    return scores


PEERS = {
    "Conv2d": lambda layer, *inputs: F.conv2d(*inputs, **layer.options),
    "ConvTranspose2d": conv_transpose,
    "MaxPool2d": max_pool,
    "AvgPool2d": lambda layer, x: pool(
        F.avg_pool2d, layer, x, count_include_pad=layer.count_include_pad
    ),
    "GlobalAvgPool2d": lambda layer, x: F.adaptive_avg_pool2d(x, 1),
    "Tanh": lambda layer, x: x.tanh(),
    "Sigmoid": lambda layer, x: x.sigmoid(),
    "ReLU": lambda layer, x: F.leaky_relu(x, layer.negative_slope),
    "GELU": lambda layer, x: F.gelu(x, approximate=layer.approximate),
    "Softmax": lambda layer, x: x.softmax(layer.axis),
    "Dropout": lambda layer, x, keep: x * keep / (1 - layer.p or 1) if layer.training else x,
    "Linear": lambda layer, *inputs: F.linear(*inputs),
    "MatMul": lambda layer, a, b: a @ b,
    "Add": lambda layer, a, b: a + b,
    "Mul": lambda layer, a, b: a * b,
    "LocalResponseNorm": lrn,
    "BatchNorm": batch_norm,
    "LayerNorm": lambda layer, x, *affine: F.layer_norm(
        x, x.shape[layer.axis :], *affine, eps=layer.eps
    ),
    "RMSNorm": lambda layer, x, weight: F.rms_norm(x, x.shape[layer.axis :], weight, layer.eps),
    "SoftmaxCrossEntropy": cross_entropy,
    "EuclideanLoss": lambda layer, a, b: F.mse_loss(a, b, reduction="sum") / 2 / max(len(a), 1),
    "HeatmapLoss": heatmap_loss,
    "Concat": lambda layer, *xs: torch.cat(xs, layer.axis),
    "Reshape": lambda layer, x: x.reshape(layer.shape),
    "Flatten": lambda layer, x: x.flatten(layer.start_axis),
    "Transpose": lambda layer, x: x.permute(layer.axes),
    "Pad": lambda layer, x: F.pad(x, sum(reversed(layer.widths), ()), value=layer.value),
    "Mean": lambda layer, x: x.mean(layer.axes, layer.keepdims),
    "Embedding": lambda layer, indices, weight: F.embedding(indices, weight),
    "SequenceMax": sequence_max,
    "LSTM": lstm,
    "Attention": attention,
    "MultiStageCRF": crf,
}


def autograd(function, inputs, grad_outputs):
    """The outputs and gradients of a function of tensors, as NumPy arrays."""
    tensors = [None if each is None else torch.tensor(each) for each in inputs]
    leaves = {
        i: t.requires_grad_()
        for i, t in enumerate(tensors)
        if t is not None and t.is_floating_point()
    }
    outputs = function(*tensors)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    total = sum((y * torch.tensor(g)).sum() for y, g in zip(outputs, grad_outputs, strict=True))
    gradients = torch.autograd.grad(total, list(leaves.values()), materialize_grads=True)
    return [y.detach().numpy() for y in outputs], {
        i: g.numpy() for i, g in zip(leaves, gradients, strict=True)
    }
