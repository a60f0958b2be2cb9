import numpy as np
import refimpl

linear = refimpl.LibProcess("libexample.so", config="Linear")
x, weight = np.array([[1.0, 2.0]]), np.array([[3.0, 4.0]])
run = linear.forward(x, weight)
dx, dweight = run.backward([[1.0]])
assert run.output == 11 and (dx == weight).all()
assert refimpl.check_layer(linear, [x, weight]).verdict == "pass"

from refimpl.external import LibraryBackend

with LibraryBackend("libexample.so", timeout=10) as backend:
    outputs, gradients = backend(refimpl.layers.ReLU(), (x - 1.5,), (x,))
assert outputs[0].tolist() == [[0, 0.5]]
