"""Networks of layers: backpropagation through a graph, optimizers, checkpoints, ONNX and MPI."""

from . import blocks
from .blob import Blob, Copies
from .check import NetReport, check_net
from .checkpoint import Checkpoint
from .errors import GraphError, ModelFileError, UnsupportedError
from .graph import Node
from .initializers import initialize
from .net import Net
from .onnx import load_onnx
from .optimizers import SGD, Adam
from .parallel import DataParallel, mpi_job
from .run import NetRun

__all__ = [
    "SGD",
    "Adam",
    "Blob",
    "Checkpoint",
    "Copies",
    "DataParallel",
    "GraphError",
    "ModelFileError",
    "Net",
    "NetReport",
    "NetRun",
    "Node",
    "UnsupportedError",
    "blocks",
    "check_net",
    "initialize",
    "load_onnx",
    "mpi_job",
]
