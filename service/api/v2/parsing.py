"""An inference request's JSON, whose long arrays of scores go straight into NumPy.

Making a Python object of each number would take four fifths of a wide request's time. So the long
arrays are cut out of the text, and the little that is left is parsed and checked as usual.
"""

import re
import sys
from contextlib import suppress
from secrets import token_hex
from typing import Any

import numpy as np

from chipqa.core.arrays import Floats
from service.api.deciding.documents import has_over, load, refuse_repeats, validate
from service.api.deciding.many import OverBudgetError
from service.api.errors import ApiError
from service.api.limits import MAX_TENSOR_VALUES, MAX_TENSORS
from service.api.schemas import FIELD_COLUMNS
from service.api.v2.schemas import INFERENCE_REQUEST
from service.api.v2.tensors import too_many_values

_HAS_SIMDJSON = sys.version_info < (3, 14)  # it has no later wheels
_COMMAS_A_TENSOR = 10  # besides those between its values
_MOST_BUDGETS = 8  # a text may be so many times its budget, if the rest is arrays of scores
_LONG_ARRAY = re.compile(rb'"data"\s*+:\s*+(?=\[[^"}]{512})')
_MARK = token_hex()  # stands in for an array: no request can hold it
_STAND_IN = b"9e9"  # for null and NaN, which simdjson does not read; it fits in either
_IS_SEPARATOR = np.isin(np.arange(256), list(b"[], \t\r\n"))


def parse_request(text: bytes, budget: int) -> Any:
    """`budget` is in bytes that are parsed the plain way."""
    if len(text) > _MOST_BUDGETS * budget:
        raise OverBudgetError
    if has_over(MAX_TENSOR_VALUES + _COMMAS_A_TENSOR * MAX_TENSORS, b",", text):
        raise too_many_values()
    if request := parse_with_arrays(text, budget):
        return request
    if len(text) > budget:
        raise OverBudgetError
    return parse_plainly(text)


def parse_plainly(text: bytes) -> Any:
    return _checked(load(text), text)


def parse_with_arrays(text: bytes, budget: int) -> Any:
    """The same with arrays for `data`, or None for whatever is odd: the plain way names a fault."""
    rest, arrays = _cut_out_arrays(text)
    if not (arrays and _HAS_SIMDJSON) or len(rest) > budget:
        return None
    with suppress(ApiError, KeyError, TypeError, ValueError, RuntimeError):  # the last: simdjson's
        request, scores, others = load(rest), dict[int, bytes](), dict[int, bytes]()
        for at, tensor in enumerate(request["inputs"]):
            if isinstance(mark := dict.get(tensor, "data"), str):
                is_float = tensor["datatype"] in ("FP64", "FP32", "FP16")
                is_scores = is_float and tensor["name"] not in FIELD_COLUMNS
                (scores if is_scores else others)[at] = arrays.pop(mark)
                tensor["data"] = None
        # An array that is left is no input's, and would go unchecked.
        if arrays or len(rest) + sum(map(len, others.values())) > budget:
            return None
        for at, array in others.items():
            request["inputs"][at]["data"] = load(array)
        request = _checked(request, rest)
        for at, array in scores.items():
            tensor = request["inputs"][at]
            tensor["data"] = _numbers(array, tensor["shape"])
        return request
    return None


def _checked(document: Any, text: bytes) -> Any:
    request = validate(INFERENCE_REQUEST, document, "body")
    parts = request, *request["inputs"], *(request.get("outputs") or ())
    refuse_repeats(text, sum(len(part) + len(part.get("parameters") or ()) for part in parts))
    return request


def _cut_out_arrays(text: bytes) -> tuple[bytes, dict[str, bytes]]:
    """The text with a mark in place of each long array that holds no string, and those by mark."""
    pieces, arrays, done = [], dict[str, bytes](), 0
    while len(arrays) < MAX_TENSORS and (found := _LONG_ARRAY.search(text, done)):
        start = found.end()
        end = len(text)
        for after in (b'"', b"}"):  # the next key, or else the tensor's end
            if (at := text.find(after, start, end)) > 0:
                end = at
        end = text.rfind(b"]", start, end) + 1
        if not end:
            break
        arrays[mark := f"{_MARK}{start}"] = text[start:end]
        pieces += [text[done:start], b'"%s"' % mark.encode()]
        done = end
    return b"".join([*pieces, text[done:]]), arrays


def _numbers(array: bytes, shape: list[int]) -> Floats:
    """The numbers of a flat JSON array, or of rows of this shape."""
    import simdjson

    text, missing = _with_stand_ins(array)
    # A parser that was kept would hold on to the memory of the largest request.
    parsed: Any = simdjson.Parser().parse(text)
    if array.find(b"[", 1) > 0:  # `as_buffer` would flatten rows of any length and depth
        is_two_deep = array.count(b"[") == 1 + len(parsed)
        if not is_two_deep or [len(parsed), *set(map(len, parsed))] != shape:
            raise ValueError
    numbers = np.frombuffer(parsed.as_buffer(of_type="d"))
    if missing:
        stands_in = numbers == float(_STAND_IN)
        if np.count_nonzero(stands_in) != missing:  # that very number was sent too
            raise ValueError
        numbers[stands_in] = np.nan
    return numbers


def _with_stand_ins(array: bytes) -> tuple[Any, int]:
    """The text with a number in place of each missing score, and how many those are."""
    text: Any = array
    count = 0
    for word in b"null", b"NaN":
        if word[1] in array:  # one letter is found many times sooner than a word
            text = np.frombuffer(text, np.uint8).copy()
            words = np.ndarray(len(text) - len(word), f"S{len(word)}", text, strides=1)
            starts = np.flatnonzero(text[1 : 1 + len(words)] == word[1])
            is_apart = _IS_SEPARATOR.take(text.take([starts - 1, starts + len(word)]))
            if not is_apart.all() or words[starts].tobytes() != word * len(starts):
                raise ValueError
            words[starts] = _STAND_IN.ljust(len(word))
            count += len(starts)
    return text, count
