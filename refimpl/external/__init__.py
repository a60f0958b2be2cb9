"""Layers whose computation lives in a shared library."""

__all__ = ["LibProcess"]


class LibProcess:
    def __init__(self, path: str, config: str = "") -> None:
        raise NotImplementedError
