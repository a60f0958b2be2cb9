"""PyTorch's own operators through check_torch: python -m tests.benchmarks.opinfo [NAME...]

The samples come from the OpInfo database of the installed package. It exits with 1 if a verdict
other than a pass is not one of those that docs/gradient-checker.md explains.
"""

import sys
import warnings
from collections import Counter

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as tree

import refimpl

MOST_ELEMENTS = 130
KNOWN = {
    "fail": {
        "as_strided_scatter": "PyTorch's: it ignores the upstream gradient's storage offset",
        "normal": "PyTorch's: it gives zeros for the mean and the deviation",
        "normal.number_mean": "PyTorch's: it gives zeros for the deviation",
        **{
            f"nn.functional.max_unpool{n}d": "PyTorch's: it pays values that another overwrote"
            for n in (1, 2, 3)
        },
    },
    "inconclusive": {
        **dict.fromkeys(
            ["div.trunc_rounding", "div.floor_rounding", "round.decimals_3", "nextafter"],
            "a staircase, whose zeros cannot be told from a gradient that is lost in rounding",
        ),
        **dict.fromkeys(
            ["nn.functional.cosine_embedding_loss", "nn.functional.hinge_embedding_loss"],
            "the sample asks for the gradient of its labels, at which forward jumps",
        ),
        "__rpow__": "a third of the sample's outputs are NaN",
        "nn.functional.multi_head_attention_forward": "the sample saturates its softmax",
    },
    "raised": {"chalf": "complex32 is refused in words"},
}


def sample_of(op, dtype):
    """The largest of its first few samples that is small enough."""

    def size(sample):
        leaves = tree.tree_leaves([sample.input, sample.args, sample.kwargs])
        return sum(each.numel() for each in leaves if getattr(each, "requires_grad", False))

    torch.manual_seed(0)
    samples = zip(range(12), op.sample_inputs("cpu", dtype, requires_grad=True), strict=False)
    return max((s for _, s in samples if 0 < size(s) <= MOST_ELEMENTS), key=size, default=None)


def verdict_on(op, sample):
    """With the wrappers that PyTorch's own gradient tests use, such as for a symmetric input."""

    def function(first, arguments, keywords):
        return sample.output_process_fn_grad(
            op.gradcheck_wrapper(op.get_op(), first, *arguments, **keywords)
        )

    try:
        report = refimpl.check_torch(
            function, [sample.input, sample.args, sample.kwargs], seconds=60
        )
    except Exception as error:
        return "raised", f"{type(error).__name__}: {error}".splitlines()[0]
    return report.verdict, str(report)


def main(names):
    tally, judged, unexplained = Counter(), set(), 0
    for op in op_db:
        if not op.supports_autograd or (names and op.full_name not in names):
            continue
        for dtype in (torch.float64, torch.complex128):
            if dtype in op.supported_backward_dtypes("cpu") and (sample := sample_of(op, dtype)):
                verdict, text = verdict_on(op, sample)
                tally[str(dtype), verdict] += 1
                judged.add(op.full_name)
                if verdict != "pass":
                    why = KNOWN[verdict].get(op.full_name)
                    unexplained += not why
                    print(f"{op.full_name}, {dtype}: {verdict}. {why or text}", flush=True)
    print(f"{len(judged)} operators:", *(f"{n} {d} {v};" for (d, v), n in sorted(tally.items())))
    return unexplained


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sys.exit(1 if main(sys.argv[1:]) else 0)
