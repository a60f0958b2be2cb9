"""Pooling over the rows and columns of images."""
