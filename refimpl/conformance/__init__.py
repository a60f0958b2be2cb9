"""The conformance kit: is another backend right, forward and backward?"""

__all__ = ["conform"]


def conform(backend: object) -> object:
    raise NotImplementedError
