"""A folder of wafer maps, in which none is ever half written or out of date."""

from collections import Counter
from pathlib import Path

from chipqa.core.errors import InputError, parameter
from chipqa.store.atomic import write_atomically
from chipqa.wafer.maps import SUFFIXES, MapFormat, WaferMap, wafers_of
from chipqa.wafer.screening import Screening


def write_maps(
    screening: Screening, folder: Path, map_format: MapFormat, device: str, *, force: bool = False
) -> list[Path]:
    """Withdraws the maps of held wafers, unless `force` releases those, and writes the others."""
    if map_format not in SUFFIXES:
        raise InputError(f"{parameter('map_format')} must be sinf or g85, not {map_format}")
    if not (wafers := wafers_of(screening)):
        raise InputError("there is no wafer to map, as no chip has an x and a y")
    held = [wafer for wafer in wafers if wafer.is_held and not force]
    for wafer in held:
        withdraw_map(folder, wafer.name)
    released = [wafer for wafer in wafers if wafer not in held]
    for name, count in Counter(wafer.name for wafer in released).items():
        if count > 1:
            raise InputError(
                f"{count} wafers would have the map {name}; give their files other names"
            )
    maps = [wafer.map() for wafer in released]  # all of them, or none if any is refused
    for drawn in maps:
        publish_map(folder, drawn, map_format, device)
    return [folder / drawn.file_name(map_format) for drawn in maps]


def publish_map(folder: Path, drawn: WaferMap, map_format: MapFormat, device: str) -> bool:
    """Returns whether it wrote anything. A file that is right already is left as it is."""
    folder.mkdir(parents=True, exist_ok=True)
    is_written = False
    for kind in SUFFIXES:  # an earlier map in the other format must not go stale
        path = folder / drawn.file_name(kind)
        if kind == map_format or path.exists():
            content = drawn.content(kind, device)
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
