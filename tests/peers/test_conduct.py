"""Faults of memory, of higher derivatives and of complex numbers, and right code that is odd."""

import jax.numpy as jnp
import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import refimpl
from refimpl import check_jax, check_torch
from tests.support import kernels_in_torch as K

F = nn.functional


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("name", K.KERNELS)
def test_each_fault_is_caught_with_its_cause_and_its_twin_passes(name):
    make, cause, options = K.KERNELS[name]
    for seed in range(20):
        torch.manual_seed(seed)
        wrong, right = (check_torch(*make(faulty), seed, **options) for faulty in (True, False))
        assert wrong.wrong == (int(name == "passed with a view"),), (seed, wrong)
        assert cause in (None, wrong.cause), (seed, wrong)
        assert right.verdict == "pass", (seed, right)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", [name for name, (*_, options) in K.KERNELS.items() if not options])
def test_they_are_caught_in_other_dtypes_too(name, dtype):
    make, cause, _ = K.KERNELS[name]

    def checked(faulty):
        function, inputs = make(faulty)
        cast = {id(x): recast(x) if x.is_floating_point() else x for x in inputs}
        return check_torch(function, [cast[id(x)] for x in inputs])

    def recast(x):
        whole = memories.setdefault(
            x.data_ptr(), torch.tensor([]).set_(x.untyped_storage()).to(dtype)
        )
        return whole.as_strided(x.shape, x.stride(), x.storage_offset())

    memories = {}
    assert checked(False).verdict == "pass"
    memories.clear()
    report = checked(True)
    assert report.verdict == "fail"
    assert cause in (None, report.cause), report


def test_a_cause_that_is_allowed_becomes_a_note_and_excuses_nothing_else():
    kernel, inputs = K.uses_up_what_it_saved(True)
    assert check_torch(kernel, inputs, allow=["overwrites"]).cause == "not-repeatable"
    report = check_torch(kernel, inputs, allow=("overwrites", "not-repeatable"))
    assert report.verdict == "pass"
    assert "allowed (overwrites): backward writes over a tensor that forward saved" in str(report)
    negated = K.saving(lambda x: 3 * x, lambda dy, x: dy.data.mul_(-3))
    assert check_torch(negated, inputs, allow="overwrites").cause == "sign"
    with pytest.raises(refimpl.RefimplError, match="Did you mean overwrites"):
        check_torch(kernel, inputs, allow=["overwrite"])


def test_a_layout_that_is_loudly_refused_gets_a_note():
    def gradient(dy, x):
        assert dy.is_contiguous(), "dy must be dense"
        assert x.is_contiguous(), "x must be dense"
        return dy * x.cos()

    for x in (torch.randn(3, 8)[:, :4], torch.randn(3, 4).T):
        report = check_torch(K.saving(torch.sin, gradient), [x])
        assert report.verdict == "pass"
        assert "x must be dense" in str(report)
        assert "dy must be dense" in str(report)


def test_the_callers_tensors_are_left_alone():
    kernel, (x,) = K.uses_up_its_input(True)
    assert not check_torch(kernel, [x])
    assert (x.tolist(), x.requires_grad) == ([1], False)


def spd(n):
    a = torch.randn(n, n, dtype=torch.float64)
    return a @ a.T + n * torch.eye(n)


def with_a_constant_output():
    def forward(ctx, x):
        ctx.mark_non_differentiable(mean := x.mean())
        return 2 * x, mean

    return K.function(forward, lambda ctx, dy, _: 2 * dy)


def slope_inside(x):
    return torch.autograd.grad(x.sin().sum(), x, create_graph=True)[0]


class Checkpointed(nn.Linear):
    def forward(self, x):
        return checkpoint(
            lambda x: F.linear(x, self.weight, self.bias).tanh(), x, use_reentrant=False
        )


def tied():
    model = nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 3))
    model[2].weight = model[0].weight
    return model


