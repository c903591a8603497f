"""Wafer maps for the assembly house, in SINF and SEMI G85."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass
from html import escape
from itertools import chain
from typing import Literal

import numpy as np

from chipqa.core.arrays import Indices
from chipqa.core.errors import InputError, parameter
from chipqa.core.identity import NONE, Geometry, numbered
from chipqa.core.text import printable
from chipqa.wafer.groups import Group, in_dies
from chipqa.wafer.screening import Screening

MapFormat = Literal["sinf", "g85"]
SUFFIXES: dict[MapFormat, str] = {"sinf": ".sinf", "g85": ".xml"}

_MOST_PLACES = 16_000_000
_LONGEST_NAME = 60  # of a lot or a wafer, in a file's name
_SINF_FLAT = {"up": 0, "right": 90, "down": 180, "left": 270}
_SINF_GOOD, _SINF_BAD = range(0x0B), range(0x0B, 0xF1)
_SINF_MOVED = 0xA0  # is added to a failing bin whose number would mean good: bin 4 becomes A4
_G85_FLAT = {"down": 0, "left": 90, "up": 180, "right": 270}
_G85_NULL = 255


@dataclass(frozen=True)
class Bin:
    name: str
    is_good: bool
    rule: str | None


@dataclass(frozen=True, eq=False)
class WaferMap:
    """As the wafer is seen from above, with its flat where the geometry has it."""

    name: str  # of its file, without the suffix
    lot: str
    wafer: str
    geometry: Geometry
    bins: list[Bin]
    grid: Indices  # (rows from the top, columns from the left): a position in `bins`, or NONE

    def file_name(self, map_format: MapFormat) -> str:
        return self.name + SUFFIXES[map_format]

    def content(self, map_format: MapFormat, device: str = "") -> bytes:
        lines = _sinf(self, device) if map_format == "sinf" else _g85(self, device)
        return "".join(f"{line}\n" for line in lines).encode()


@dataclass(frozen=True, eq=False)
class Wafer:
    """One wafer of a screening, at all its test steps."""

    screening: Screening
    groups: list[Group]

    @property
    def is_held(self) -> bool:
        return any(hold.covers(group) for hold in self.screening.holds for group in self.groups)

    @property
    def name(self) -> str:
        group = self.groups[0]
        return map_name(group.lot, group.wafer, group.file)

    def map(self) -> WaferMap:
        """Held or not. A die that any step rejected is rejected."""
        screening, group = self.screening, self.groups[0]
        rows = np.concatenate([each.rows[each.placed] for each in self.groups])
        if not len(rows):
            raise InputError(f"there is no map of {group}, as its dies have no x and y")
        geometry, accepted = self._geometry(), screening.decisions.accepted[rows]
        x, y = (in_dies(screening.chips.identity[axis].take(rows).numbers()) for axis in "xy")
        x = x if geometry.x_grows == "right" else x.max() - x
        y = y if geometry.y_grows == "down" else y.max() - y
        width, height = int(x.max()) + 1, int(y.max()) + 1
        if width * height > _MOST_PLACES:
            raise InputError(
                f"a map of {group} would be {width:,} by {height:,} dies; check its x and y"
            )
        kinds = np.array([screening.bins.codes[rows], accepted, screening.rules.codes[rows]])
        _, first, of_die = np.unique(numbered(*kinds), return_index=True, return_inverse=True)
        found = [
            Bin(screening.bins[row], bool(good), screening.rules[row])
            for row, good in zip(rows[first], accepted[first], strict=True)
        ]
        bins = sorted(found, key=lambda each: (not each.is_good, len(each.name), each.name))
        grid = np.full((height, width), NONE)
        np.maximum.at(grid, (y, x), np.array(list(map(bins.index, found)))[of_die])
        lot, wafer = group.lot or "", group.wafer or group.file or ""
        return WaferMap(self.name, lot, wafer, geometry, bins, grid)

    def _geometry(self) -> Geometry:
        name = self.groups[0]
        stated = [datalog.geometry for group in self.groups for datalog in group.datalogs]
        fields = zip(*map(astuple, stated or [self.screening.step.geometry]), strict=True)
        known = [[value for value in dict.fromkeys(field) if value] for field in fields]
        if any(len(values) > 1 for values in known[:3]):
            raise InputError(f"the datalogs of {name} disagree on its axes or its flat")
        if not all(known[:3]):
            raise InputError(
                f"nothing says which way x and y grow on {name}, or where its flat is, and a "
                "mirrored map would pick the wrong dies; state `x_grows`, `y_grows` and `flat` "
                f"under [wafer] in a {parameter('layout', 'FILE')}"
            )
        return Geometry(*(values[0] if values else None for values in known))


def wafers_of(screening: Screening) -> list[Wafer]:
    """Packaged parts are on none."""
    wafers: dict[object, list[Group]] = {}
    for group in screening.groups:
        if group.is_wafer:
            file = group.datalogs[0] if group.file else None  # two may have one name
            wafers.setdefault((group.lot, group.wafer, file), []).append(group)
    return [Wafer(screening, groups) for groups in wafers.values()]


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


def _sinf(drawn: WaferMap, device: str) -> Iterator[str]:
    codes = _codes(drawn.bins, _SINF_GOOD, _SINF_BAD)
    good = sorted({code for code, each in zip(codes, drawn.bins, strict=True) if each.is_good})
    geometry, (rows, columns) = drawn.geometry, drawn.grid.shape
    header = {
        "DEVICE": device,
        "LOT": drawn.lot,
        "WAFER": drawn.wafer,
        "FNLOC": _SINF_FLAT[geometry.flat or ""],
        "ROWCT": rows,
        "COLCT": columns,
        "BCEQU": " ".join(f"{code:02X}" for code in good or [1]),
        "REFPX": "",
        "REFPY": "",
        "DUTMS": "mm",
        "XDIES": f"{geometry.die_width:g}" if geometry.die_width else "",
        "YDIES": f"{geometry.die_height:g}" if geometry.die_height else "",
    }
    yield from (f"{key}:{printable(str(value))}" for key, value in header.items())
    yield from _rows(drawn, [*(f"{code:02X}" for code in codes), "__"], "RowData:{}".format)


def _g85(drawn: WaferMap, device: str) -> Iterator[str]:
    codes = _codes(drawn.bins, range(_G85_NULL), range(_G85_NULL))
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
        ProductId=device,
        LotId=drawn.lot,
        Rows=rows,
        Columns=columns,
        Orientation=_G85_FLAT[geometry.flat or ""],
        OriginLocation=2,  # the upper left
        MapType="Array",
        BinType="Decimal",
        NullBin=_G85_NULL,
        **{name: f"{1000 * size:g}" for name, size in sizes.items() if size},  # in micrometres
    )
    counts = Counter(np.take(codes, drawn.grid[drawn.grid != NONE]).tolist())
    for code, each in sorted(dict(zip(codes, drawn.bins, strict=True)).items()):
        yield _tag(
            "Bin",
            BinCode=f"{code:03}",
            BinQuality="Pass" if each.is_good else "Fail",
            BinCount=counts[code],
            BinDescription=each.rule or f"bin {each.name}",
        ).replace(">", "/>")
    yield "<Data>"
    texts = [f"{code:03}" for code in (*codes, _G85_NULL)]
    yield from _rows(drawn, texts, "<Row><![CDATA[{}]]></Row>".format)
    yield from ("</Data>", "</Device>", "</Map>", "</Maps>")


def _tag(name: str, /, **attributes: object) -> str:
    pairs = (f' {key}="{escape(printable(str(value)))}"' for key, value in attributes.items())
    return f"<{name}{''.join(pairs)}>"


def _rows(drawn: WaferMap, texts: list[str], line: Callable[[str], str]) -> Iterator[str]:
    """The last text is for a place with no die."""
    return (line(" ".join(map(texts.__getitem__, row.tolist()))) for row in drawn.grid)


def _codes(bins: Sequence[Bin], good: range, bad: range) -> list[int]:
    """A bin keeps its number where the format allows. No code is both good and bad."""
    numbers = [int(b.name) if re.fullmatch("[0-9]{1,3}", b.name) else None for b in bins]
    codes, owners = [NONE] * len(bins), dict[int, Bin]()
    for at, (each, number) in enumerate(zip(bins, numbers, strict=True)):
        if (
            number is not None
            and number in (good if each.is_good else bad)
            and number not in owners
        ):
            codes[at], owners[number] = number, each
    for at, (each, number) in enumerate(zip(bins, numbers, strict=True)):
        if codes[at] == NONE:
            allowed = good[1:] if each.is_good else bad[bad.index(0x0B) :]
            is_low = number is not None and number in _SINF_GOOD and not each.is_good
            moved = [_SINF_MOVED + int(each.name)] if is_low else []
            alike = (code for code, other in owners.items() if other.is_good == each.is_good)
            codes[at] = next(chain((c for c in (*moved, *allowed) if c not in owners), alike))
            owners.setdefault(codes[at], each)
    return codes
