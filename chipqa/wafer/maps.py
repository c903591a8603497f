"""Wafer maps for the assembly house, in SINF and SEMI G85."""

import hashlib
import re
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from html import escape
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np

from chipqa.core.arrays import Floats, Indices
from chipqa.core.errors import InputError, parameter
from chipqa.core.identity import NONE, Geometry
from chipqa.core.text import natural_order, printable
from chipqa.wafer.groups import Unit, coordinates_of, in_dies

MapFormat = Literal["sinf", "g85"]
SUFFIXES: dict[MapFormat, str] = {"sinf": ".sinf", "g85": ".xml"}
UNTESTED = -2  # in a grid, for a die that lacks a result; NONE is for no die

_MOST_PLACES = 16_000_000
_LONGEST_NAME = 60  # of a lot or a wafer, in a file's name
_FROM_THE_TOP = {"up": 0, "right": 90, "down": 180, "left": 270}  # the flat's angle, clockwise
_FROM_THE_BOTTOM = {"down": 0, "left": 90, "up": 180, "right": 270}
_SINF_MOVED = 0xA0  # is added to a failing bin whose number would mean good: bin 4 becomes A4
_G85_UNTESTED, _G85_NULL = 254, 255


class _Codes(NamedTuple):
    """The bin codes of a format."""

    good: range
    bad: range
    spare: Sequence[int]  # for good bins that cannot keep their numbers; the least used first


# Readers that go by BCEQU pick the spare codes beyond 0A too, and others leave those dies.
_SINF = _Codes(range(0x0B), range(0x0B, 0xF1), [*range(9, 1, -1), 10, 0, *range(0x9F, 0x5F, -1)])
_G85 = _Codes(range(_G85_UNTESTED), range(_G85_UNTESTED), range(229, 99, -1))


@dataclass(frozen=True)
class Bin:
    name: str
    is_good: bool
    rule: str | None


@dataclass(frozen=True, eq=False)
class WaferMap:
    """A map, as the wafer is seen from above, with its flat where the geometry has it."""

    name: str  # of its file, without the suffix
    lot: str
    wafer: str
    geometry: Geometry
    bins: list[Bin]
    grid: Indices  # (rows from the top, columns from the left): positions in `bins`
    device: str
    good_bins: Sequence[str]  # all that the product is known to have
    reference: Sequence[int]  # the reference die's column and row

    def file_name(self, map_format: MapFormat) -> str:
        return self.name + SUFFIXES[map_format]

    def content(self, map_format: MapFormat) -> bytes:
        lines = _sinf(self) if map_format == "sinf" else _g85(self)
        return "".join(f"{line}\n" for line in lines).encode()


def check_format(map_format: str) -> None:
    if map_format not in SUFFIXES:
        raise InputError(f"{parameter('map_format')} must be sinf or g85, not {map_format}")


def in_frame(
    places: Indices, dies: Indices, geometry: Geometry, usual: Indices, unit: Unit
) -> tuple[Indices, tuple[int, int]]:
    """The grid of these dies, and its reference die, which no die off the `usual` places moves."""
    x, y = coordinates_of(places)
    columns, rows = in_dies(x), in_dies(y)
    columns = columns if geometry.x_grows == "right" else columns.max() - columns
    rows = rows if geometry.y_grows == "down" else rows.max() - rows
    width, height = int(columns.max()) + 1, int(rows.max()) + 1
    if width * height > _MOST_PLACES:
        raise InputError(
            f"a map of {unit.name()} would be {width:,} by {height:,} dies; check its x and y"
        )
    grid = np.full((height, width), NONE)
    grid[rows, columns] = dies

    def in_grid(place: tuple[int, int] | None) -> tuple[int, int] | None:
        if place is None or not (x.min() <= place[0] <= x.max() and y.min() <= place[1] <= y.max()):
            return None
        return _line_at(place[0], x, columns), _line_at(place[1], y, rows)

    reference = in_grid(geometry.reference or geometry.centre)
    if geometry.reference and not reference:
        raise InputError(
            f"the layout's `reference`, {list(geometry.reference)}, is not on the map of "
            f"{unit.name()}, whose x is from {x.min():.0f} to {x.max():.0f}, and y from "
            f"{y.min():.0f} to {y.max():.0f}"
        )
    first = np.lexsort((columns, rows, ~np.isin(places, usual, assume_unique=True)))[0]
    return grid, reference or (int(columns[first]), int(rows[first]))


def _line_at(coordinate: int, coordinates: Floats, lines: Indices) -> int:
    known, first = np.unique(coordinates, return_index=True)
    return round(float(np.interp(coordinate, known, lines[first])))


def map_name(lot: str | None, wafer: str | None, file: str | None = None) -> str:
    """`LOT_WAFER`, from canonical ids. Unless that can be of no other wafer, it gains a hash.

    Small letters count as such, since Windows takes `a` and `A` for one name.
    """
    parts = [part for part in (lot, file, wafer) if part]
    safe = [re.sub(r"[^A-Za-z0-9@+-]|^[@+-]", "_", part)[:_LONGEST_NAME] for part in parts]
    stem = "_".join(safe)
    if not (
        lot and wafer and safe == [lot, wafer] and stem.count("_") == 1 and stem == stem.upper()
    ):
        stem += "_" + hashlib.sha256(ascii((lot, wafer, file)).encode()).hexdigest()[:8]
    return stem


def is_of_device(content: bytes, device: str) -> bool:
    """Whether a map, in either format, names this device in any case of letters."""
    name, text = printable(device).casefold(), content.decode(errors="replace").casefold()
    return text.startswith(f"device:{name}\n") or f' productid="{escape(name)}"' in text


