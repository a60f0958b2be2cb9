"""A visitor's own model. Nothing in it is run, and it may name no other file."""

import tempfile
from pathlib import Path

from refimpl import Checkpoint
from refimpl.core import InputError
from refimpl.net.checkpoint import read_checkpoint
from refimpl.net.onnx.imported import ImportedNet
from refimpl.net.onnx.reading import read_model
from refimpl.training.subjects import Subject

from .. import limits
from ..uploads import is_case
from . import budget


def read_subject(raw: bytes) -> Subject:
    if raw.startswith((b"PK", b"\x80")):
        raise InputError(
            "it is a zip or a pickle, as PyTorch's .pt files are, and reading one would run its "
            "code. Export the model to ONNX."
        )
    if is_case(raw):  # or any other safetensors file
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "model").write_bytes(raw)
            checkpoint = read_checkpoint(Path(folder, "model"))
    else:
        model, weights = read_model(raw)
        budget.refuse_past(len(model.operators), budget.MOST_OPERATORS, "operators")
        checkpoint = Checkpoint(ImportedNet(model, weights))
    budget.refuse_past(len(checkpoint.net.nodes), budget.MOST_NODES, "nodes")
    for node in checkpoint.net.nodes.values():  # even to plan a huge window is too much work
        for name, value in node.layer.options.items():
            limits.check_option(type(node.layer), name, value)
    subject = Subject.of(checkpoint)
    budget.check_inputs(subject.like)
    budget.check_net(subject.net, subject.inputs())
    return subject
