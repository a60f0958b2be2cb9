"""Errors that keep to one part of the input."""

import math
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from refimpl.core import Array

from ..survey import MOST_LOCATED
from .symptoms import Diagnosis, Symptoms

_BEYOND_CHANCE = 200  # the wrong elements must be one of at most this share of their placings


def localized(s: Symptoms) -> Diagnosis | None:
    """Wrong only on the edges of an image, in a few elements, or in one slice."""
    count = int(s.wrong.sum())
    active = int((s.claims.any(axis=0) | s.wrong).sum())  # a zero is too easy to get right
    few = 0 < count <= max(min(3, active // 4), active // 20)
    if s.k in s.survey.trials:  # the search finds only so many, and the random sample must be clean
        few = few and count <= MOST_LOCATED + 1 and count <= len(s.measured) / 3
    by_value = _by_value(s)
    if count > 2 and not by_value and (edges := _border(s, few)):
        return Diagnosis("border", f"It is wrong only in the {edges}.")
    if few and s.region_is_clean(~s.wrong):
        elements = "one element" if count == 1 else f"{count} elements"
        advice = (
            f", where the input is {by_value}." if by_value else ". Check the ends of the loops."
        )
        return Diagnosis("sparse", f"It is wrong only in {elements}{advice}")
    if by_value:
        return Diagnosis("", f"It is wrong only where the input is {by_value}.")
    for axis, length in enumerate(s.shape):
        hit = np.unique(np.nonzero(s.wrong)[axis])
        region = np.broadcast_to(np.isin(np.indices(s.shape, sparse=True)[axis], hit), s.shape)
        if 0 < len(hit) <= min(length / 2, 3) and _confined_to(s, region):
            at = ", ".join(map(str, hit))
            return Diagnosis("", f"It is wrong only at index {at} of axis {axis}.")
    if few and count == MOST_LOCATED and s.k in s.survey.trials:
        return Diagnosis("sparse", f"A search found {count}, but no random sample was wrong.")
    return None


def _confined_to(s: Symptoms, region: Array) -> bool:
    """Whether all errors lie in the region, and not by chance."""
    if s.wrong[~region].any():
        return False
    count = min(int(s.wrong.sum()), 200)
    by_chance = math.comb(int(region.sum()), count) * _BEYOND_CHANCE > math.comb(region.size, count)
    return not by_chance and s.region_is_clean(~region)


def _by_value(s: Symptoms) -> str:
    """The values that set the wrong elements apart: a branch of forward is wrong in backward."""
    x = s.survey.point.values[s.part].reshape(s.shape)
    right = s.known[0] & ~s.wrong
    if s.wrong.sum() < 2 or not right.any():
        return ""
    for words, region in (("negative", x < 0), ("positive", x > 0)):
        if s.wrong[region & s.known[0]].all() and not s.wrong[~region].any():
            return words
    if math.comb(int(s.known[0].sum()), min(int(s.wrong.sum()), 200)) < _BEYOND_CHANCE:
        return ""
    size = np.abs(x)
    for words, measure, sign in (
        ("at least {:.3g} in size", size, 1), ("at most {:.3g} in size", size, -1),
        ("at least {:.3g}", x, 1), ("at most {:.3g}", x, -1),
    ):  # fmt: skip
        bound = (sign * measure)[s.wrong].min()
        if (sign * measure)[right].max() < bound and s.region_is_clean(sign * measure < bound):
            return words.format(sign * bound)
    return ""


def _border(s: Symptoms, few: bool) -> str:
    """The edges that hold all the errors. A stray element or two on one do not count."""
    more_than_found = s.k in s.survey.trials and not s.survey.clean(s.k, ~s.wrong.ravel())
    layouts = {"": len(s.shape) - 2} | (
        {", taking axes 1 and 2 as the image": 1} if len(s.shape) == 4 else {}
    )
    for remark, axis in layouts.items():
        for edges, region in _edges(s.shape, axis) if axis >= 0 else ():
            broad = not few or more_than_found or s.wrong.sum() > region.sum() / 3
            if broad and _confined_to(s, region):
                return edges + remark
    return ""


def _edges(shape: tuple[int, ...], axis: int) -> Iterator[tuple[str, Array]]:
    """Sets of edges of the image whose rows lie along `axis`, from the smallest on."""
    indices = np.indices(shape, sparse=True)
    for width in (1, 2, 3):
        edges: dict[str, Array] = {}
        for name, a in (("row", axis), ("column", axis + 1)):
            if shape[a] > 2 * width:
                lines = name if width == 1 else f"{width} {name}s"
                edges[f"first {lines}"] = indices[a] < width
                edges[f"last {lines}"] = indices[a] >= shape[a] - width
        outer = "outermost" if width == 1 else f"outer {width}"
        for count in range(1, len(edges) + 1):
            for chosen in combinations(edges, count):
                region = np.zeros(shape, bool)
                for name in chosen:
                    region |= edges[name]
                yield (
                    f"{outer} rows and columns" if count == 4 else " and the ".join(chosen),
                    region,
                )
