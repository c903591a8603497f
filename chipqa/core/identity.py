"""What says which chip a record is of. `same_chip` has the rule that reads it."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Annotated, Any, Literal, Self

import numpy as np

from chipqa.core.arrays import Flags, Floats, Indices, Rows
from chipqa.core.section import AS_LIST, stored
from chipqa.core.specs import Bounds
from chipqa.core.text import printable

NONE = -1  # in place of a code, or of a record's position
NO_COORDINATE = -32_768  # STDF's
Place = Annotated[tuple[int, int], AS_LIST]

_WHOLE_NUMBER = re.compile(r"([0-9]+)(?:[.,]0+)?")
_NO_ID = {"", "-", "--", "---", "?", "na", "n/a", "#n/a", "nan", "null", "none", "unknown"}
# Among ids that are each between line feeds, one that `canonical_id` might change.
_RESPELT = re.compile(r"\n(?:0[^\n]|[\n?#-]|(?i:n(?:/?a|an|ull|one)|unknown)\n)")


def canonical_id(text: str) -> str | None:
    """The id without stray spaces, with `007` and `7.0` as `7`, and None for `N/A` and the like.

    It is never read as a number: a long id keeps every digit, and `1E5` is not `100000`.
    """
    text = " ".join(text.split())
    if number := _WHOLE_NUMBER.fullmatch(text):
        return number[1].lstrip("0") or "0"
    return None if text.lower() in _NO_ID else text


def is_canonical(ids: Sequence[str]) -> bool:
    """Surely so. One search of them all is ten times quicker than a call for each."""
    if getattr(ids, "are_canonical", False):  # their reader has seen to it
        return True
    text = "".join(ids)
    is_plain = text.isprintable() and not any(mark in text for mark in " .,")
    return is_plain and not _RESPELT.search("\n".join(["", *ids, ""]))


@stored
@dataclass(frozen=True)
class Geometry:
    """How a wafer's coordinates lie, seen from above as its map is drawn. None is unknown."""

    x_grows: Literal["left", "right"] | None = None
    y_grows: Literal["up", "down"] | None = None
    flat: Literal["up", "down", "left", "right"] | None = None
    die_width: float | None = None  # in millimetres
    die_height: float | None = None
    reference: Place | None = None  # the x and y of a map's reference die, by a layout
    centre: Place | None = None  # by the datalog
    fnloc_zero: Literal["top", "bottom"] | None = None  # where SINF's angle of the flat starts

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> Self:
        """A geometry from plain data, in which a place is a list."""
        fields: Any = {k: tuple(v) if isinstance(v, list) else v for k, v in stored.items()}
        return cls(**fields)


AXES = "x_grows", "y_grows", "flat"  # without which a map may be mirrored or turned


@dataclass(frozen=True, eq=False)
class Datalog:
    """One file's pass over some chips."""

    name: str
    step: str | None = None  # such as sort at 125 °C; another step's records are no retests
    sublot: str = ""
    program: str | None = None  # the test program, and its revision
    revision: str | None = None
    geometry: Geometry = field(default_factory=Geometry)  # its own, under any layout's
    started: int = 0  # in seconds since 1970, or 0 if it does not say
    earlier_runs: int = 0  # above 0 in a file that the tester marks as a retest
    has_own_numbers: bool = False  # of later verdicts: its tester numbered the parts afresh
    tests: Mapping[str, Bounds] = field(default_factory=dict)  # with its limits, placeholders aside
    part_type: str | None = None
    mode: str | None = None  # STDF's MODE_COD: P is production, and E engineering
    is_cut: bool = False  # an STDF file with no closing record
    # Of text with no line break at its end: where it may be cut. A word there is no known verdict.
    cut_within: Literal["cell", "word"] | None = None
    # The axes that it states itself, less those that a layout given with it overrules.
    own_axes: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Coded:
    """A column that holds each distinct value once."""

    values: Sequence[Any]
    codes: Indices  # for each chip, a position in `values`, or NONE

    @classmethod
    def of(cls, cells: Iterable[Any]) -> Self:
        cells = list(cells)
        values = [value for value in dict.fromkeys(cells) if value is not None]
        codes = dict(zip(values, range(len(values)), strict=True)) | {None: NONE}
        return cls(values, np.fromiter(map(codes.__getitem__, cells), np.intp, len(cells)))

    @classmethod
    def repeated(cls, value: Any, count: int) -> Self:
        values = [] if value is None else [value]
        return cls(values, np.broadcast_to(np.intp(len(values) - 1), count))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        values = cls.of(chain.from_iterable(part.values for part in parts))
        starts = np.cumsum([0, *(len(part.values) for part in parts)])
        codes = [np.where(p.given, p.codes + s, NONE) for p, s in zip(parts, starts, strict=False)]
        return cls(values.values, np.append(values.codes, NONE)[np.concatenate(codes)])

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, chip: int) -> Any:
        code = self.codes[chip]
        return None if code == NONE else self.values[code]

    @property
    def given(self) -> Flags:
        given: Flags = self.codes != NONE
        return given

    def tolist(self) -> list[Any]:
        return list(map([*self.values, None].__getitem__, self.codes.tolist()))

    def distinct(self) -> list[Any]:
        """The values that some chip has."""
        return [self.values[code] for code in np.unique(self.codes[self.given]).tolist()]

    def numbers(self) -> Floats:
        """The values as floats, with NaN for none."""
        return np.array([*self.values, np.nan], np.float64)[self.codes]

    def take(self, chips: Rows) -> Self:
        return type(self)(self.values, self.codes[chips])

    def only(self, chips: Flags) -> Self:
        """The column with only these chips' values, and none for the others."""
        return type(self)(self.values, np.where(chips, self.codes, NONE))

    def map(self, function: Callable[[Any], Any]) -> Self:
        mapped = self.of(map(function, self.values))
        return type(self)(mapped.values, np.append(mapped.codes, NONE)[self.codes])

    def where(self, holds: Callable[[Any], Any]) -> Flags:
        """False for none."""
        return np.array([*map(holds, self.values), False], np.bool_)[self.codes]

    @cached_property
    def canonical(self) -> Self:
        """Ids in one spelling."""
        return self if is_canonical(self.values) else self.map(canonical_id)


