import numpy as np
import refimpl
from refimpl.net import DataParallel, mpi_job

with mpi_job() as comm:  # an error in this block, on any rank, ends the whole job
    images, labels = refimpl.data.fashion_mnist()
    net = refimpl.Net({"w": np.zeros((10, 784))})
    net.add("scores", refimpl.layers.Linear(), "data", "w")
    net.add("loss", refimpl.layers.SoftmaxCrossEntropy(), "scores", "label", loss_weight=1.0)
    team = DataParallel(refimpl.SGD(net, lr=0.1), comm)  # all start from rank 0's parameters
    for first in range(0, 5000, 50):
        mine = slice(first + comm.rank, first + 50, comm.size)
        loss = team.step({"data": images[mine].reshape(-1, 784) / 255, "label": labels[mine]})
    assert loss < 1
