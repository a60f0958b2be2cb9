"""Calling a backend, and comparing its results with the truth."""
