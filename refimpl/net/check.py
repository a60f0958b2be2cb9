"""The gradient checker, node by node, on a net's real activations."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from refimpl.core.arrays import is_float
from refimpl.gradcheck import Report, check_layer
from refimpl.gradcheck.report import Verdict

from .net import Net
from .run import NetRun


@dataclass(frozen=True, eq=False)
class NetReport:
    """A `Report` for each node that has a gradient, in the order in which they ran."""

    nodes: dict[str, Report]

    @property
    def verdict(self) -> Verdict:
        verdicts = {report.verdict for report in self.nodes.values()}
        return "fail" if "fail" in verdicts else "pass" if verdicts == {"pass"} else "inconclusive"

    @property
    def wrong(self) -> tuple[str, ...]:
        """The names of the nodes whose backward pass is wrong."""
        return tuple(name for name, report in self.nodes.items() if report.verdict == "fail")

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def __str__(self) -> str:
        lines = []
        for name, report in self.nodes.items():
            lines.append(f"{report.verdict.upper():4}  node {name}")
            if not report:
                lines += [f"      {line}" for line in str(report).splitlines()]
        passed = sum(map(bool, self.nodes.values()))
        blame = f" At fault: {', '.join(self.wrong)}." * bool(self.wrong)
        return "\n".join([*lines, f"{passed} of {len(self.nodes)} nodes passed.{blame}"])

    __repr__ = __str__

    def to_dict(self) -> dict[str, Any]:
        nodes = {name: report.to_dict() for name, report in self.nodes.items()}
        return {"verdict": self.verdict, "wrong": list(self.wrong), "nodes": nodes}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)


def check_net(
    net: Net, inputs: Mapping[str, object], backend: str | None = None, seed: int = 0, *,
    training: bool = True, max_elements: int | None = None, seconds: float | None = None,
) -> NetReport:  # fmt: skip
    """Run the net, and check each node by itself on the inputs that it really got.

    A wrong gradient spoils all those before it, so a check from end to end could not say where
    it began. `max_elements` and `seconds` are those of `check_layer`, for each node.
    """
    run = net.forward(inputs, backend, training=training)
    reports = {
        node.name: check_node(run, node.name, seed, max_elements, seconds) for node in run.nodes
    }
    return NetReport({name: report for name, report in reports.items() if report is not None})


def check_node(
    run: NetRun, name: str, seed: int, max_elements: int | None, seconds: float | None
) -> Report | None:
    """The report on one node, or None if it has no backward pass."""
    ran = run.layer_runs[name]
    if ran.backward_backend is None or not is_float(ran.output.dtype):
        return None
    return check_layer(
        ran.layer, ran.inputs, ran.requested_backend, seed,
        max_elements=max_elements, seconds=seconds,
    )  # fmt: skip
