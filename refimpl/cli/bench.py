"""refimpl bench"""


def bench() -> None:
    raise NotImplementedError
