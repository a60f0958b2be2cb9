"""What the page is told after each step or click. Numbers that JSON lacks become None."""

import math

import numpy as np
from pydantic import BaseModel

from refimpl.core.names import find_name
from refimpl.data import GARMENTS
from refimpl.training.tasks import CLASSIFY, CLASSIFY_ROWS

from .pictures import Picture, photograph_of, picture_of, saliency_of
from .session import Look, Session
from .survey import Numbers, Spread, Survey

_LIKELIEST = 5


class Sizes(BaseModel):
    """Root mean squares, as text since they may be NaN or inf. "" is no value."""

    name: str
    data: str
    diff: str
    weight_diff: str
    saturated: float | None
    dead: float | None


class Histogram(BaseModel):
    x: list[float]
    y: list[float]


class Side(BaseModel):
    picture: Picture | None
    histogram: Histogram | None


class Weight(BaseModel):
    name: str
    shape: str
    data: str
    diff: str


class Detail(BaseModel):
    name: str
    layer: str  # "" for an input
    data: Side
    diff: Side
    weights: list[Weight]


class Score(BaseModel):
    number: int
    name: str
    score: str


class Saliency(BaseModel):
    image: Picture | None
    gradient: Picture | None
    target: int
    scores: list[Score]  # the highest, and the target's


class View(BaseModel):
    step: int
    losses: list[float | None]
    diverged: bool
    measure: str
    samples: int
    rows: list[Sizes]
    first_bad: tuple[str, str] | None
    detail: Detail
    saliency: Saliency


def view_of(session: Session, look: Look, node: str) -> View:
    found = session.survey(look)
    return View(
        step=len(session.losses),
        losses=[float(f"{loss:.5g}") if math.isfinite(loss) else None for loss in session.losses],
        diverged=session.diverged,
        measure=found.measure,
        samples=found.samples,
        rows=[_sizes(name, numbers) for name, numbers in found.blobs.items()],
        first_bad=found.first_bad,
        detail=_detail(look, found, node),
        saliency=_saliency(session, look),
    )


def _text(spread: Spread | None) -> str:
    return "" if spread is None else f"{spread.size:.4g}"


def _sizes(name: str, numbers: Numbers) -> Sizes:
    weight = next(iter(numbers.weights.values()), (None, None))
    return Sizes(
        name=name, data=_text(numbers.data), diff=_text(numbers.diff), weight_diff=_text(weight[1]),
        saturated=numbers.saturated, dead=numbers.dead,
    )  # fmt: skip


def _detail(look: Look, found: Survey, name: str) -> Detail:
    run = look.run
    if not name:
        activations = (name for name, ran in run.layer_runs.items() if ran.plan.elementwise)
        name = next(activations, run.nodes[0].name)
    name = find_name(name, found.blobs, "node")
    blob, numbers, ran = run.blobs[name], found.blobs[name], run.layer_runs.get(name)
    batched = blob.shape[:1] == (1,) or len(blob.shape) > 2

    def side(array: np.ndarray | None, spread: Spread | None) -> Side:
        x, y = spread.histogram() if spread else (np.empty(0), np.empty(0))
        return Side(
            picture=None if array is None else picture_of(array, batched),
            histogram=Histogram(x=x.tolist(), y=y.tolist()) if spread else None,
        )

    weights = [
        Weight(name=w, shape="×".join(map(str, run.blobs[w].shape)), data=_text(a), diff=_text(b))
        for w, (a, b) in numbers.weights.items()
    ]
    return Detail(
        name=name, layer=ran.layer.name if ran else "", weights=weights,
        data=side(blob.data, numbers.data), diff=side(blob.diff, numbers.diff),
    )  # fmt: skip


def _saliency(session: Session, look: Look) -> Saliency:
    garments = session.trainer and session.trainer.model.task in (CLASSIFY, CLASSIFY_ROWS)
    named = garments and len(look.scores) == len(GARMENTS)
    shown = np.argsort(-look.scores, kind="stable")[:_LIKELIEST].tolist()
    if look.target not in shown:
        shown[-1] = look.target
    return Saliency(
        image=photograph_of(look.run.blobs[look.image].data) if look.image else None,
        gradient=None if look.saliency is None else saliency_of(look.saliency),
        target=look.target,
        scores=[
            Score(
                number=i, name=GARMENTS[i] if named else f"class {i}", score=f"{look.scores[i]:.3g}"
            )
            for i in shown
        ],
    )
