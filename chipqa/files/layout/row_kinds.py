"""Telling chips, headers and rows of units or limits apart, by what the chips' rows hold."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from chipqa.files.cells import is_missing, is_number, is_verdict, is_word
from chipqa.files.formats import Row
from chipqa.files.layout.markers import filled_width, is_footer, tag_of
from chipqa.files.names import role_of
from chipqa.files.units import is_unit, split_quantity, split_unit, unbracketed

_SAMPLE_CHIPS = 40


def known_names(cells: Sequence[str]) -> int:
    """How many cells are names such as `chip_id`, and not values such as `SN7` or `fail`."""
    names = (split_unit(cell)[0] for cell in cells if not re.search(r"\d|:$", cell))
    return sum(role_of(name) is not None for name in names if not is_verdict(name))


def _likely_chips(rows: Sequence[Row]) -> list[list[str]]:
    """The rows with numbers that stand farthest from any preamble."""
    found: list[list[str]] = []
    widest = 0
    for _, cells in rows:
        if any(map(is_number, cells)):
            found.append(cells)
        elif filled_width(cells) > widest and known_names(cells):
            found.clear()  # a header, and wider than all that came before
        widest = max(widest, filled_width(cells))
    last = found[len(found) // 2 :][-4 * _SAMPLE_CHIPS :]
    for some in (last, found):
        if plain := [cells for cells in some if not (tag_of(cells[0]) or is_footer(cells))]:
            return plain[-_SAMPLE_CHIPS:]
    return last[-_SAMPLE_CHIPS:] or [rows[-1].cells]


def _is_fraction(cell: str) -> bool:
    return re.search(r"[.,]0*[1-9]|\d[eE]", cell) is not None and is_number(cell)


class RowKinds:
    """What a sample of the chips' rows has in common, and how other rows differ from it."""

    def __init__(self, head: Sequence[Row]) -> None:
        rows = _likely_chips(head)
        with_ids = [cells for cells in rows if re.search(r"\d", cells[0])]
        if 2 * len(with_ids) + (with_ids[-1:] == rows[-1:]) > len(rows):
            rows = with_ids
        # Weighted by their numbers, a few chips outvote a longer preamble.
        lengths: Counter[int] = Counter()
        for cells in rows:
            lengths[len(cells)] += sum(map(is_number, cells)) ** 2 + 1
        self.length = max(reversed(lengths), key=lengths.__getitem__)
        self.sample = rows = [cells for cells in rows if len(cells) == self.length]
        columns = list(zip(*rows, strict=True))
        self.width = max(map(filled_width, rows))
        self.used = [n for n, cells in enumerate(columns) if any(cells)]
        self.numeric = {
            n
            for n in self.used
            if sum(map(is_number, columns[n])) >= max(1, sum(map(is_word, columns[n])))
        }
        self.fractional = {n for n in self.numeric if any(map(_is_fraction, columns[n]))}
        self.first = self.used[0]
        ids = columns[self.first]
        # Whether the first column numbers the chips, or their sites, as `17` and `A17` do.
        self.numbered = self.first not in self.fractional and all(re.search(r"\d", c) for c in ids)
        self._always_filled = [n for n in self.used if all(columns[n])]
        self._texts = {n: set(columns[n]) for n in set(self.used) - self.numeric}
        self._verdicts = [n for n, texts in self._texts.items() if any(map(is_verdict, texts))]
        self._repeated = {a.cells[0] for a, b in pairwise(head) if a.cells[0] == b.cells[0]}

    def starts_at(self, rows: Sequence[Row], position: int) -> bool:
        """Whether this row is so surely a chip that no later row can be the header."""
        cells = rows[position].cells
        if self.describes(cells) or self._names_numbered_tests(cells):
            return False
        if self.is_remark(cells) or self.is_unidentified(cells):
            return False
        filled = [cell for cell in cells if cell]
        fractional = any(is_number(cell) and not cell.isdigit() for cell in filled)
        judged = any(map(is_verdict, filled[1:]))
        if fractional and len(filled) > 2 and (judged or all(map(is_number, filled))):
            return True
        return all(self.fits(row.cells) for row in rows[position : position + 2])

    def could_be_named_by(self, cells: Sequence[str]) -> bool:
        if self._names_numbered_tests(cells):
            return True
        names = [cell for cell in cells if is_word(cell)]
        if len(set(names)) < min(2, len(self.used)):
            return False
        if self.describes(cells) or self._has_chip_text(cells):
            return self._names_everything(cells)
        if len(names) < len(self.used) and any(re.search(r":(\s|$)", name) for name in names):
            return False
        if 2 * sum(map(is_word, self._scores(cells))) > len(self.numeric):
            return True
        return (known_names(cells) > 0 or not self.numeric) and not any(map(is_number, cells))

    def likelihood(self, cells: Sequence[str]) -> tuple[bool, bool, bool, bool, int]:
        """Greatest for the likeliest header."""
        covered = sum(bool(cells[n]) for n in self.used if n < len(cells))
        distinct = len(set(filter(None, cells)))
        return (
            filled_width(cells) >= self.width and covered >= len(self.used) - 1,
            not self.describes(cells)
            and not any(len(c) > 1 and is_unit(c) for c in cells)
            and not self._has_quantities(cells),
            known_names(cells) > 0,
            not self._has_chip_text(cells),
            min(covered, distinct),
        )

    def resembles(self, cells: Sequence[str]) -> bool:
        """Whether a row with no header above it may be a chip, if a damaged one."""
        if self.describes(cells):
            return False
        filled = [cell for cell in cells if cell]
        unmeasured = all(map(is_missing, filled))
        wide = len(filled) > 1 and filled_width(cells) >= self.width
        return is_number(cells[0]) or unmeasured or wide or self.fits(cells)

    def lines_up(self, cells: Sequence[str]) -> bool:
        """Whether a row above the header speaks of the columns, and not of the lot."""
        tag = tag_of(next(filter(None, cells)))
        units = tag == "unit" and not any(map(is_number, cells))
        wide = len(cells) >= self.width or (len(cells) > 2 and not cells[1])
        return wide and (units or tag in ("low", "high", "min", "max", "statistic"))

    def has_caption(self, cells: Sequence[str]) -> bool:
        """Whether a row has no verdict, and words such as `Delay 2` where the chips have ids."""
        first = "".join(cells[self.first : self.first + 1])
        if not (self.numbered and is_word(first)) or self._has_chip_text(cells):
            return False
        return bool(
            re.fullmatch(r"\D{3,}\d{0,2}|\D+" if self.first in self.numeric else r"\D+", first)
        )

    def is_remark(self, cells: Sequence[str]) -> bool:
        """Whether a row has a caption, and gaps or units that chips lack."""
        if not self.has_caption(cells):
            return False
        gaps = any(n >= len(cells) or not cells[n] for n in self._always_filled)
        return gaps or self._has_quantities(cells)

    def is_unidentified(self, cells: Sequence[str]) -> bool:
        """Whether a row lacks the id and the verdict that the chips have."""
        marks = [self.first] * self.numbered + [
            n for n in self._verdicts if n in self._always_filled
        ]
        return bool(marks) and all(is_missing(cells[n]) for n in marks if n < len(cells))

    def describes(self, cells: Sequence[str]) -> str | None:
        """What a row says of the tests, if it is one of units, limits or the like."""
        if self._has_chip_text(cells):
            return None
        first_word = next((cell for cell in cells if is_word(cell)), "")
        tag = None if first_word in self._repeated else tag_of(first_word)
        if tag and not (tag == "unit" and all(map(is_number, self._scores(cells)))):
            return tag
        if not cells[0] and self._has_quantities(cells) and not self.is_remark(cells):
            return "other"
        if any(is_number(cell) for cell in cells):
            return "number" if self._numbers_tests(cells) else None
        others = [cell for n, cell in enumerate(cells) if n not in self.numeric]
        if any(re.search(r"\d", cell) for cell in others):
            return None
        scores = self._scores(cells)
        stated = [cell for cell in scores if cell == "nA" or not is_missing(cell)]
        units = sum(is_unit(cell) or unbracketed(cell) != cell for cell in stated)
        if stated and 2 * units >= len(stated):
            return "unit"
        unidentified = not cells[0] and not any(others) and not known_names(cells)
        return "words" if unidentified and others and (stated or "-" in scores) else None

    def _numbers_tests(self, cells: Sequence[str]) -> bool:
        """As `,,1000,1010` does, under a header."""
        filled = [cell for cell in cells if cell]
        if not (self.numbered and self.fractional and self.is_unidentified(cells)):
            return False
        whole = len(filled) > 1 and all(re.fullmatch("[0-9]{1,10}", cell) for cell in filled)
        return whole and all(int(one) < int(other) for one, other in pairwise(filled))

    def _has_quantities(self, cells: Sequence[str]) -> bool:
        """Whether it has `1.00mA` and the like where the chips have plain numbers."""
        stated = [cell for cell in self._scores(cells) if cell]
        return 2 * sum(split_quantity(cell) is not None for cell in stated) >= max(1, len(stated))

    def _scores(self, cells: Sequence[str]) -> list[str]:
        return [cells[n] for n in self.numeric if n < len(cells)]

    def fits(self, cells: Sequence[str]) -> bool:
        scores = self._scores(cells)
        whole = len(cells) >= self.width and any(map(is_number, scores))
        if not whole or any(map(is_word, scores)) or known_names(cells[:1]):
            return False
        return all(is_verdict(cells[n]) or not is_word(cells[n]) for n in self._verdicts)

    def _has_chip_text(self, cells: Sequence[str]) -> bool:
        return any(is_verdict(cells[n]) for n in self._verdicts if n < len(cells))

    def _names_everything(self, cells: Sequence[str]) -> bool:
        """Columns may be called `unit`, `a` or `pass`, if no better header is about."""
        names = [cells[n] for n in self.used if n < len(cells)]
        return len(set(filter(is_word, names))) == len(self.used)

    def _names_numbered_tests(self, cells: Sequence[str]) -> bool:
        """As in `chip_id,1000,1010,result` or `No,Bin,1.1,1.2`."""
        unseen = [cell for n, cell in enumerate(cells) if cell not in self._texts.get(n, ())]
        numbers = [cell for cell in cells if is_number(cell)]
        return (
            filled_width(cells) >= self.width
            and len(set(numbers)) == len(numbers) > 0
            and (all(map(str.isdigit, numbers)) or known_names(self._scores(cells)) > 0)
            and not self.describes(cells)
            and (known_names(unseen) > 0 or any(map(is_verdict, self._scores(cells))))
        )
