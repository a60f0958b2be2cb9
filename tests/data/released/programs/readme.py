import numpy as np
import refimpl


def forward(x, weight):
    return np.tanh(x @ weight)


def backward(dy, x, weight):
    dz = dy * (1 - forward(x, weight) ** 2)
    return dz @ weight.T, x.T @ dz / len(x)


rng = np.random.default_rng(0)
report = refimpl.check_gradients(
    forward, backward, [rng.normal(size=(32, 4)), rng.normal(size=(4, 3))]
)
print(report)
assert (report.verdict, report.wrong, report.cause) == ("fail", (1,), "scale")

conv = refimpl.layers.Conv2d(stride=2, padding=1)  # options only: weights are inputs
images, labels = refimpl.data.fashion_mnist()
run = conv.forward(images[:2] / 255, rng.normal(size=(4, 1, 3, 3)), backend="loops")
dx, dweight = run.backward(np.ones_like(run.output))
assert run.output.shape == (2, 4, 14, 14)

print(refimpl.explain(refimpl.layers.Conv2d.example(), "grad_input.0", (0, 0, 1, 1)).text)