RIGHT = {
    "a detached output": lambda: (lambda x: ((x**2).sum(), x.detach().mean()), [K.randn(4)]),
    "mark_non_differentiable": lambda: (with_a_constant_output(), [K.randn(4)]),
    "native_layer_norm": lambda: (torch.native_layer_norm, [K.randn(2, 4), [4], None, None, 1e-5]),
    "autograd.grad inside": lambda: (slope_inside, [torch.randn(4)]),
    "scripted": lambda: (
        torch.jit.script(nn.Sequential(nn.Linear(3, 2), nn.Tanh())),
        [K.randn(2, 3)],
    ),
    "dropout": lambda: (nn.Sequential(nn.Linear(3, 8), nn.Dropout(0.5)), [K.randn(2, 3)]),
    "noise of its own dtype": lambda: (lambda x: x * torch.randn_like(x), [K.randn(5)]),
    "checkpointed": lambda: (Checkpointed(3, 2), [K.randn(2, 3)]),
    "tied weights": lambda: (tied(), [K.randn(2, 3)]),
    "running statistics": lambda: (nn.BatchNorm1d(3), [K.randn(4, 3)]),
    "in place": lambda: (torch.relu_, [torch.randn(3, 8)[:, ::2]]),
    "in place on a broadcast": lambda: (torch.Tensor.exp_, [torch.randn(3).expand(2, 3)]),
    "ties in a broadcast": lambda: (lambda x: x.max(0).values, [torch.randn(3).expand(4, 3)]),
    "self-attention": lambda: (nn.MultiheadAttention(4, 2), [x := K.randn(3, 1, 4), x, x]),
    "views of one": lambda: (
        F.scaled_dot_product_attention,
        list(torch.randn(1, 3, 6).chunk(3, -1)),
    ),
    "cancelling": lambda: (lambda x: x.softmax(1).sum(1), [K.randn(3, 4).double()]),
    "out=": lambda: (
        K.saving(lambda x: torch.mul(x, 2, out=x.new_empty(1)[:0]), lambda dy, x: 2 * dy),
        [K.randn(3)],
    ),
    "complex": lambda: (
        lambda z, x: torch.fft.fft(z * x).conj(),
        [torch.randn(4) * 1j + 1, torch.randn(4)],
    ),
}


@pytest.mark.parametrize("name", RIGHT)
def test_right_code_passes_and_leaves_the_generator_as_it_was(name):
    function, inputs = RIGHT[name]()
    state = torch.get_rng_state()
    report = check_torch(function, inputs)
    assert report.verdict == "pass", report
    assert torch.equal(torch.get_rng_state(), state)


def test_a_pass_says_what_it_left_out():
    assert "no gradient: output 1" in str(check_torch(*RIGHT["a detached output"]()))
    note = "not checked: this function's jvp (forward_mode=True)"
    assert note in check_torch(*K.sine_with_jvp(True)).notes
    assert note not in check_torch(*K.sine_with_jvp(False), forward_mode=True).notes
    assert note not in check_torch(*K.cube(False)).notes


