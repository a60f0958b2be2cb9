"""The page of one layer. All of it comes from the layer's own description and code."""
