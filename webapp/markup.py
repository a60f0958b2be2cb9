"""A layer's formulas, prose and source code, as HTML."""

import inspect
import re
import textwrap
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from latex2mathml.converter import convert
from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from refimpl.core.functions import Function, with_helpers


@dataclass(frozen=True)
class Listing:
    name: str
    where: str
    code: Markup


@cache
def formula(latex: str) -> Markup:
    try:
        return Markup(convert(latex, display="block"))
    except Exception:  # the converter's errors have no common base
        return Markup("<code>{}</code>").format(latex)


def prose(text: str) -> Markup:
    """A docstring's paragraph, with its `code` marked."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


@cache
def listings(function: Function) -> list[Listing]:
    """The source of a pass, and then of each helper that it reaches."""
    return [_listing(each) for each in with_helpers(function)]


def _listing(function: Function) -> Listing:
    try:
        lines, first = inspect.getsourcelines(function)
    except OSError:
        lines, first = ["# It was typed at a prompt, so its source is not at hand."], 1
    code = textwrap.dedent("".join(lines).replace("  # fmt: skip", ""))
    file = Path(function.__code__.co_filename)
    where = (
        f"{file.parent.name}/{file.name}"
        if function.__module__.startswith("refimpl.")
        else file.name
    )
    html = highlight(code, PythonLexer(), HtmlFormatter(nowrap=True))
    return Listing(function.__name__, f"{where}:{first}", Markup(html))
