"""What a check finds, as data, and the causes that it can name. Reports only put these in words.

Each cause is a hypothesis about a `Mismatch`, and must fit every element that was measured.
The checker and the kit each try those that suit them, from the most specific on.
"""

from .findings import Diagnosis, Finding, Note, Symptom, Topic, Verdict, overall
from .mismatch import Mismatch

__all__ = ["Diagnosis", "Finding", "Mismatch", "Note", "Symptom", "Topic", "Verdict", "overall"]
