"""A column's cells as numbers. What is not plainly a number is an error, never a guess."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from chipqa.core.arrays import Floats
from chipqa.core.errors import InputError
from chipqa.files import cells
from chipqa.files.table import Column, Table
from chipqa.files.units import UNIT

# `1.2 V`, `<0.5` and `3.3*` are readings too: a column of them is a test to mend, not free text.
_READING = rf"[<>~*(]? ?{cells.PLAIN_NUMBER}(?: ?{UNIT}| ?[-*!)pnu]| ?\(.*\))?"
_BLOCK = 2**14  # numbers that stay in the processor's cache
_POWERS_OF_TEN = np.array([float(10**n) for n in range(23)])  # all that a double holds exactly


def numbers(table: Table, column: Column) -> Floats:
    """NaN where a cell is empty or says that it is missing."""
    if pa.types.is_floating(column.cells.type):
        return _to_numpy(column.cells)
    if "." in table.decimal_marks:
        with suppress(pa.ArrowInvalid):
            return _to_numpy(column.cells)
    text = _ungrouped(_folded(column.cells.cast(pa.string())))
    wrong = pc.index(_matches(text, cells.PLAIN_NUMBER), False).as_py()
    if wrong >= 0:
        raise InputError(
            f"{table.place(wrong, column)}: {column.cells[wrong].as_py()[:40]!r} is not a number; "
            "correct it, or empty the cell if the chip was not measured"
        )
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


def widened(single: NDArray[np.float32]) -> Floats:
    """Single precision as double, by its shortest decimal: a limit of 0.9 stays 0.9."""
    double = np.empty(len(single))
    for start in range(0, len(single), _BLOCK):
        double[start : start + _BLOCK] = _shortest(single[start : start + _BLOCK])
    return double


def _shortest(single: NDArray[np.float32]) -> Floats:
    with np.errstate(all="ignore"):
        exact = single.astype(np.float64)
        places = 5 - np.floor(np.log10(np.abs(exact)))  # for the six digits that always survive
        quick = (places >= 0) & (places < len(_POWERS_OF_TEN) - 3)
        scale = _POWERS_OF_TEN.take(places.astype(np.intp), mode="clip")
        shortest: Floats = np.rint(exact * scale) / scale
        longer = np.flatnonzero(quick & (shortest.astype(np.float32) != single))
        for more in (10, 100, 1_000):  # nine digits tell any two apart
            finer = scale.take(longer) * more
            shortest[longer] = rounded = np.rint(exact.take(longer) * finer) / finer
            longer = longer[rounded.astype(np.float32) != single.take(longer)]
    others = np.flatnonzero(~quick & np.isfinite(exact) & (exact != 0))
    if len(others):
        shortest[others] = pa.array(single[others]).cast(pa.string()).cast(pa.float64())
    return shortest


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
    return pc.if_else(pc.is_in(text, pa.array(cells.MISSING)), None, text)


def _ungrouped(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without the thousands separators that cannot be anything else."""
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
            raise InputError(
                f"{table.place(first, column)}: the {mark!r} in {text[first].as_py()!r} could mark "
                "decimals or thousands; save the file with one decimal mark and without "
                "thousands separators"
            )
