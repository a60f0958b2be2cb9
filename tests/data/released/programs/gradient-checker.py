import numpy as np
import refimpl

report = refimpl.check_gradients(np.sin, lambda dy, x: -dy * np.cos(x), [np.arange(4.0)])
assert (report.verdict, report.wrong, report.cause) == ("fail", (0,), "sign")
assert not report  # true only for a pass
report.figure()  # what a notebook shows
