"""The normalizations. Their statistics, as outputs, are left out."""

from refimpl import layers

from ..translation import Translation
from .table import translates


@translates("LRN")
def lrn(
    t: Translation, x: str, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> str:
    return t.add(layers.LocalResponseNorm(size, alpha, beta, bias, even_window="high"), x)


@translates("BatchNormalization", spatial=lambda spatial: spatial == 1)
def batch_norm(
    t: Translation, *inputs: str,
    epsilon: float = 1e-5, momentum: float = 0.9, training_mode: int = 0, spatial: int = 1,
) -> str:  # fmt: skip
    # Before opset 14, asking for the statistics was what meant training.
    training = bool(training_mode) if t.opset >= 14 else any(t.operator.outputs[1:])
    return t.add(layers.BatchNorm(epsilon, 1 - momentum, training), *inputs)


@translates("LayerNormalization", "RMSNormalization")
def row_norm(
    t: Translation, x: str, scale: str, bias: str | None = None, *,
    axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1,
) -> str:  # fmt: skip
    cls = layers.LayerNorm if t.operator.type == "LayerNormalization" else layers.RMSNorm
    affine = [blob for blob in (scale, bias) if blob]
    if all(t.shape(blob) == t.shape(x)[axis:] for blob in affine):
        return t.add(cls(epsilon, axis), x, *affine)
    y = t.add(layers.Mul(), t.add(cls(epsilon, axis), x), scale)  # ONNX lets them broadcast
    return t.add(layers.Add(), y, bias) if bias else y
