"""Undoing what PyTorch's exporters do that is harmless going forward, and wrong going backward."""

import re
from dataclasses import replace

from refimpl.core import Array

from .model import Model

_LITERAL = re.compile(r"val_\d+|(scalar_tensor|convert_element_type)_default(_\d+)?")


def undo_pytorch(model: Model, weights: dict[str, Array]) -> tuple[Model, dict[str, Array]]:
    """The old exporter stores weights that happen to be equal once, as a fresh net's BatchNorms
    are, and gets the others by Identity. The new one stores plain numbers as if they were weights.
    """
    weights, kept = dict(weights), []
    for operator in model.operators:
        source = weights.get(operator.inputs[0]) if operator.inputs else None
        named_as_a_weight = operator.name not in model.outputs and "/" not in operator.name
        if operator.type == "Identity" and source is not None and named_as_a_weight:
            weights[operator.name] = source
        else:
            kept.append(operator)
    literals = [name for name, a in weights.items() if a.size == 1 and _LITERAL.fullmatch(name)]
    constants = model.constants | {name: weights.pop(name) for name in literals}
    return replace(model, operators=kept, constants=constants), weights
