"""Text whose columns are set apart by spaces."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

# A quoted text, or a word with the unit that follows it.
_CELL = re.compile(r'"[^"]*"|\S+(?: [\[(][^\s\])]+[\])](?!\S))?')


class Alignment:
    """Where the columns stand, so that a blank among aligned values shifts nothing."""

    def __init__(self, lines: Sequence[str]) -> None:
        rows = [[cell.span() for cell in _CELL.finditer(line.expandtabs())] for line in lines]
        common = [count for count, times in Counter(map(len, rows)).most_common(2) if times > 1]
        self._count = max(common, default=len(rows[-1]) if rows else 0)
        columns = zip(*(row for row in rows if len(row) == self._count), strict=True)
        spans = [(min(s for s, _ in cells), max(e for _, e in cells)) for cells in columns]
        apart = all(left[1] < right[0] for left, right in pairwise(spans))
        self._spans = spans if apart else []

    def split(self, line: str) -> list[str]:
        if '"' not in line and "[" not in line and "(" not in line:
            cells = line.split()
            if len(cells) == self._count:
                return cells
        line = line.rstrip("\r\n").expandtabs()
        found = list(_CELL.finditer(line))
        cells = [cell[0].strip('"') for cell in found]
        phrases = re.split(r"\s{2,}", line.strip())
        if len(cells) > len(phrases) == self._count:
            return phrases
        if len(cells) == self._count or not self._spans:
            return cells
        # A line that ends before a column has no blank there: it is cut short.
        placed = ["" for start, _ in self._spans if start < len(line)]
        for cell, text in zip(found, cells, strict=True):
            column = self._nearest(*cell.span())
            placed += [""] * (column + 1 - len(placed))
            if placed[column] and text[-1:].isdigit() and placed[column][-1].isdigit():
                return cells
            placed[column] = f"{placed[column]} {text}".strip()
        return placed

    def _nearest(self, start: int, end: int) -> int:
        overlaps = [min(end, right) - max(start, left) for left, right in self._spans]
        return overlaps.index(max(overlaps))
