"""The network page: a whole net's graph, its numbers node by node, and its training."""
