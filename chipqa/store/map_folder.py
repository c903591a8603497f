"""A folder of wafer maps, in which none is ever half written or out of date."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from chipqa.core.errors import InputError, parameter
from chipqa.store.atomic import write_atomically
from chipqa.wafer.maps import SUFFIXES, MapFormat, WaferMap, check_format
from chipqa.wafer.units import Judgement


def write_maps(
    judgements: Sequence[Judgement],
    folder: Path,
    map_format: MapFormat,
    *,
    device: str | None = None,
    force: bool = False,
) -> list[Path]:
    """Withdraws the maps of held wafers, unless `force` releases those, and writes the others."""
    check_format(map_format)
    wafers = {
        each: judgement.is_held(each) and not force
        for judgement in judgements
        for each in judgement.units
        if each.unit.is_wafer
    }
    if not wafers:
        raise InputError("there is no wafer to map, as no chip has an x and a y")
    for wafer, is_held in wafers.items():
        if is_held:
            withdraw_map(folder, wafer.map_name)
    for name, count in Counter(wafer.map_name for wafer in wafers).items():
        if count > 1:
            withdraw_map(folder, name)
            raise InputError(
                f"{count} wafers would have the map {name}. Give their files other names or, if "
                f"they are steps of one wafer, train their models with one {parameter('product')}"
            )
    # All of them, or none if any is refused.
    maps = [wafer.map() for wafer, is_held in wafers.items() if not is_held]
    for drawn in maps:
        publish_map(folder, replace(drawn, device=device or drawn.device), map_format)
    return [folder / drawn.file_name(map_format) for drawn in maps]


def publish_map(folder: Path, drawn: WaferMap, map_format: MapFormat) -> bool:
    """Returns whether it wrote anything. A file that is right already is left as it is."""
    folder.mkdir(parents=True, exist_ok=True)
    is_written = False
    for kind in SUFFIXES:  # an earlier map in the other format must not go stale
        path = folder / drawn.file_name(kind)
        if kind == map_format or path.exists():
            content = drawn.content(kind)
            if not (path.exists() and path.read_bytes() == content):
                write_atomically(path, content)
                is_written = True
    return is_written


def withdraw_map(folder: Path, name: str) -> bool:
    """Returns whether there was one."""
    paths = [path for suffix in SUFFIXES.values() if (path := folder / (name + suffix)).exists()]
    for path in paths:
        path.unlink(missing_ok=True)
    return bool(paths)
