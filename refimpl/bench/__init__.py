"""`refimpl bench`: forward plus backward beside PyTorch. Its Python names are not public."""
