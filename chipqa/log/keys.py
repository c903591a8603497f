"""Each record's chip key, which it gets once, from its own request or datalog.

Records of one key are of one chip, and outcomes join by it. It is the keys of the lot and the
wafer, and then a place, an id or a number of its own, with tabs between them. A name that holds
only within a datalog ends in that datalog's number.
"""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple, Self

from chipqa.core.arrays import Flags
from chipqa.core.identity import NO_COORDINATE, Identity, canonical_id, is_canonical
from chipqa.core.same_chip import has_place, is_running_number
from chipqa.log.record import Columns

PLACE, ID = "\t@", "\t="  # in a key, what stands before each
SHORT_ID = 7  # characters at most
NAMES = "lot_key", "wafer_key", "id_key", "x", "y", "placed"  # the columns that hold `Names`


class Names(NamedTuple):
    """What some records are called, in one spelling. An empty key names nothing."""

    lots: list[str]
    wafers: list[str]
    ids: list[str | None]
    x: list[int | None]
    y: list[int | None]
    placed: list[bool]  # x and y are given, and are no placeholder

    @classmethod
    def of(cls, sent: Columns, count: int) -> Self:
        nothing = [None] * count
        lots, wafers, ids, x, y = (sent.get(n, nothing) for n in ("lot", "wafer", "chip_id", *"xy"))
        placed, nowhere = [False] * count, (None, NO_COORDINATE)
        if "x" in sent:
            placed = [a not in nowhere and b not in nowhere for a, b in zip(x, y, strict=True)]
        return cls(_keys(lots, ""), _keys(wafers, ""), _keys(ids, None), x, y, placed)

    def take(self, positions: Sequence[int]) -> Self:
        return type(self)(*taken(self, positions))


def taken(columns: Iterable[list[Any]], positions: Sequence[int]) -> list[Any]:
    return [list(map(column.__getitem__, positions)) for column in columns]


def joined(parts: Iterable[Sequence[list[Any]]]) -> list[Any]:
    return [list(chain(*columns)) for columns in zip(*parts, strict=True)]


def key_of(name: object) -> str:
    """Empty for a name that says nothing, such as N/A."""
    return "" if name is None else canonical_id(str(name)) or ""


def _keys(names: list[Any], of_none: str | None) -> list[Any]:
    if names and names[0] == names[-1] and names.count(names[0]) == len(names):
        return [of_none if names[0] is None else key_of(names[0])] * len(names)
    if set(map(type, names)) == {str} and is_canonical(names):
        return names
    keys = {name: key_of(name) for name in set(names) - {None}}
    return [keys.get(name, of_none) for name in names]


def id_lots(lots: Sequence[str], ids: Sequence[str | None]) -> list[str]:
    """What ids are indexed under. Short ones come again in every lot, so they go lot by lot.

    Else a wafer would write to as many pages as it has dies.
    """
    if not any(lots):
        return list(lots)
    return [lot if own and len(own) <= SHORT_ID else "" for lot, own in zip(lots, ids, strict=True)]


def of_requests(model: str, names: Names, numbers: Sequence[int]) -> list[str]:
    """A place on a named wafer, else the id, else its number. (0, 0) with an id goes by the id."""
    no_lot = _no_lot(model)
    return [
        f"{lot or no_lot}\t{wafer}{PLACE}{x},{y}"
        if placed and wafer and (x or y or not chip_id)
        else f"{lot or no_lot}\t{wafer}{ID}{chip_id}"
        if chip_id
        else f"{lot or no_lot}\t{wafer}\t#{number}"
        for number, lot, wafer, chip_id, x, y, placed in zip(numbers, *names, strict=True)
    ]


def _no_lot(model: str) -> str:
    """A model's own stand-in for no lot. No real lot's key starts with a space."""
    return f" {model}"


def in_datalog(identity: Identity, failed: Flags) -> Names:
    """The names of all a datalog's records, which together tell a placeholder from a place."""
    sent = {name: identity[name].tolist() for name in ("lot", "wafer", "chip_id", "x", "y")}
    return Names.of(sent, len(identity))._replace(placed=has_place(identity, failed).tolist())


def of_datalog(model: str, names: Names, datalog: int, numbers: Sequence[int]) -> list[str]:
    """A place on a named wafer, else the id, else its number.

    A running number, or a place with no lot, names a chip only within its datalog.
    """
    keys = []
    for number, lot, wafer, chip_id, x, y, placed in zip(numbers, *names, strict=True):
        if placed and wafer:
            name = f"{PLACE}{x},{y}" if lot else f"{PLACE}{x},{y}\t{datalog}"
        elif chip_id:
            name = f"{ID}{chip_id}\t{datalog}" if is_running_number(chip_id) else f"{ID}{chip_id}"
        else:
            name = f"\t#{number}\t{datalog}"
        keys.append(f"{lot or _no_lot(model)}\t{wafer}{name}")
    return keys


def holds_only_in_its_datalog(key: str) -> bool:
    return key.count("\t") > 2
