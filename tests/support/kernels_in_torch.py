"""autograd.Functions that go wrong as raw kernels do, each with its right twin.

A raw kernel is imitated by as_strided, and by writing through .data, which autograd does not see.
"""

import torch


def raw(tensor, *shape):
    """What a kernel sees that takes the tensor for dense, and of this shape."""
    shape = shape or tensor.shape
    return tensor.as_strided(shape, torch.zeros(shape).stride())


def function(forward, backward, **others):
    members = {"forward": forward, "backward": backward, **others}
    return type(
        "Kernel", (torch.autograd.Function,), {k: staticmethod(f) for k, f in members.items()}
    )


def saving(value, gradient):
    """One whose forward saves its inputs."""

    def forward(ctx, *inputs):
        ctx.save_for_backward(*inputs)
        return value(*inputs)

    return function(forward, lambda ctx, dy: gradient(dy, *ctx.saved_tensors))


def randn(*shape):
    return torch.randn(shape, requires_grad=True)


def row_loss(faulty):
    def gradient(dy, logits, labels):
        share = raw(dy) if faulty else dy
        return share[:, None] * (logits.softmax(1) - torch.eye(2)[labels].to(logits)), None

    loss = saving(lambda *a: torch.nn.functional.cross_entropy(*a, reduction="none"), gradient)
    return loss, [torch.zeros(2, 2), torch.tensor([0, 1])]


def summed_row_loss(faulty):
    loss, inputs = row_loss(faulty)
    return lambda logits, labels: 2 * loss.apply(logits, labels).sum(), inputs


def rms_norm(faulty, inputs=None):
    def gradient(dy, x):
        x = raw(x) if faulty else x
        inverse = x.square().mean(1, keepdim=True).rsqrt()
        return inverse * (dy - x * inverse**2 * (dy * x).mean(1, keepdim=True))

    norm = saving(lambda x: x * x.square().mean(1, keepdim=True).rsqrt(), gradient)
    return norm, inputs or [torch.tensor([[3.0, 9, 4, 9]])[:, ::2]]


def sliced_inside(faulty):
    norm, _ = rms_norm(faulty)
    return lambda x: norm.apply(x[:, :3]), [randn(2, 6)]


def takes_rows_for_dense(faulty):
    """It does check the last stride, as many kernels do."""

    def gradient(dy, x):
        dy = dy if dy.stride(-1) == 1 and 0 not in dy.stride() else dy.contiguous()
        return (raw(dy) if faulty else dy) * x.cos()

    return saving(torch.sin, gradient), [randn(3, 4)]


def triple(faulty):
    def gradient(dy, x):
        return dy.data.mul_(3) if faulty else dy * 3

    return saving(lambda x: 3 * x, gradient), [randn(3)]


def residual(faulty, factor=1):
    kernel, inputs = triple(faulty)
    if factor == 1:
        return lambda x: x + kernel.apply(x), inputs
    return lambda x: factor * (x + kernel.apply(x)), inputs


def uses_up_its_input(faulty):
    def gradient(dy, x):
        return 2 * (x.data.mul_(dy) if faulty else x * dy)

    return saving(torch.square, gradient), [torch.ones(1)]


def uses_up_what_it_saved(faulty):
    def forward(ctx, x):
        ctx.save_for_backward(2 * x)
        return x * x

    def backward(ctx, dy):
        (slope,) = ctx.saved_tensors
        return slope.data.mul_(dy) if faulty else slope * dy

    return function(forward, backward), [randn(3)]


def in_place_forward(faulty):
    def forward(ctx, x):
        if faulty:
            return x.data.mul_(2).clone()
        ctx.mark_dirty(x)
        return x.mul_(2)

    return function(forward, lambda ctx, dy: 2 * dy), [randn(3)]


def keeps_state_outside(faulty):
    shared = type("Shared", (), {})

    def forward(ctx, x):
        (shared if faulty else ctx).slope = x.cos()
        return x.sin()

    return function(forward, lambda ctx, dy: dy * (shared if faulty else ctx).slope), [randn(4)]


def first_rows(faulty):
    def gradient(dy, x):
        dx = torch.empty_like(x) if faulty else torch.zeros_like(x)
        dx[:2] = 2 * dy
        return dx

    return saving(lambda x: 2 * x[:2], gradient), [randn(3, 2)]


def reads_a_whole_block(faulty):
    def gradient(dy, x):
        return (raw(dy, 8) if faulty else dy).sum() * torch.ones_like(x)

    return saving(lambda x: x.sum().expand(5).clone(), gradient), [randn(3)]


def writes_a_whole_block(faulty):
    def gradient(dy, x):
        dx = torch.empty_like(x)
        (raw(dx, 8) if faulty else dx).zero_()
        return dx.add_(2 * dy)

    return saving(lambda x: 2 * x, gradient), [randn(5)]


def copies_a_whole_block(faulty):
    """What it writes past the end of y is what it read past the end of x."""

    def value(x):
        y = torch.empty_like(x)
        y.new_empty(0).set_(y.untyped_storage(), 0, y.shape)  # as Triton's interpreter does
        (raw(y, 8) if faulty else y).copy_((raw(x, 8) if faulty else x).abs())
        return y

    return saving(value, lambda dy, x: dy * x.sign()), [randn(5)]


