"""refimpl explain"""

import json
import linecache
import re
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import Annotated

import typer

from refimpl import tracing
from refimpl.core import Case, InputError
from refimpl.tracing.calls import catch_calls
from refimpl.tracing.trace import MOST_SHOWN

from .check import cases_of, split_options

_CELL = re.compile(r"\s*([^\s\[(,]+)[\s\[(,]*((?:-?\d{1,18}(?:[\s,]+|\]\[|(?=[\])])|$))*)[\])\s]*")


def explain(
    target: Annotated[
        str,
        typer.Argument(metavar="LAYER", help="A layer's name, my_file.py:MyLayer, or a case file."),
    ],
    cell: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[ARRAY INDEX]",
            help="As in grad_input.0 0,1,2,3 or 'dx[0, 1, 2, 3]'. Leave it out to list the arrays.",
        ),
    ] = None,
    options: Annotated[
        list[str] | None,
        typer.Option("--option", "-o", metavar="NAME=VALUE", help="Set an option, as in stride=2."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="For the example's numbers.")] = 0,
    everything: Annotated[bool, typer.Option("--all", help="Show every term and step.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print it as JSON.")] = False,
) -> None:
    """Show the arithmetic that made one cell of an output, a saved array or a gradient."""
    case, *others = cases_of(target, None, split_options(options or []), seed)
    if others:
        names = ", ".join(each.layer.name for each in (case, *others))
        raise InputError(f"{target} defines {names}. Name one, as in {target}:{case.layer.name}.")
    if not cell:
        _list_arrays(case, as_json)
        return
    found = tracing.explain(case, *_read_cell(cell), most=None if everything else MOST_SHOWN)
    if as_json:
        # JSON has no infinity or NaN, so those become text.
        plain = json.loads(json.dumps({"text": found.text} | asdict(found)), parse_constant=str)
        print(json.dumps(plain, indent=2))
        return
    print(f"{found.name} of {case.layer!r}\n\n{found.text}")
    for file, lines in groupby(found.lines, key=lambda line: line[0]):
        print(f"\n{Path(*Path(file).parts[-2:])}")
        for _, number in lines:
            print(f"{number:5}  {linecache.getline(file, number).strip()}")


def _read_cell(words: list[str]) -> tuple[str, tuple[int, ...]]:
    typed = " ".join(words)
    match = _CELL.fullmatch(typed)
    if not match:
        raise InputError(
            f"a cell is an array and whole numbers, as in output.0 0,2, but came as {typed!r}."
        )
    return match[1], tuple(map(int, re.findall(r"-?\d+", match[2])))


def _list_arrays(case: Case, as_json: bool) -> None:
    shapes = {slot: a.shape for slot, a in catch_calls(case).like.items() if slot.is_result}
    if as_json:
        print(json.dumps([{"name": s.name, "label": s.label, "shape": shapes[s]} for s in shapes]))
        return
    print(f"Name one of these arrays of {case.layer!r}, and an index in it:")
    for slot, shape in shapes.items():
        print(f"  {slot.name:<22}{slot.label:<18}{shape}")
