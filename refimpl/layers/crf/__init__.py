"""A conditional random field, unrolled as a layer."""
