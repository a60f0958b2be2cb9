"""The conformance kit: is another backend right, forward and backward? (docs/conformance.md)

cases.py draws the cases, examiner.py calls the backend, judging.py compares its results with
truth.py, and failures.py shrinks and diagnoses what is wrong.
"""

from .files import verify, write_cases
from .report import Failure, Report
from .running import conform
from .testing import assert_conforms, pytest_cases

__all__ = [
    "Failure",
    "Report",
    "assert_conforms",
    "conform",
    "pytest_cases",
    "verify",
    "write_cases",
]
