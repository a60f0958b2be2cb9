"""Pooling over ragged sequences."""
