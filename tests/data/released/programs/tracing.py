import numpy as np
import refimpl

x = np.array([[[[1.0, 5.0], [5.0, 2.0]]]])
case = refimpl.Case(refimpl.layers.MaxPool2d(2), (x,), (np.full((1, 1, 1, 1), -3.0),))

cell = refimpl.explain(case, "output.0", (0, 0, 0, 0))
assert cell.value == 5 and len(cell.reads) == 4
assert "x[0, 0, 1, 0] <= x[0, 0, 0, 1]" in cell.text  # why the first 5 won

cell = refimpl.explain(case, "grad_input.0", (0, 0, 0, 1))
assert cell.reads == [("grad_output.0", (0, 0, 0, 0)), ("saved.max_index", (0, 0, 0, 0))]
