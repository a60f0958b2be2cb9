"""The built-in layers. A line here is all that it takes to publish one."""

from refimpl.core import LAYERS as _LAYERS

# isort: off
from .convolution.layer import Conv2d as Conv2d, ConvTranspose2d as ConvTranspose2d
from .pooling.layer import MaxPool2d as MaxPool2d, AvgPool2d as AvgPool2d
from .pooling.layer import GlobalAvgPool2d as GlobalAvgPool2d
from .activation.layer import Tanh as Tanh, Sigmoid as Sigmoid, ReLU as ReLU, GELU as GELU
from .activation.layer import Softmax as Softmax, Dropout as Dropout
from .arithmetic.layer import Linear as Linear, MatMul as MatMul, Add as Add, Mul as Mul
from .normalization.layer import LocalResponseNorm as LocalResponseNorm, BatchNorm as BatchNorm
from .normalization.layer import LayerNorm as LayerNorm, RMSNorm as RMSNorm
from .loss.layer import SoftmaxCrossEntropy as SoftmaxCrossEntropy
from .loss.layer import EuclideanLoss as EuclideanLoss, HeatmapLoss as HeatmapLoss
from .shape.layer import Concat as Concat, Reshape as Reshape, Flatten as Flatten
from .shape.layer import Transpose as Transpose, Pad as Pad, Mean as Mean
from .embedding.layer import Embedding as Embedding
from .sequence.layer import SequenceMax as SequenceMax
from .recurrent.layer import LSTM as LSTM
from .attention.layer import Attention as Attention
from .crf.layer import MultiStageCRF as MultiStageCRF
# isort: on

_LAYERS.update({name: cls for name, cls in list(vars().items()) if isinstance(cls, type)})
