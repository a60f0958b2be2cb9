"""Nothing is timed until it has given the right answer."""

import math

import numpy as np

from refimpl.core import Array
from refimpl.core.arrays.device import to_host
from refimpl.net import Net

from .task import Arrays, Task


def tolerance(task: Task, dtype: str) -> float:
    """In a net, rounding may tip a ReLU or a max, and reroute that part of a gradient."""
    if dtype == "float64":
        return 1e-9
    return 2e-2 if isinstance(task.timed, Net) else 1e-4


def error(actual: Arrays, expected: Arrays) -> float:
    """The largest difference in any array, as a share of that array's largest value."""
    return max(map(_error, actual, expected)) if len(actual) == len(expected) else math.inf


def _error(actual: Array | None, expected: Array | None) -> float:
    if actual is None or expected is None:
        return 0 if actual is expected else math.inf
    if actual.shape != expected.shape:
        return math.inf
    difference = float(np.abs(to_host(actual) - expected).max(initial=0))
    share = difference / (float(np.abs(expected).max(initial=0)) or 1)
    return math.inf if math.isnan(share) else share


def own_reference(task: Task) -> Arrays | None:
    """With no PyTorch to ask: our float64 results, if each gradient passes finite differences.

    The step is along one random direction for each input, or one for all the inputs of a net.
    """
    task, rng = task.in_float64(), np.random.default_rng(0)
    results = task.call("numpy")()
    gradients = results[len(task.upstream) :]
    places = [i for i, gradient in enumerate(gradients) if gradient is not None]
    for moved in [places] if isinstance(task.timed, Net) else [[i] for i in places]:
        steps = {i: 1e-9 * rng.standard_normal(np.shape(gradients[i])) for i in moved}
        changes = [gradients[i] * step for i, step in steps.items()]
        claimed = sum(change.sum() for change in changes)
        typical = math.sqrt(sum(np.square(change).sum() for change in changes))
        if not abs(_change(task, steps) - claimed) <= 1e-2 * typical:
            return None
    return results


def _change(task: Task, steps: dict[int, Array]) -> float:
    """The central difference of the outputs, weighted by their upstream gradients."""

    def outputs(sign: int) -> Arrays:
        inputs = [a + sign * steps[i] if i in steps else a for i, a in enumerate(task.inputs)]
        return task.forward(inputs, "numpy").outputs

    sides = zip(outputs(1), outputs(-1), task.upstream, strict=True)
    return sum(float(np.sum(np.subtract(high, low) * dy)) for high, low, dy in sides) / 2
