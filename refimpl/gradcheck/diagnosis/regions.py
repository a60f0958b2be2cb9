"""Errors that keep to one part of the input."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from refimpl.core import Array

from .symptoms import Diagnosis, Symptoms


def localized(s: Symptoms) -> Diagnosis | None:
    """Wrong only on the edges of an image, in a few elements, or in one slice."""
    count = int(s.wrong.sum())
    active = int((s.claims.any(axis=0) | s.wrong).sum())  # a zero is too easy to get right
    few = 0 < count <= max(min(3, active // 4), active // 20)
    for edges, region in _borders(s.shape):
        # A stray element or two on an edge is no fault of the border.
        broad = count > 2 and (not few or count > s.wrong[region].size / 3 or _sampled_border(s))
        if broad and not s.wrong[~region].any() and s.region_is_clean(~region):
            return Diagnosis("border", f"It is wrong only in the {edges}.")
    if few and s.region_is_clean(~s.wrong):
        elements = "one element" if count == 1 else f"{count} elements"
        return Diagnosis("sparse", f"It is wrong only in {elements}. Check the ends of the loops.")
    for axis, length in enumerate(s.shape):
        hit = np.unique(np.nonzero(s.wrong)[axis])
        elsewhere = ~np.isin(np.indices(s.shape, sparse=True)[axis], hit)
        if 0 < len(hit) <= min(length / 2, 3) and s.region_is_clean(elsewhere | (s.wrong & False)):
            at = ", ".join(map(str, hit))
            return Diagnosis("", f"It is wrong only at index {at} of axis {axis}.")
    values = s.survey.point.values[s.part].reshape(s.shape)
    for side, region in (("negative", values < 0), ("positive", values > 0)):
        if count > 3 and not s.wrong[~region].any() and s.region_is_clean(~region):
            return Diagnosis("", f"It is wrong only where the input is {side}.")
    return None


def _sampled_border(s: Symptoms) -> bool:
    """In a sampled input, whether there are more wrong elements than were found."""
    return s.k in s.survey.trials and not s.survey.clean(s.k, ~s.wrong.ravel())


def _borders(shape: tuple[int, ...]) -> Iterator[tuple[str, Array]]:
    """Sets of edges of the last two axes, from the smallest on."""
    if len(shape) < 2:
        return
    *_, rows, columns = np.indices(shape, sparse=True)
    for width in (1, 2, 3):
        edges: dict[str, Array] = {}
        for name, index, length in (("row", rows, shape[-2]), ("column", columns, shape[-1])):
            if length > 2 * width:
                lines = name if width == 1 else f"{width} {name}s"
                edges |= {f"first {lines}": index < width, f"last {lines}": index >= length - width}
        for count in range(1, len(edges) + 1):
            for chosen in combinations(edges, count):
                region = np.zeros(shape, bool)
                for name in chosen:
                    region |= edges[name]
                outer = (
                    "outermost rows and columns"
                    if width == 1
                    else f"outer {width} rows and columns"
                )
                yield outer if count == 4 else " and the ".join(chosen), region
