"""Normalization: across nearby channels, over a batch, and within a sample."""
