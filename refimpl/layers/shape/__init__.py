"""Layers that move, join, pad or average values along axes."""
