"""Errors that keep to one part of a result."""

import math
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from refimpl.core import Array

from .findings import Diagnosis
from .mismatch import Mismatch

_BEYOND_CHANCE = 200  # the wrong elements must be one of at most this share of their placings


def last_tile(m: Mismatch) -> Diagnosis | None:
    for axis, places in enumerate(np.nonzero(m.wrong) if m.shape else ()):
        first = int(places.min())
        if first >= 16 and first % 16 == 0:
            where = f"index {first} of axis {axis}"
            return Diagnosis("tile", f"It is wrong only from {where} on. Check the last tile.")
    return None


def border(m: Mismatch, lines: int = 12) -> Diagnosis | None:
    """Wrong only on an image's edges, in at most this many lines. A stray or two do not count."""
    if m.wrong.sum() <= 2:
        return None
    more_than_found = m.most_found and not m.right_in(~m.wrong)
    broad = more_than_found or not _few(m)
    images = {len(m.shape) - 2: ""} if len(m.shape) > 1 else {}
    images |= {1: ", taking axes 1 and 2 as the image"} if len(m.shape) == 4 else {}
    for axis, remark in images.items():
        for edges, region in _edges(m.shape, axis, lines):
            if (broad or m.wrong.sum() > region.sum() / 3) and _confined_to(m, region):
                return Diagnosis("border", f"It is wrong only in the {edges}{remark}.")
    return None


def localized(m: Mismatch) -> Diagnosis | None:
    """Wrong only on a border, in a few elements, for some values, or in one slice."""
    count, few, by_value = int(m.wrong.sum()), _few(m), _by_value(m)
    if not by_value and (found := border(m)):
        return found
    if few and _is_clean(m, ~m.wrong):
        elements = "one element" if count == 1 else f"{count} elements"
        advice = f", where the input is {by_value}" if by_value else ". Check the ends of the loops"
        return Diagnosis("sparse", f"It is wrong only in {elements}{advice}.")
    if by_value:
        return Diagnosis("", f"It is wrong only where the input is {by_value}.")
    for axis, length in enumerate(m.shape):
        hit = np.unique(np.nonzero(m.wrong)[axis])
        region = np.broadcast_to(np.isin(np.indices(m.shape, sparse=True)[axis], hit), m.shape)
        if 0 < len(hit) <= min(length / 2, 3) and _confined_to(m, region):
            at = ", ".join(map(str, hit))
            return Diagnosis("", f"It is wrong only at index {at} of axis {axis}.")
    if few and count == m.most_found:
        return Diagnosis("sparse", f"A search found {count}, but no random sample was wrong.")
    return None


def _few(m: Mismatch) -> bool:
    count = int(m.wrong.sum())
    active = int((m.got.any(axis=0) | m.wrong).sum())  # a zero is too easy to get right
    # A search finds only so many, and the random sample must be clean.
    found_all = not m.most_found or count <= min(m.most_found + 1, len(m.measured) / 3)
    return found_all and 0 < count <= max(min(3, active // 4), active // 20)


def _is_clean(m: Mismatch, region: Array) -> bool:
    """Right, and not merely for lack of any value or of narrow error bars there."""
    excess = np.abs(m.got - m.truth)[:, m.wrong]
    evidence = m.known & region & (np.abs(m.truth) > m.bars)
    if not (excess.size and evidence.any()):
        return False
    rows = zip(m.bars + m.slack, evidence, strict=True)
    allowed = min(np.median(row[where]) for row, where in rows if where.any())
    return bool(np.median(np.fmax.reduce(excess)) > 3 * allowed) and m.right_in(region)


def _confined_to(m: Mismatch, region: Array) -> bool:
    """Whether all errors lie in the region, and not by chance."""
    if m.wrong[~region].any():
        return False
    count = min(int(m.wrong.sum()), 200)
    by_chance = math.comb(int(region.sum()), count) * _BEYOND_CHANCE > math.comb(region.size, count)
    return not by_chance and _is_clean(m, ~region)


def _by_value(m: Mismatch) -> str:
    """The values that set the wrong elements apart: a branch of forward is wrong in backward."""
    x, right = m.x, m.known[0] & ~m.wrong
    if m.wrong.sum() < 2 or not right.any():
        return ""
    for words, region in (("negative", x < 0), ("positive", x > 0)):
        if m.wrong[region & m.known[0]].all() and not m.wrong[~region].any():
            return words
    if math.comb(int(m.known[0].sum()), min(int(m.wrong.sum()), 200)) < _BEYOND_CHANCE:
        return ""
    for measure, unit in ((np.abs(x), " in size"), (x, "")):
        for sign, words in ((1, "at least"), (-1, "at most")):
            bound = (sign * measure)[m.wrong].min()
            if (sign * measure)[right].max() < bound and _is_clean(m, sign * measure < bound):
                return f"{words} {sign * bound:.3g}{unit}"
    return ""


def _edges(shape: tuple[int, ...], axis: int, most: int) -> Iterator[tuple[str, Array]]:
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
        for count in range(1, min(len(edges), most // width) + 1):
            for chosen in combinations(edges, count):
                region = np.zeros(shape, bool)
                for name in chosen:
                    region |= edges[name]
                words = f"{outer} rows and columns" if count == 4 else " and the ".join(chosen)
                yield words, region
