"""A folder of wafer maps, in which none is ever half written or out of date."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from chipqa.core.errors import InputError, parameter
from chipqa.store.atomic import write_atomically
from chipqa.wafer.maps import SUFFIXES, MapFormat, Wafer, map_file_name, wafers_of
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
    for group in (wafer.groups[0] for wafer in held):
        withdraw_map(folder, group.lot, group.wafer, group.file)
    return publish_maps(
        folder, [wafer for wafer in wafers if wafer not in held], map_format, device
    )


def publish_maps(
    folder: Path, released: Sequence[Wafer], map_format: MapFormat, device: str
) -> list[Path]:
    """All of them, or none if any is refused."""
    names = [wafer.file_name(map_format) for wafer in released]
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(
                f"{count} wafers would have the map {name}; give their files other names"
            )
    maps = [wafer.map() for wafer in released]
    folder.mkdir(parents=True, exist_ok=True)
    for wafer, drawn in zip(released, maps, strict=True):
        for kind in SUFFIXES:  # an earlier map in the other format must not go stale
            path = folder / wafer.file_name(kind)
            if kind == map_format or path.exists():
                content = drawn.content(kind, device)
                if not (path.exists() and path.read_bytes() == content):
                    write_atomically(path, content)
    return [folder / name for name in names]


def withdraw_map(folder: Path, lot: str | None, wafer: str | None, file: str | None = None) -> None:
    for kind in SUFFIXES:
        (folder / map_file_name(lot, wafer, kind, file)).unlink(missing_ok=True)
