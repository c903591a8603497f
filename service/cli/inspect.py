"""`chipqa inspect`."""


def inspect() -> None:
    raise NotImplementedError
