"""`chipqa screen`."""


def screen() -> None:
    raise NotImplementedError
