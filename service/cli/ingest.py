"""`chipqa ingest`."""


def ingest() -> None:
    raise NotImplementedError
