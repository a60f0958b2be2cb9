"""What a run found, as data, and its formats."""

from .formats import as_json, as_junit, as_text
from .page import as_html
from .results import Results


class Report(Results):
    """The result of `conform` or `verify`. Print it, or write it as JSON, JUnit or HTML."""

    __str__ = __repr__ = as_text
    to_json, to_junit, to_html = as_json, as_junit, as_html
