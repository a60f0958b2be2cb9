"""What a visitor takes away: the case as a file, and Python that computes the page again."""

import inspect
import json
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from refimpl.core.usercode import is_users

from .arrays import Shown
from .comparing import results_in_file
from .inspection import Inspection

_MOST_LITERALS = 6_000  # A script with more numbers loads them from the case file.


def case_file(found: Inspection) -> bytes:
    """With the results that came with it, or else with those of the page."""
    case = found.case
    if not results_in_file(found):
        source = f"refimpl's web app, on {found.run.backend}"
        case = replace(
            case, outputs=found.run.outputs, grad_inputs=found.gradients, source=source,
            precision=None,
        )  # fmt: skip
    with tempfile.TemporaryDirectory() as folder:
        case.save(Path(folder, "case"))
        return Path(folder, "case").read_bytes()


def script(found: Inspection) -> str:
    """It holds numbers, checked options and the layer's own names, but no text of a visitor's."""
    layer, fault, backend = found.case.layer, found.settings.fault, found.settings.backend
    options = ", ".join(f"{name}={value!r}" for name, value in layer.options.items())
    imports = ["import numpy as np", "from numpy import inf, nan", "", "import refimpl"]
    if is_users(type(layer)):
        module = Path(inspect.getfile(type(layer))).stem
        imports += ["import runpy", "", f"mine = runpy.run_path({json.dumps(module + '.py')})"]
        lines = [
            f'layer = refimpl.LAYERS.setdefault("{layer.name}", mine["{layer.name}"])({options})'
        ]
    else:
        lines = [f"layer = refimpl.layers.{layer.name}({options})"]
    if fault:
        imports += ["from refimpl.faults import FAULTS"]
        lines += [f'layer = FAULTS["{fault.name}"].plant(layer)']

    given = {each.key: each for each in (*found.group("input"), *found.group("grad_output"))}
    if sum(each.array.size for each in given.values()) > _MOST_LITERALS:
        lines += [
            f'case = refimpl.Case.load("{layer.name}.safetensors")  # download this too',
            "inputs, grad_outputs = case.inputs, case.grad_outputs",
        ]
    else:
        for group, count in (
            ("input", len(found.case.inputs)),
            ("grad_output", len(layer.outputs)),
        ):
            arrays = (given.get(f"{group}.{i}") for i in range(count))
            lines += [f"{group}s = [", *map(_literal, arrays), "]"]

    lines += ["", f'run = layer.forward(*inputs, backend="{backend}")', "print(*run.outputs)"]
    if not found.no_gradient:
        lines += ["gradients = run.backward(*grad_outputs)", 'print(*gradients, sep="\\n")']
    if found.differentiable:
        lines += [f'print(refimpl.check_layer(layer, inputs, "{backend}", {found.settings.seed}))']
    if any(each.array.dtype.name == "bfloat16" for each in given.values()):
        imports.insert(0, "import ml_dtypes  # teaches NumPy bfloat16")
    return "\n".join(
        [f'"""{layer.name}, as refimpl\'s web app ran it."""', "", *imports, "", *lines, ""]
    )


def _literal(shown: Shown | None) -> str:
    if shown is None:
        return "    None,"
    array = shown.array
    dtype = "" if array.dtype == np.float64 else f', "{array.dtype.name}"'
    if not array.size:
        return f"    np.zeros({array.shape}{dtype}),  # {shown.name}"
    exact = np.array(array.tolist(), object)  # Python's own numbers, which print every digit needed
    text = np.array2string(exact, 88, separator=", ", prefix=" " * 13, threshold=exact.size)
    return f"    # {shown.name}\n    np.array({text}{dtype}),"