@dataclass(frozen=True, eq=False)
class Identity:
    """What names some records: by field, a value or none for each record.

    | Field | Holds |
    | `chip_id`, `lot`, `wafer`, `site` | Text, as it was spelt |
    | `x`, `y` | Whole numbers |
    | `datalog` | A `Datalog`; none for a record that came in a request |
    | `retest` | `id` or `place`, where the tester marks it as a retest of the last one so named |
    | `stage` | Of a later verdict: text, such as `burn-in` |
    | `model` | In the log: the model that decided it |
    | `trial` | In the log: true for a request that a version decided which was not live |
    """

    count: int
    fields: Mapping[str, Coded] = field(default_factory=dict)

    @classmethod
    def of(cls, count: int, **columns: Iterable[Any]) -> Self:
        return cls(count, {name: Coded.of(cells) for name, cells in columns.items()})

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        names = dict.fromkeys(name for part in parts for name in part.fields)
        fields = {name: Coded.joined([part[name] for part in parts]) for name in names}
        return cls(sum(map(len, parts)), fields)

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, name: str) -> Coded:
        return self.fields[name] if name in self.fields else Coded.repeated(None, self.count)

    def __contains__(self, name: str) -> bool:
        """Whether any record has this field."""
        return name in self.fields and bool(self.fields[name].given.any())

    def take(self, chips: Rows) -> Self:
        count = len(self["datalog"].codes[chips])
        return type(self)(count, {name: cells.take(chips) for name, cells in self.fields.items()})

    def with_fields(self, **fields: Coded) -> Self:
        return type(self)(self.count, {**self.fields, **fields})

    def codes(self, name: str) -> Indices:
        """Equal for the records that agree in this field, however they spell it."""
        is_text = name in ("chip_id", "lot", "wafer", "site")
        return (self[name].canonical if is_text else self[name]).codes

    def numbered_by(self, *names: str) -> Indices:
        """A number for each record, from 0, shared by those that agree in these fields."""
        return numbered(*map(self.codes, names))

    def describe(self, record: int) -> str:
        return describe({name: cells[record] for name, cells in self.fields.items()})


def describe(chip: Mapping[str, Any]) -> str:
    """A chip's name, as a message gives it."""
    names = (name for name in ("lot", "wafer", "x", "y", "chip_id") if chip.get(name) is not None)
    spelt = {name: chip[name] if name in ("x", "y") else str(chip[name]) for name in names}
    return printable(", ".join(f"{name} {value!r}" for name, value in spelt.items())) or "no id"


def numbered(*columns: Indices) -> Indices:
    """A number for each row, from 0, shared by the rows that agree in all these codes."""
    numbers, span = np.zeros(len(columns[0]), np.intp), 1
    for codes in columns:
        width = int(codes.max(initial=NONE)) + 2
        if span * width >= 2**62:
            numbers, span = _dense(numbers, span), len(numbers)
        numbers, span = numbers * width + (codes + 1), span * width
    return _dense(numbers, span)


def _dense(numbers: Indices, span: int) -> Indices:
    if span > 16 * len(numbers):
        return np.unique(numbers, return_inverse=True)[1]
    used = np.zeros(span, np.bool_)  # a table is quicker than a sort
    used[numbers] = True
    return (np.cumsum(used) - 1)[numbers]
