"""A column's cells as numbers. What is not plainly a number is an error, never a guess."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from math import log10

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from chipqa.core.arrays import Floats
from chipqa.core.errors import InputError
from chipqa.core.singles import shortest
from chipqa.files import cells
from chipqa.files.table import Column, Table, layout_error
from chipqa.files.units import UNIT, converted, is_unit, split_prefix

# `1.2 V`, `<0.5` and `3.3*` are readings too: a column of them is a test to mend, not free text.
_READING = rf"[<>~*(]? ?{cells.PLAIN_NUMBER}(?: ?{UNIT}| ?[-*!)pnu]| ?\(.*\))?"
_OVER_RANGE = 9.9e37  # as instruments write it
_FIRST_CELLS = 50
_BLOCK = 2**14  # numbers that stay in the processor's cache


def numbers(table: Table, column: Column) -> Floats:
    """NaN where a cell is empty or says that it is missing."""
    if pa.types.is_floating(column.cells.type):
        return _to_numpy(column.cells)
    if "." in table.decimal_marks:
        with suppress(pa.ArrowInvalid):
            return _to_numpy(column.cells)
    text = _ungrouped(_folded(_without_prefixes(table, column)))
    wrong = pc.index(_matches(text, cells.PLAIN_NUMBER), False).as_py()
    if wrong >= 0:
        raise layout_error(
            f"{table.place(wrong, column)}: {column.cells[wrong].as_py()[:40]!r} is not a number; "
            "correct it, empty the cell if the chip was not measured, or state it among a layout's "
            "`words`"
        )
    if mark := table.thousands_mark:
        grouped = _matches(text, cells.DOUBTFUL_NUMBER)
        text = pc.if_else(grouped, pc.replace_substring(text, mark, ""), text)
    _check_marks(table, column, text)
    return _to_numpy(pc.replace_substring(text, ",", "."))


def holds_numbers(column: Column) -> bool:
    """Whether this is a column of numbers, perhaps with words among them, and not one of text."""
    if pa.types.is_floating(column.cells.type):
        return True
    with suppress(pa.ArrowInvalid):
        column.cells.cast(pa.float64())
        return True
    counts = pc.value_counts(column.cells.cast(pa.string()))
    readings = _matches(_ungrouped(_folded(counts.field("values"))), _READING)
    of_numbers = counts.field("counts").filter(readings).to_numpy()
    of_words = counts.field("counts").filter(pc.invert(readings)).to_numpy()
    return bool(of_numbers.sum() >= of_words.sum() or len(of_numbers) > len(of_words))


def with_words(
    table: Table, column: Column, missing: Sequence[str], over_range: Sequence[str]
) -> Column:
    """Replaces the user's words for missing and over-range. `999.9` counts however it is spelt."""
    for words, value in ((missing, None), (over_range, _OVER_RANGE)):
        if words and not pa.types.is_floating(column.cells.type):
            found = pc.is_in(_folded(column.cells), pa.array(map(cells.fold, words)))
            column = replace(column, cells=pc.if_else(found, value and str(value), column.cells))
    for words, value in ((missing, np.nan), (over_range, _OVER_RANGE)):
        plain = [word for word in words if re.fullmatch(cells.PLAIN_NUMBER, word, re.IGNORECASE)]
        if plain and holds_numbers(column):
            values = numbers(table, column)
            found = np.isin(values, [float(word.replace(",", ".")) for word in plain])
            column = replace(column, cells=pa.chunked_array([np.where(found, value, values)]))
    return column


def logs_verdicts(column: Column) -> bool:
    """Whether most of its first cells say `PASS` or `FAIL`."""
    if pa.types.is_floating(column.cells.type):
        return False
    first = column.cells[:_FIRST_CELLS].drop_null().to_pylist()
    meanings = ["number" if cell[-1:].isdigit() else _meaning(cell) for cell in first]
    return 2 * (meanings.count("pass") + meanings.count("fail")) > len(meanings) - meanings.count(
        ""
    )


def as_pass_fail(column: Column) -> Column:
    """A test that logs `PASS` scores 1 for that, and 0 for anything else. Both limits are 1."""
    words = column.cells.combine_chunks().dictionary_encode()
    meanings = map(_meaning, words.dictionary.to_pylist())
    scores = pa.array([float(each == "pass") if each else None for each in meanings], pa.float64())
    spec = replace(column.spec, unit=None).with_bounds(1.0, 1.0)
    return replace(column, spec=spec, cells=pa.chunked_array([scores.take(words.indices)]))