def _sinf(drawn: WaferMap) -> Iterator[str]:
    codes = _codes(drawn, _SINF)
    good = sorted({code for code, each in zip(codes, drawn.bins, strict=True) if each.is_good})
    geometry, (rows, columns) = drawn.geometry, drawn.grid.shape
    angles = _FROM_THE_BOTTOM if geometry.fnloc_zero == "bottom" else _FROM_THE_TOP
    header = {
        "DEVICE": drawn.device,
        "LOT": drawn.lot,
        "WAFER": drawn.wafer,
        "FNLOC": angles[geometry.flat or ""],
        "ROWCT": rows,
        "COLCT": columns,
        "BCEQU": " ".join(f"{code:02X}" for code in good or [1]),
        "REFPX": drawn.reference[0],
        "REFPY": drawn.reference[1],
        "DUTMS": "mm",
        "XDIES": f"{geometry.die_width or 0:g}",  # some readers refuse a blank
        "YDIES": f"{geometry.die_height or 0:g}",
    }
    yield from (f"{key}:{printable(str(value))}" for key, value in header.items())
    yield from _rows(drawn, [*(f"{code:02X}" for code in codes), "@@", "__"], "RowData:{}".format)


def _g85(drawn: WaferMap) -> Iterator[str]:
    codes = [*_codes(drawn, _G85), _G85_UNTESTED, _G85_NULL]
    geometry, (rows, columns) = drawn.geometry, drawn.grid.shape
    sizes = {"DeviceSizeX": geometry.die_width, "DeviceSizeY": geometry.die_height}
    yield '<?xml version="1.0" encoding="utf-8"?>'
    yield "<Maps>"
    yield _tag(
        "Map",
        xmlns="http://www.semi.org",
        SubstrateType="Wafer",
        SubstrateId=drawn.wafer,
        WaferId=drawn.wafer,  # the revision of 2001 has only this
        FormatRevision="SEMI G85-0703",
    )
    yield _tag(
        "Device",
        ProductId=drawn.device,
        LotId=drawn.lot,
        Rows=rows,
        Columns=columns,
        Orientation=_FROM_THE_BOTTOM[geometry.flat or ""],
        OriginLocation=2,  # the upper left
        MapType="Array",
        BinType="Decimal",
        NullBin=_G85_NULL,
        **{name: f"{1000 * size:g}" for name, size in sizes.items() if size},  # in micrometres
    )
    column, row = drawn.reference
    yield _tag("ReferenceDevice", ReferenceDeviceX=column, ReferenceDeviceY=row).replace(">", "/>")
    counts, bins = (
        Counter(np.take(codes, drawn.grid).ravel().tolist()),
        dict(zip(codes, drawn.bins, strict=False)),
    )
    if counts[_G85_UNTESTED]:
        bins[_G85_UNTESTED] = Bin("", is_good=False, rule="untested")
    for code, each in sorted(bins.items()):
        yield _tag(
            "Bin",
            BinCode=f"{code:03}",
            BinQuality="Pass" if each.is_good else "Fail",
            BinCount=counts[code],
            BinDescription=each.rule or f"bin {each.name}",
        ).replace(">", "/>")
    yield "<Data>"
    yield from _rows(drawn, [f"{code:03}" for code in codes], "<Row><![CDATA[{}]]></Row>".format)
    yield from ("</Data>", "</Device>", "</Map>", "</Maps>")


def _tag(name: str, /, **attributes: object) -> str:
    pairs = (f' {key}="{escape(printable(str(value)))}"' for key, value in attributes.items())
    return f"<{name}{''.join(pairs)}>"


def _rows(drawn: WaferMap, texts: list[str], line: Callable[[str], str]) -> Iterator[str]:
    """The last two texts are for an untested die, and for a place with no die."""
    return (line(" ".join(map(texts.__getitem__, row.tolist()))) for row in drawn.grid)


def _codes(drawn: WaferMap, allowed: _Codes) -> list[int]:
    """A bin keeps its number where the format allows. No code is both good and bad."""
    good = _good_codes([b.name for b in drawn.bins if b.is_good], drawn.good_bins, allowed)
    codes = {each: good[each.name] for each in drawn.bins if each.is_good}
    taken, failing = set(codes.values()), [each for each in drawn.bins if not each.is_good]
    for each in failing:
        if (number := _number(each.name)) in allowed.bad and number not in taken:
            taken.add(codes.setdefault(each, number))
    for each in (each for each in failing if each not in codes):
        number = _number(each.name)
        moved = [_SINF_MOVED + number] if number in _SINF.good else []
        free = (c for c in chain(moved, range(_SINF.bad.start, allowed.bad.stop)) if c not in taken)
        shared = (codes[other] for other in failing if other in codes)
        taken.add(codes.setdefault(each, next(chain(free, shared))))
    return [codes[each] for each in drawn.bins]


def _good_codes(names: Sequence[str], known: Collection[str], allowed: _Codes) -> dict[str, int]:
    """A code is a grade, so it must not depend on which other bins this wafer has."""
    codes: dict[str, int] = {}

    def allot(bins: Collection[str], choice: Callable[[str], int]) -> None:
        spare = [code for code in allowed.spare if code not in codes.values()]
        for name in sorted(bins, key=lambda n: (_number(n) not in allowed.good, natural_order(n))):
            own = [_number(name)] if _number(name) in allowed.good else []
            free = (code for code in (*own, *spare[choice(name) :]) if code not in codes.values())
            codes[name] = next(free, allowed.spare[-1])

    allot(known, lambda _: 0)
    # A grade that training never saw chooses among the next few by its own name.
    allot({*names} - {*known}, lambda n: (int(n) if n.isdecimal() else zlib.crc32(n.encode())) % 5)
    return codes


def _number(name: str) -> int:
    return int(name) if re.fullmatch("[0-9]{1,3}", name) else NONE