def test_it_is_the_compiled_code_that_is_checked():
    def negating(graph, _):
        return lambda *tensors: [2 * y.detach() - y for y in graph(*tensors)]

    assert (
        check_torch(torch.compile(lambda x: x.sin(), backend=negating), [K.randn(3)]).cause
        == "sign"
    )
    assert check_torch(
        torch.compile(lambda x: x.cos(), backend="eager", fullgraph=True), [K.randn(3)]
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("bend", [lambda d: 2 * d, torch.neg, torch.zeros_like, lambda d: None])
def test_a_path_that_only_half_precision_takes_is_checked(dtype, bend):
    def gradient(dy, x):
        return (bend if x.dtype == dtype else torch.clone)(dy * x.cos())

    assert check_torch(K.saving(torch.sin, gradient), [torch.randn(4, 6).to(dtype)]).wrong == (0,)


@pytest.mark.parametrize("seed", range(6))
def test_right_code_passes_in_half_precision_and_under_autocast(seed):
    torch.manual_seed(seed)
    model = nn.Sequential(
        nn.Conv1d(2, 3, 3),
        nn.ReLU(),
        nn.MaxPool1d(2),
        nn.LayerNorm(3),
        nn.Linear(3, 4),
        nn.Softmax(-1),
    )
    with torch.autocast("cpu", torch.bfloat16):
        assert (report := check_torch(nn.Linear(4, 3), [K.randn(2, 4)], seed)), report
    assert (report := check_torch(model.bfloat16(), [K.randn(2, 2, 8).bfloat16()], seed)), report


def test_a_kernel_that_takes_any_memory_for_float32():
    def misread(x):
        return x.reshape(-1).view(torch.float32)[: x.numel()].reshape(x.shape).to(x.dtype)

    assert check_torch(
        K.saving(lambda x: misread(x).sin(), lambda dy, x: dy * x.cos()), [K.randn(5)]
    )


def test_a_function_that_will_not_be_watched_is_still_tried_and_says_so():
    def value(x):
        torch.ones(3).untyped_storage().resize_(0)
        return x.sin()

    report = check_torch(K.saving(value, lambda dy, x: dy * x.cos()), [K.randn(2, 3)])
    assert (report.verdict, "what it allocates" in str(report)) == ("pass", True)
    wrong = K.saving(value, lambda dy, x: K.raw(dy) * x.cos())
    assert check_torch(wrong, [K.randn(2, 3)]).cause == "layout"


def test_noise_that_is_allowed_hides_no_other_fault():
    rng = np.random.default_rng(0)
    noisy = K.saving(torch.sin, lambda dy, x: K.raw(dy) * x.cos() * (1 + 1e-3 * rng.normal()))
    assert check_torch(noisy, [K.randn(2, 3)], allow=["not-repeatable"]).cause == "layout"


def test_a_jvp_that_is_wrong_only_when_both_inputs_move():
    def forward(ctx, a, b):
        ctx.save_for_forward(a, b)
        ctx.save_for_backward(a, b)
        return a * b

    def jvp(ctx, ta, tb):
        a, b = ctx.saved_tensors
        return ta * b if ta.any() else tb * a

    product = K.function(
        forward, lambda ctx, dy: tuple(dy * t for t in ctx.saved_tensors[::-1]), jvp=jvp
    )
    assert check_torch(product, [K.randn(3), K.randn(3)], forward_mode=True).verdict == "fail"


def test_a_kernel_that_is_allowed_out_of_bounds_keeps_its_margins():
    assert check_torch(*K.writes_a_whole_block(True), allow=["out-of-bounds"]).verdict == "pass"
    assert check_torch(*K.reads_a_whole_block(True), allow=["out-of-bounds", "layout"])


def test_a_caller_in_inference_mode():
    with torch.inference_mode():
        assert check_torch(torch.sin, [torch.randn(3)])


def test_a_path_that_is_cut_is_named():
    report = check_torch(lambda x, w: x * w.detach(), [K.randn(3), K.randn(3)])
    assert (report.wrong, report.cause) == ((1,), "detached")
    assert check_torch(lambda x: x.detach() * 2, [K.randn(3)]).cause == "detached"


def test_a_wrong_mask_is_still_caught_when_the_generator_is_replayed():
    redraws = K.saving(lambda x: F.dropout(x, 0.5), lambda dy, x: F.dropout(dy, 0.5))
    assert check_torch(redraws, [K.randn(16)]).verdict == "fail"


@pytest.mark.parametrize(("factor", "verdict"), [(1, "pass"), (1.01, "fail")])
def test_float32_is_judged_as_such_if_other_dtypes_get_a_cruder_path(factor, verdict):
    def cast(x):
        return x if x.dtype == torch.float32 else x.bfloat16()

    kernel = K.saving(
        lambda x: cast(x).tanh().to(x.dtype),
        lambda dy, x: (factor * cast(dy) * (1 - cast(x).tanh() ** 2)).to(x.dtype),
    )
    for seed in range(20):
        torch.manual_seed(seed)
        report = check_torch(kernel, [K.randn(3, 4)], seed)
        assert (report.verdict, report.forward_precision) == (verdict, "float32"), report


@pytest.mark.parametrize("n", [3, 9])
def test_cholesky_is_said_to_be_right_for_symmetric_changes(n):
    assert "right for symmetric changes" in str(check_torch(torch.linalg.cholesky, [spd(n)]))
    assert check_torch(lambda x: torch.linalg.cholesky((x + x.T) / 2), [spd(n)])
    assert "symmetric" not in str(check_torch(K.saving(torch.sin, lambda dy, x: dy), [spd(n)]))


def test_float8_is_refused_in_words():
    for check, x in (
        (check_torch, torch.ones(2).to(torch.float8_e4m3fn)),
        (check_jax, jnp.ones(2, jnp.float8_e5m2)),
    ):
        with pytest.raises(refimpl.InputError, match=r"^x has the dtype .*float8.*too coarse"):
            check(lambda x: x, [x])
    with pytest.raises(refimpl.InputError, match=r"output 0 has the dtype torch\.float8"):
        check_torch(lambda x: x.to(torch.float8_e5m2), [K.randn(2)])


@pytest.mark.parametrize("name", ["tied weights", "dropout", "complex", "running statistics"])
def test_right_code_passes_at_second_order_and_in_forward_mode(name):
    report = check_torch(*RIGHT[name](), order=2, forward_mode=True)
    assert report.verdict == "pass", report
    assert {each.of for each in report.gradients} == {
        "gradient of",
        "second derivative by",
        "jvp along",
    }


def test_what_a_function_cannot_do_is_not_passed():
    once = K.function(
        lambda ctx, x: 2 * x, torch.autograd.function.once_differentiable(lambda ctx, dy: 2 * dy)
    )
    for options, words in (({"order": 2}, "once_differentiable"), ({"forward_mode": True}, "jvp")):
        report = check_torch(once, [K.randn(3)], **options)
        assert report.verdict == "inconclusive"
        assert words in report.reason.partition("raised")[2]
    with pytest.raises(refimpl.InputError, match="order must be 1 or 2"):
        check_torch(once, [K.randn(3)], order=3)
