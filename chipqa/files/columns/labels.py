"""Which of a label's values means good.

A wrong guess ships exactly the bad chips, so whatever is not plain is refused.
"""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from chipqa.core.arrays import Flags
from chipqa.core.errors import InputError, parameter
from chipqa.core.text import listed, percent, printable
from chipqa.core.verdicts import Verdicts, good_values
from chipqa.files.cells import label_value, meaning
from chipqa.files.names import Role, role_of, speaks_of_both, speaks_of_failure, speaks_of_success
from chipqa.files.table import Column, Table

_MOST_VALUES = 1_000  # more than any list of bins
_FEWEST_GOOD = 1 / 3  # data sets mark their rare class with 1, and on a line that is the failures
_PLAIN_PAIRS = (("pass", "fail"), ("true", "false"))


@dataclass(frozen=True, eq=False)
class Label:
    """A column, seen as a label."""

    table: Table
    column: Column

    @cached_property
    def values(self) -> list[str]:
        """Its distinct values, in order of appearance."""
        return [value for value in dict.fromkeys(self._spellings) if value]

    @cached_property
    def meanings(self) -> set[str]:
        if {"t", "f"} == set(self.values):
            return {"true", "false"}
        return set(map(meaning, self.values))

    @property
    def has_too_many_values(self) -> bool:
        return len(self._encoded.dictionary) > _MOST_VALUES

    @property
    def has_gaps(self) -> bool:
        return "" in self._spellings

    @property
    def is_bin(self) -> bool:
        return self.column.role == "bin" or role_of(self.column.name) is Role.bin

    def has(self, accept: str) -> bool:
        return bool(self.meaning_good(accept))

    def meaning_good(self, accept: str) -> list[str]:
        """The label's values that `accept` lists."""
        good = set(map(meaning, self._listed(accept)))
        return [value for value in self.values if meaning(value) in good]

    def _listed(self, accept: str) -> list[str]:
        """A comma may also be part of one value, as in `1,0` among cells written so."""
        is_one = label_value(accept) in self.values and any("," in cell for cell in self._cells)
        return list(dict.fromkeys(map(label_value, [accept] if is_one else good_values(accept))))

    def plain_accept(self) -> str:
        """The value that means good, where there can be no doubt."""
        name = f"{self.column.name} {self.column.spec.unit or ''}"
        values = listed(map(repr, self.values), 6)
        mend = f"say which value means good with {parameter('accept', 'VALUE')}"
        if self.is_bin and not self.meanings <= {"pass", "fail"}:
            raise InputError(f"{self._name} holds bins ({values}); {mend}")
        worded = self.meanings <= {"pass", "fail"}
        if not worded and re.search(r"[01] ?[=:]|[=:] ?[01]", name):
            raise InputError(f"{self._name} has a code of its own for {values}; {mend}")
        if speaks_of_failure(name) and not (worded and speaks_of_both(name)):
            raise InputError(
                f"{self._name} speaks of failures, so its values ({values}) could be read "
                f"either way; {mend}"
            )
        for good, bad in _PLAIN_PAIRS:
            if self.meanings <= {good, bad}:
                return next((value for value in self.values if meaning(value) == good), good)
        for pair in _PLAIN_PAIRS:
            if self.meanings > set(pair):
                odd = next(value for value in self.values if meaning(value) not in pair)
                chip = int(self._where([odd]).argmax())
                raise InputError(
                    f"{self.table.place(chip, self.column)}: {odd!r} is neither good nor bad "
                    f"among {values}; correct it, or {mend}, which makes all the others bad"
                )
        dash = (
            f" (write a negative one as {parameter('accept', '-1')})" if "-1" in self.values else ""
        )
        raise InputError(f"{self._name} holds {values}; {mend}{dash}")

    def read(self, accept: str | None) -> Verdicts:
        accept = self.plain_accept() if accept is None else accept
        good, named = self._where(self.meaning_good(accept)), ", ".join(self._listed(accept))
        return Verdicts(good, ~(good | self._where([""])), self.column.name, printable(named))

    @property
    def position(self) -> int | None:
        """The label's position among the columns of a table that has no header."""
        return None if self.table.headed else self.table.columns.index(self.column)

    @property
    def _name(self) -> str:
        return f"the label {self.column.name!r} of {self.table.origin}"

    @cached_property
    def _encoded(self) -> pa.DictionaryArray:
        return self.column.cells.combine_chunks().dictionary_encode("encode")

    @cached_property
    def _spellings(self) -> list[str]:
        return list(map(label_value, self._cells))

    @cached_property
    def _cells(self) -> list[str]:
        """The distinct ones."""
        cells = self._encoded.dictionary
        if self.has_too_many_values:
            raise InputError(
                f"{self._name} has {len(cells):,} different values; name the column that says "
                f"which chips were good with {parameter('label', 'COLUMN')}"
            )
        return [cell or "" for cell in cells.cast(pa.string()).to_pylist()]

    def _where(self, values: Collection[str]) -> Flags:
        chosen = np.array([spelling in values for spelling in self._spellings], np.bool_)
        if not chosen.any():
            return np.zeros(len(self.table), np.bool_)
        return np.asarray(chosen.take(self._encoded.indices))


def no_good_chip(labels: Verdicts, values: Sequence[str]) -> str:
    return (
        f"no chip is good: the label {labels.column!r} holds "
        f"{listed(map(repr, values)) or 'nothing'}, and {labels.accept!r} means good; "
        f"check {parameter('label')} and {parameter('accept')}"
    )


def check_ones(
    found: Sequence[Label], labels: Verdicts, out_of_spec: Callable[[], Flags] | None = None
) -> None:
    """Refuse to assume that 1 means good where the chips suggest that it marks the failures."""
    for each in found:
        if each.meanings <= {"true", "false"} and not speaks_of_success(each.column.name):
            break
    else:
        return
    ones, zeros = np.count_nonzero(labels.good), np.count_nonzero(labels.bad)
    one = each.plain_accept()
    if ones < _FEWEST_GOOD * (ones + zeros):
        doubt = f"only {percent(ones / (ones + zeros))} of the chips have {one!r}"
    elif out_of_spec and ones and _favours_good(out_of_spec(), labels):
        doubt = f"the chips beyond their limits have {one!r}"
    else:
        return
    raise InputError(
        f"in the label {each.column.name!r} of {each.table.origin}, {doubt}, so that may mark the "
        f"failures; say which value means good with {parameter('accept', 'VALUE')}"
    )


def _favours_good(flags: Flags, labels: Verdicts) -> bool:
    """Whether these are commoner among the good chips than among the bad, or than not."""
    return bool(flags[labels.good].mean() > (flags[labels.bad].mean() if labels.bad.any() else 0.5))
