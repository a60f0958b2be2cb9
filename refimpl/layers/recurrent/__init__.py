"""Layers that step through time."""