def reuses_its_result(faulty):
    kept = {}

    def gradient(dy, x):
        dx = kept.setdefault(x.dtype, torch.zeros_like(x)) if faulty else torch.zeros_like(x)
        return dx.copy_(dy * x.cos())

    return saving(torch.sin, gradient), [randn(3)]


def shares_strides(faulty):
    def backward(ctx, da, db):
        return 2 * da + 3 * (db.as_strided(db.shape, da.stride()) if faulty else db)

    return function(lambda ctx, x: (2 * x, 3 * x), backward), [randn(3, 4)]


def merges_leading_axes(faulty):
    def gradient(dy, x):
        dy = dy if dy.stride(-1) == 1 and 0 not in dy.stride() else dy.contiguous()
        row = dy.stride(1)
        return 2 * (dy.as_strided(dy.shape, (3 * row, row, 1)) if faulty else dy)

    return saving(lambda x: 2 * x, gradient), [randn(2, 3, 4)]


def product_with_itself(faulty, view=lambda x: x):
    def gradient(dy, a, b):
        if faulty and a.data_ptr() == b.data_ptr():
            return dy * b, torch.zeros_like(b)
        return dy * b, dy * a

    x = 3 + torch.rand(2, 2)
    return saving(torch.mul, gradient), [x, view(x)]


def noisy(faulty):
    """The right twin adds its terms in another order each time, as atomics do."""
    generator = torch.Generator().manual_seed(0)

    def gradient(dy, x):
        terms = dy[torch.randperm(len(dy), generator=generator)]
        noise = 1e-3 * torch.randn(x.shape, generator=generator) if faulty else 0
        return sum(terms) * (1 + noise)

    return saving(lambda x: x.expand(50, 8).clone(), gradient), [randn(8)]


def cube(faulty):
    def forward(ctx, x):
        ctx.save_for_backward(x)
        ctx.constant = x.detach()
        return x**3

    def backward(ctx, dy):
        (x,) = ctx.saved_tensors
        return dy * (2 * x * x + x * (ctx.constant if faulty else x))

    return function(forward, backward), [torch.ones(1)]


def real_exp(faulty):
    def gradient(dy, z):
        return dy * (z.exp() if faulty else z.exp().conj())

    return saving(lambda z: z.exp().real.clone(), gradient), [torch.tensor([1j])]


def sine_with_jvp(faulty):
    def forward(ctx, x):
        ctx.save_for_backward(x)
        ctx.save_for_forward(x)
        return x.sin()

    def slope(ctx, d):
        return d * ctx.saved_tensors[0].cos()

    jvp = (lambda ctx, t: -slope(ctx, t)) if faulty else slope
    return function(forward, slope, jvp=jvp), [randn(2, 3)]


# Each with its cause, and what the check must be asked for.
KERNELS = {
    "broadcast upstream": (row_loss, "layout", {}),
    "broadcast upstream, summed inside": (summed_row_loss, "layout", {}),
    "sliced upstream": (takes_rows_for_dense, "layout", {}),
    "strided input": (rms_norm, "layout", {}),
    "sliced input": (lambda faulty: rms_norm(faulty, [torch.randn(2, 6)[:, :3]]), "layout", {}),
    "transposed input": (lambda faulty: rms_norm(faulty, [torch.randn(3, 4).T]), "layout", {}),
    "broadcast input": (
        lambda faulty: rms_norm(faulty, [torch.randn(4).expand(3, 4)]),
        "layout",
        {},
    ),
    "input sliced inside": (sliced_inside, "layout", {}),
    "over upstream": (triple, "overwrites", {}),
    "over upstream, in a residual": (residual, "overwrites", {}),
    "over upstream, deep inside": (lambda faulty: residual(faulty, 2), "overwrites", {}),
    "over its input": (uses_up_its_input, "overwrites", {}),
    "over what it saved": (uses_up_what_it_saved, "overwrites", {}),
    "over its input, in forward": (in_place_forward, "overwrites", {}),
    "state outside ctx": (keeps_state_outside, "not-repeatable", {}),
    "noise": (noisy, "not-repeatable", {}),
    "unwritten rows": (first_rows, "unwritten", {}),
    "reads past the end": (reads_a_whole_block, "out-of-bounds", {}),
    "writes past the end": (writes_a_whole_block, "out-of-bounds", {}),
    "copies past the end": (copies_a_whole_block, "out-of-bounds", {}),
    "a result that is kept": (reuses_its_result, "overwrites", {}),
    "one set of strides": (shares_strides, "layout", {}),
    "leading axes merged": (merges_leading_axes, "layout", {}),
    "passed twice": (product_with_itself, "aliasing", {}),
    "passed with a view": (lambda faulty: product_with_itself(faulty, torch.t), "aliasing", {}),
    "no history": (cube, None, {"order": 2}),
    "no conjugate": (real_exp, None, {}),
    "jvp": (sine_with_jvp, "sign", {"forward_mode": True}),
}
