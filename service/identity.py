"""One spelling for the ids of lots, wafers and chips, which people's tools rewrite."""

import re

_WHOLE_NUMBER = re.compile(r"([0-9]+)(?:[.,]0+)?")


def canonical_id(text: str) -> str:
    """The id without stray spaces, and with `007` and `7.0` as `7`.

    It is never read as a number: a long id keeps every digit, and `1E5` is not `100000`.
    """
    text = " ".join(text.split())
    number = _WHOLE_NUMBER.fullmatch(text)
    return (number[1].lstrip("0") or "0") if number else text
