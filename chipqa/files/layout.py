"""A file's layout, as plain data: what a user states of it, and what was found in earlier files."""

import re
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
)

from chipqa.core.errors import InputError
from chipqa.core.identity import Datalog
from chipqa.core.text import printable
from chipqa.files.names import key
from chipqa.store.artifact import Training

# What was found goes with the table of the layout that it was found by.
_REPLACES = {"file": "headings", "rows": "headings", "stdf": "stdf"}
_MOST_HEADINGS = 10


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [] if value == 0 else [value]


def _as_tuple(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value


# Each is a line's number, or a word that only that row has. 0 stands for no row.
RowNames = Annotated[list[int | str] | None, BeforeValidator(_as_list)]
Words = Annotated[list[str], BeforeValidator(_as_list)]
Millimetres = Annotated[float, Field(gt=0, allow_inf_nan=False)]
ColumnRole = Literal[
    "test", "label", "bin", "chip_id", "lot", "wafer", "x", "y", "site", "retest", "temperature",
    "ignore",
]  # fmt: skip


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)


class FileLayout(_Table):
    encoding: str | None = None
    delimiter: Annotated[str, StringConstraints(pattern=r"^[\t !#-/:-@\\^|~]$")] | None = None
    decimal: Literal[".", ","] | None = None
    sheets: Words = []


class RowsLayout(_Table):
    names: RowNames = None
    id_names: RowNames = None  # a second header, of the columns that are not tests
    units: RowNames = None
    low: RowNames = None
    high: RowNames = None
    sides: RowNames = None  # of `<` and `>`, where one row is both `low` and `high`
    skip: RowNames = None  # above the chips, among them or below them
    first_chip: Annotated[int, Field(gt=0)] | None = None


class WordsLayout(_Table):
    over_range: Words = []
    missing: Words = []


class LotLayout(_Table):
    pattern: re.Pattern[str] | None = None


class WaferLayout(_Table):
    x_grows: Literal["left", "right"] | None = None
    y_grows: Literal["up", "down"] | None = None
    flat: Literal["up", "down", "left", "right"] | None = None
    die_width: Millimetres | None = None
    die_height: Millimetres | None = None
    reference: Annotated[tuple[int, int], BeforeValidator(_as_tuple)] | None = None
    fnloc_zero: Literal["top", "bottom"] | None = None

    def over(self, datalog: Datalog) -> Datalog:
        geometry = replace(datalog.geometry, **self.model_dump(exclude_none=True))
        return replace(datalog, geometry=geometry)

    def in_place_of(self, earlier: Self, datalog: Datalog) -> Datalog:
        """Applies what differs in this layout to a datalog that was read under the earlier."""
        changed: dict[str, Any] = {
            name: own or datalog.own_axes.get(name)
            for name, own in self
            if own != getattr(earlier, name)
        }
        return replace(datalog, geometry=replace(datalog.geometry, **changed))

    def overruling(self, datalog: Datalog) -> Datalog:
        """Applies a layout that came with the datalog, whose user knows what that states."""
        unstated = {axis: way for axis, way in datalog.own_axes.items() if not getattr(self, axis)}
        return replace(self.over(datalog), own_axes=unstated)


class StdfLayout(_Table):
    sampled: bool = False  # the tester counts parts that it does not log
    strips: bool | None = None
    wafer: str | None = None  # the MIR's field that names a wafer with no WIR, or `none`

    def over(self, other: Self) -> Self:
        return other.model_copy(update=self.model_dump(exclude_defaults=True))


class Heading(_Table):
    """The rows from a table's first row of names, units or limits to its first chip."""

    file: FileLayout
    keys: list[str]  # for each row, what it is known again by
    places: dict[str, list[int]]  # by the keys of [rows]: positions among those rows
    first_chip: int  # its line there. A smaller number in `skip` is of the heading, which may move
    scores: list[int]  # the columns that held fractions, as a dead wafer's may not


class Found(_Table):
    """What training's files showed. It holds for a file as far as that file has the same."""

    headings: list[Heading] = []
    names: list[str] = []  # that were given to the columns of a file with no header
    columns: dict[str, ColumnRole] = {}
    placeholders: dict[str, list[float | None]] = {}  # by column: a low and a high, but no limits
    stdf: StdfLayout = StdfLayout()

    @property
    def places(self) -> set[str]:
        return {key(name) for name, role in self.columns.items() if role in ("x", "y")}

    def corrects(self, own: Self) -> bool:
        """Whether it might have read a file otherwise, in which this was found without it."""
        ways = [(heading.places, heading.file) for heading in self.headings]
        is_other = any(ways and (each.places, each.file) not in ways for each in own.headings)
        return is_other or self.stdf.over(own.stdf) != own.stdf

    def __or__(self, other: Self) -> "Found":
        """The findings of two files together. A column that either has a use for keeps that."""
        headings = list({str(each.keys): each for each in self.headings + other.headings}.values())
        used = {name: role for name, role in self.columns.items() if role != "ignore"}
        return Found(
            headings=headings[-_MOST_HEADINGS:],
            names=self.names or other.names,
            columns=self.columns | other.columns | used,
            placeholders=self.placeholders | other.placeholders,
            stdf=other.stdf.over(self.stdf)
            if self.stdf.wafer == "none"
            else self.stdf.over(other.stdf),
        )


class Layout(_Table):
    file: FileLayout = FileLayout()
    rows: RowsLayout = RowsLayout()
    words: WordsLayout = WordsLayout()
    columns: dict[str, ColumnRole] = {}
    lot: LotLayout = LotLayout()
    wafer: WaferLayout = WaferLayout()
    stdf: StdfLayout = StdfLayout()
    found: Found = Field(default=Found(), exclude=True)  # no user states it

    @classmethod
    def stated(cls, path: Path | None, training: Training | None = None) -> Self:
        """A model's layout, in which each table of this file replaces the model's own."""
        tables: dict[str, Any] = dict((training and training.layout) or {})
        found, origin = dict((training and training.found_layout) or {}), "the model's layout"
        if path:
            origin, wafer, given = printable(path.name), tables.get("wafer"), _read_toml(path)
            tables |= given
            for table in given.keys() & _REPLACES.keys():
                found.pop(_REPLACES[table], None)
            if wafer and isinstance(tables["wafer"], dict):  # to lose an axis would mirror a map
                tables["wafer"] = wafer | tables["wafer"]
        try:
            return cls.model_validate(tables | {"found": found})
        except ValidationError as error:
            raise InputError(f"{origin}: {printable(_fault(error))}") from None

    def as_data(self) -> dict[str, Any] | None:
        return self.model_dump(mode="json", exclude_defaults=True) or None


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {printable(str(path))}: {error.strerror}") from error
    except ValueError as error:
        raise InputError(
            f"{printable(path.name)} is not TOML in UTF-8 ({printable(str(error))}); start from "
            "what `chipqa inspect FILE` prints"
        ) from error


def _fault(error: ValidationError) -> str:
    first = error.errors()[0]
    table, *keys = map(str, first["loc"][:2])
    if first["type"] == "extra_forbidden":
        known = (getattr(Layout(), table) if keys else Layout()).model_dump()
        what = f"[{table}] has no key {keys[0]!r}" if keys else f"there is no table [{table}]"
        return f"{what}; there are {', '.join(known)}"
    return f"[{table}] {''.join(keys)} cannot be {first['input']!r}: {first['msg'].lower()}"
