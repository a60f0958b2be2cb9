"""Running the loops on recording arrays: the arithmetic and the rounding bound of each cell.

Only `explain` is public. The rest serves the web app and the conformance kit.

    estimate_work(case)                 # steps, without running the loops
    trace = Trace(case, most_steps)     # both passes, once. LimitError comes before the work
    trace.slots["grad_input.0"]         # Slot: name, label ("dx"), role
    trace.passes                        # ("forward", "backward"), less those with no loops

    cell = trace.explain("grad_input.0", (0, 1))    # an Explanation
    cell.value, cell.text, cell.reads, cell.lines
    cell.steps[0].terms[0].formula                  # Step and Term: the text, in pieces
    trace.affects("input.0", (0, 1))                # [(name, index)], through saved arrays too

    for number in range(trace.count_writes("forward")):     # stepping through the loops
        write = trace.write("forward", number)      # an Explanation of that one statement
        trace.line_of("forward", number)            # the statement, among write.lines
        trace.written("forward", number + 1)        # the arrays so far, masked where unwritten

Indices are in the arrays' real shapes. A Trace never changes, so threads may share one.

calls.py catches what the loops are given. For explanations, rewriting.py and recorder.py run them
on nodes.py's numbers, and formulas.py writes the result out. For tolerances, bounds.py runs them
on rounded.py's numbers.
"""

from .explanation import Explanation, Place, Step, Term
from .trace import Trace, estimate_work, explain

__all__ = ["Explanation", "Place", "Step", "Term", "Trace", "estimate_work", "explain"]
