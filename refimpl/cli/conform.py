"""refimpl conform"""


def conform() -> None:
    raise NotImplementedError


def cases() -> None:
    raise NotImplementedError


def verify() -> None:
    raise NotImplementedError
