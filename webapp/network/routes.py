"""The network page's routes. All take the page's own query."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel

from refimpl import LAYERS, Case, data
from refimpl.core import InputError
from refimpl.core.names import find_name
from refimpl.faults import FAULTS
from refimpl.net.check import check_node
from refimpl.net.initializers import SCHEMES
from refimpl.training import MODELS
from refimpl.training.sketch import ACTIVATIONS
from refimpl.training.subjects import Subject

from ..errors import REFUSALS
from ..layer.settings import open_case
from ..rendering import render
from ..uploads import BODY, read_body, read_image
from ..visitors import CurrentVisitor, Visitor
from . import budget
from .answers import View, view_of
from .drawing import ROW, draw
from .query import UPLOADED, CurrentState, State
from .session import Look, Session
from .uploads import read_subject

T = TypeVar("T")

router = APIRouter(tags=["network"])
api: dict[str, Any] = {"responses": REFUSALS}

_CHECK_SECONDS = 8
_CHECK_ELEMENTS = 200  # a larger input is sampled
_CORNER = 12_000  # elements, to which a larger node's inputs are cut


class Stored(BaseModel):
    id: str


class Verdict(BaseModel):
    verdict: str  # "" for a node with no gradient
    report: str


@router.get("/network", include_in_schema=False)
async def page(request: Request, state: CurrentState, visitor: CurrentVisitor) -> Response:
    upload = _upload(state, visitor)

    def work() -> Response:
        session = Session(state, upload)
        net, subject = session.net, session.subject
        shapes = {name: a.shape for name, a in subject.inputs().items()} | session.shapes
        present = tuple({type(node.layer) for node in net.nodes.values()})
        faults = [
            name
            for name, fault in FAULTS.items()
            if fault.direction == "backward" and any(issubclass(c, fault.layer) for c in present)
        ]
        choices = {"init": SCHEMES, "activation": ACTIVATIONS, "optimizer": ("sgd", "adam")}
        return render(
            request, "network.html", state=state, subject=subject, drawing=draw(net, shapes),
            row=ROW, models=MODELS, choices=choices, faults=faults, most_steps=budget.MOST_STEPS,
            pictures=data.GARMENTS + data.PHOTOGRAPHS, model_bytes=budget.MODEL_BYTES,
            weights=sum(array.size for array in net.params.values()),
        )  # fmt: skip

    lanes = request.app.state.lanes
    response: Response = await (lanes.large if upload else lanes.pages).run(request, work)
    return response


@router.post("/api/network/view", **api)
async def view(request: Request, state: CurrentState, visitor: CurrentVisitor) -> View:
    """Train for a moment toward `step`, and describe the net as it then is."""
    return await _looking(
        request, state, visitor, lambda session, look: view_of(session, look, state.node), True
    )


@router.get("/api/network/check", **api)
async def check(request: Request, state: CurrentState, visitor: CurrentVisitor) -> Verdict:
    """Finite differences for `node`, on its real inputs."""
    run = await _looking(request, state, visitor, lambda _, look: look.run)
    name = find_name(state.node, run.layer_runs, "node")
    report = await request.app.state.lanes.checks.run(
        request, lambda: check_node(run, name, 0, _CHECK_ELEMENTS, _CHECK_SECONDS, _CORNER)
    )
    if report is None:
        return Verdict(verdict="", report="It has no gradient.")
    return Verdict(verdict=report.verdict, report=str(report))


@router.get("/network/open", include_in_schema=False)
async def open_node(request: Request, state: CurrentState, visitor: CurrentVisitor) -> Response:
    """To the layer page of `node`, with its real inputs and upstream gradients."""

    def work(session: Session, look: Look) -> str:
        name = find_name(state.node, look.run.layer_runs, "node")
        ran, outputs = look.run.layer_runs[name], session.net.nodes[name].outputs
        # A block's sum and a planted fault are subclasses. The page starts from the plain layer.
        cls = next(each for each in type(ran.layer).__mro__ if each in LAYERS.values())
        upstream = tuple(look.run.blobs[blob].diff for blob in outputs)
        case = Case(cls(**ran.layer.options), ran.inputs, upstream, source=f"node {name}")
        fault = f"&fault={state.fault.name}" if state.fault and session.planted == name else ""
        return open_case(visitor, case) + fault

    return RedirectResponse(await _looking(request, state, visitor, work), 303)


@router.get("/network/checkpoint", include_in_schema=False)
async def checkpoint(request: Request, state: CurrentState, visitor: CurrentVisitor) -> Response:
    def work(session: Session, _: Look) -> bytes:
        if session.trainer is None or session.planted:
            raise InputError("only a built-in model with no planted bug can be downloaded.")
        return session.trainer.checkpoint().to_bytes()

    content = await _looking(request, state, visitor, work)
    disposition = f'attachment; filename="{state.model}-{state.step}.safetensors"'
    return Response(content, 200, {"Content-Disposition": disposition}, "application/octet-stream")


@router.post("/api/network/models", openapi_extra=BODY, **api)
async def upload_model(request: Request, visitor: CurrentVisitor) -> Stored:
    """An ONNX file or a checkpoint. The id is a value for `model`."""
    raw = await read_body(request, budget.MODEL_BYTES)
    subject = await request.app.state.lanes.large.run(request, lambda: read_subject(raw))
    return Stored(id=UPLOADED + visitor.put(subject, len(raw)))


@router.post("/api/network/pictures", openapi_extra=BODY, **api)
async def upload_picture(request: Request, visitor: CurrentVisitor) -> Stored:
    """An image, which is cropped to a square. The id is a value for `picture`."""
    raw = await read_body(request)
    planes = await request.app.state.lanes.large.run(request, lambda: read_image(raw, (224, 224)))
    return Stored(id=UPLOADED + visitor.put(planes, planes.nbytes))


def _upload(state: State, visitor: Visitor) -> Subject | None:
    return None if state.recipe else visitor.get(state.model.removeprefix(UPLOADED), Subject)


async def _looking(
    request: Request, state: State, visitor: Visitor, work: Callable[[Session, Look], T],
    train: bool = False,
) -> T:  # fmt: skip
    """Run `work` on this visitor's own session, and its run of the chosen picture."""
    upload, own = _upload(state, visitor), state.picture.startswith(UPLOADED)
    picture = visitor.get(state.picture[1:], np.ndarray) if own else state.picture or None
    sessions, key = request.app.state.sessions, (visitor.token, *state.net_key)

    def job() -> T:
        session = sessions.get(key) or sessions.add(key, Session(state, upload))
        with session.lock:
            if train:
                session.train_toward(state.step)
            elif len(session.losses) != state.step:
                raise HTTPException(
                    404, f"the net is no longer at step {state.step}. Reload the network page."
                )
            return work(session, session.look(state.picture, picture, state.target))

    answer: T = await request.app.state.lanes.large.run(request, job)
    return answer
