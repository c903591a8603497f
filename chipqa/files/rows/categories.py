"""Chips that have words which elsewhere mark rows, as a corner `Min` or an operator Max."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from chipqa.files.cells import fold, is_verdict, is_word
from chipqa.files.names import VERDICT_ROLES, chip_id_rank, role_of
from chipqa.files.rows.row_kinds import at, filled_width, has_number, marker_of
from chipqa.files.table import Row

_EVERYDAY = re.compile(
    "min(?:imum)?|max(?:imum)?|lo|low|lower|hi|high|up|upper|mean|average|avg|median|nominal"
    "|typ(?:ical)?|target"
)
_MANY_CHIPS = 10  # among so many, a chip's word would be met again


@dataclass(frozen=True)
class Categories:
    """A row with an id and a verdict, as far as its table has those, is a chip whatever it says."""

    keys: Sequence[int]  # the columns of the ids and verdicts
    columns: Sequence[int]  # in which all such rows have words
    doubtful: Sequence[Row]  # those that may yet be limits or statistics

    @classmethod
    def of(cls, head: Sequence[Row], lowest: int) -> Self:
        """No chip is above the position `lowest`."""
        headers = [row for row in head if not has_number(row.cells)]
        headers = [row for row in headers if any(map(_names_a_key, row.cells))] or headers
        header = max(headers, key=lambda row: filled_width(row.cells), default=Row(0, []))
        keys = [n for n, name in enumerate(header.cells) if _names_a_key(name)]
        below = (row for row in head[lowest:] if row.line > header.line and has_number(row.cells))
        cells = {cell for row in head[lowest:] for cell in row.cells if cell.isalpha()}
        has_any = any(_EVERYDAY.fullmatch(fold(cell)) for cell in cells)
        rows = [row for row in below if _has_keys(row.cells, keys)] if has_any else []
        columns, doubtful = [], []
        for n in range(len(rows[0].cells) if rows else 0):
            if all(_is_plain_word(at(row.cells, n)) for row in rows):
                odd = [row for row in rows if _EVERYDAY.fullmatch(fold(row.cells[n]))]
                columns.append(n)
                if not keys or (len(rows) >= _MANY_CHIPS and odd == rows[:2]):
                    doubtful += odd
        return cls(keys, columns, doubtful)

    def masked(self, cells: list[str]) -> list[str]:
        """A chip's row with such words replaced by one that marks nothing."""
        if not (self.columns and _has_keys(cells, self.keys)):
            return cells
        own = [n for n in self.columns if _EVERYDAY.fullmatch(fold(at(cells, n)))]
        return ["category" if n in own else cell for n, cell in enumerate(cells)]


def _names_a_key(name: str) -> bool:
    is_key = role_of(name) in VERDICT_ROLES or chip_id_rank(name) is not None
    return is_key and not marker_of(name)


def _has_keys(cells: Sequence[str], keys: Sequence[int]) -> bool:
    return all(re.search(r"\d", at(cells, n)) or is_verdict(at(cells, n)) for n in keys)


def _is_plain_word(cell: str) -> bool:
    return is_word(cell) and not re.search(r"\d", cell)
