"""Timing the backends beside PyTorch."""