def _meaning(cell: str) -> str:
    return cells.meaning(cells.label_value(cell))


def widened(single: NDArray[np.float32]) -> Floats:
    """Single precision as double, by its shortest decimal: a limit of 0.9 stays 0.9."""
    double = np.empty(len(single))
    for start in range(0, len(single), _BLOCK):
        double[start : start + _BLOCK] = _shortest(single[start : start + _BLOCK])
    return double


def _shortest(single: NDArray[np.float32]) -> Floats:
    double, is_done = shortest(single)
    others = np.flatnonzero(~is_done & np.isfinite(double) & (double != 0))
    if len(others):
        double[others] = pa.array(single[others]).cast(pa.string()).cast(pa.float64())
    return double


def _to_numpy(values: pa.ChunkedArray) -> Floats:
    chunks = values.cast(pa.float64()).chunks
    arrays = [chunk.to_numpy(zero_copy_only=False) for chunk in chunks]
    return arrays[0] if len(arrays) == 1 else np.concatenate([np.empty(0), *arrays])


def _matches(text: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    return pc.match_substring_regex(text, f"^(?:{pattern})$")


def _folded(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """`cells.fold` for a whole column, with null for a missing value."""
    text = pc.utf8_lower(pc.utf8_trim(pc.utf8_normalize(text, "NFKC"), cells.PADDING))
    text = pc.replace_substring(text, "\u2212", "-")
    if pc.any(over := _matches(text, f"[+-]?(?:{cells.OVER_RANGE_WORDS})")).as_py():
        is_low = pc.match_substring_regex(text, "^(?:-|under)")
        text = pc.if_else(over, pc.if_else(is_low, str(-_OVER_RANGE), str(_OVER_RANGE)), text)
    return pc.if_else(pc.is_in(text, pa.array(cells.MISSING)), None, text)


def _without_prefixes(table: Table, column: Column) -> pa.ChunkedArray:
    """The cells as text in the column's unit: `820.8m`, or `820.8mV` in volts, is `820.8e-3`."""
    text, unit = column.cells.cast(pa.string()), column.spec.unit
    mark = f"[{table.decimal_marks or '.'}]"
    found = pc.extract_regex(
        text, rf"^\s*(?P<number>[+-]?[0-9]*{mark}?[0-9]+) ?(?P<suffix>[\pL%°]+)\s*$"
    )
    suffixes = pc.struct_field(found, "suffix").combine_chunks().dictionary_encode()
    exponents = [_exponent(suffix, unit) for suffix in suffixes.dictionary.to_pylist()]
    parts = (
        pc.struct_field(found, "number"),
        pa.array(exponents, pa.string()).take(suffixes.indices),
    )
    return pc.coalesce(pc.binary_join_element_wise(*parts, ""), text)


def _exponent(suffix: str, unit: str | None) -> str | None:
    """A suffix's exponent, such as `e-3`; None if it has none, or is unsure, as `MOHM` is."""
    is_a_unit = unit and is_unit(suffix) and split_prefix(suffix)[1] and suffix != "MOHM"
    if is_a_unit or re.fullmatch(cells.PREFIX, suffix):
        with suppress(InputError):
            return f"e{round(log10(converted(1.0, suffix, unit, '')))}"
    return None


def _ungrouped(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """The cells, without the thousands separators that cannot be anything else."""
    for pattern, separator in (
        (cells.GROUPED_BY_COMMAS, ","),
        (cells.GROUPED_BY_POINTS, r"\."),
        (cells.GROUPED_BY_GAPS, "[ ']"),
    ):
        grouped = _matches(text, pattern)
        if pc.any(grouped).as_py():
            text = pc.if_else(grouped, pc.replace_substring_regex(text, separator, ""), text)
    return text


def _check_marks(table: Table, column: Column, text: pa.ChunkedArray) -> None:
    doubtful = _matches(text, cells.DOUBTFUL_NUMBER)
    clear = text.filter(pc.invert(doubtful))
    proven = [mark for mark in ".," if pc.any(pc.match_substring(clear, mark)).as_py()]
    for mark in ".,":
        if proven == [mark] or (not proven and mark in table.decimal_marks):
            continue
        first = pc.index(pc.and_(doubtful, pc.match_substring(text, mark)), True).as_py()
        if first >= 0:
            raise layout_error(
                f"{table.place(first, column)}: the {mark!r} in {text[first].as_py()!r} could mark "
                "decimals or thousands; save the file with one decimal mark and without "
                "thousands separators, or state a layout's `decimal`"
            )
