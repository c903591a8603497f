"""Reading a JSON body."""

import json
import re
from codecs import BOM_UTF8
from collections import Counter
from typing import Any

import numpy as np
import orjson
from pydantic import TypeAdapter, ValidationError

from service.api.errors import from_validation, invalid

_LONG_BODY = 8_192  # bytes, from which NumPy counts faster than Python does
_PIECE = 2**18  # bytes at a time, so that counting takes little memory
_ANY: TypeAdapter[Any] = TypeAdapter(Any)


def load(body: bytes) -> Any:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:  # it takes no NaN, Infinity or byte-order mark
        return parse(_ANY, body)


def parse(schema: TypeAdapter[Any], body: bytes) -> Any:
    try:
        return schema.validator.validate_json(body.removeprefix(BOM_UTF8))
    except ValidationError as error:
        raise from_validation(error, "body") from None


def validate(schema: TypeAdapter[Any], value: Any, *place: str | int) -> Any:
    try:
        return schema.validator.validate_python(value)
    except ValidationError as error:
        raise from_validation(error, *place) from None


def has_over(most: int, marks: bytes, body: bytes) -> bool:
    """Whether JSON has more of these marks outside its strings: known long before it is parsed."""
    if len(body) <= most or sum(_count(body, mark) for mark in marks) <= most:
        return False
    up_to_a_mark = rb'(?:[^"%(marks)s]++|"(?:[^"\\]++|\\.)*+")*+[%(marks)s]'
    pattern = up_to_a_mark % {b"marks": re.escape(marks)}
    return bool(re.match(rb"(?:%s){%d}+" % (pattern, most + 1), body))


def refuse_repeats(body: bytes, keys_read: int | None = None) -> None:
    """Parsers keep the last of two scores with one name, though the first may be what failed.

    Each key has its colon, so a body with no more colons than `keys_read` repeats none.
    """
    if _count(body, ord(":")) != keys_read:
        try:
            json.loads(body, object_pairs_hook=_check_keys, parse_int=len, parse_float=len)
        except RecursionError:  # in a value that its repeat hid from validation
            raise invalid("it is nested too deeply", "body") from None


def _count(body: bytes, mark: int) -> int:
    if len(body) < _LONG_BODY:
        return body.count(mark)
    pieces = np.array_split(np.frombuffer(body, np.uint8), 1 + len(body) // _PIECE)
    return sum(int(np.count_nonzero(piece == mark)) for piece in pieces)


def _check_keys(pairs: list[tuple[str, Any]]) -> None:
    if len(dict(pairs)) < len(pairs):
        repeated = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise invalid("it is given twice", "body", repeated.encode(errors="replace").decode())
