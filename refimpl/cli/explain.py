"""refimpl explain"""


def explain() -> None:
    raise NotImplementedError
