"""Which logged chip an outcome is of, though it may be spelt otherwise, or name fewer fields."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import product

from chipqa.core.identity import canonical_id
from chipqa.log.chips import Chip, canonical_wafer
from chipqa.log.database import Database
from chipqa.log.query import MAX_DECISIONS
from chipqa.log.search import indexed, without_scores
from chipqa.log.stored import StoredRecord

_MOST_LOOKUPS = 2_000  # in the index; for more, reading the log through is quicker
_PADDED_DIGITS = 6  # 7 is looked up as 07, and so on to 000007

Wafer = tuple[str | None, str | None]  # with its lot


def marks(chip: Chip) -> list[str]:
    """What picks a canonical chip out within its wafer: its id, its place, or both."""
    place = [] if chip.x is None else [f"@{chip.x},{chip.y}"]
    return [f"#{chip.chip_id}", *place] if chip.chip_id else place


def agree(one: Sequence[object], other: Sequence[object]) -> bool:
    """Whether they are alike in every field that both have."""
    return all(a is None or b is None or a == b for a, b in zip(one, other, strict=True))


def candidates(database: Database, named: Iterable[Chip]) -> dict[Chip, list[Chip]]:
    """The keys of the logged chips that fit each best: one is a match, and two stand for many."""
    found: dict[Chip, list[Chip]] = {chip: [] for chip in named}
    # From the narrowest search to the widest, which is for chips logged without their lot.
    for fields in (("lot", "chip_id"), ("lot",), ("chip_id",), ()):
        wanted = [
            chip
            for chip, fits in found.items()
            if not fits and (all(getattr(chip, f) for f in fields) if fields else _unindexed(chip))
        ]
        if wanted:
            found |= _best_fits(wanted, _records(database, wanted, fields))

    # Chips of two wafers that fit one logged without a wafer cannot both be that chip.
    wafers: dict[Chip, Wafer] = {}
    contested = set()
    for chip, fits in found.items():
        wafer = canonical_wafer(chip.lot, chip.wafer)
        if len(fits) == 1 and not agree(wafers.setdefault(fits[0], wafer), wafer):
            contested.add(fits[0])
    return {
        chip: fits * 2 if len(fits) == 1 and fits[0] in contested else fits
        for chip, fits in found.items()
    }


def _unindexed(chip: Chip) -> bool:
    return not chip.lot and chip.is_placed


def _records(
    database: Database, wanted: Sequence[Chip], fields: Sequence[str]
) -> Iterator[StoredRecord]:
    """Those that may hold the chips by these fields, back to `MAX_DECISIONS` decisions."""
    found = []
    for field in fields:
        values = {getattr(chip, field) for chip in wanted}
        if len(values) <= _MOST_LOOKUPS:
            values = {spelling for value in values for spelling in _spellings(value)}
        if len(values) <= _MOST_LOOKUPS:
            found.append(indexed(database, field, values))
    room = MAX_DECISIONS
    for record in without_scores(database, set.intersection(*found) if found else None):
        yield record
        if (room := room - len(record.reasons)) <= 0:
            return


def _spellings(text: str) -> set[str]:
    """The index knows a value only as the station spelt it."""
    plain = canonical_id(text) or text
    if not plain.isdigit():
        return {text, text.strip(), plain}
    return {text, f"{plain}.0", *(plain.zfill(width + 1) for width in range(_PADDED_DIGITS))}


def _best_fits(wanted: Sequence[Chip], records: Iterable[StoredRecord]) -> dict[Chip, list[Chip]]:
    canonical = {chip: chip.canonical() for chip in wanted}
    by_wafer: dict[Wafer, dict[str, list[Chip]]] = defaultdict(dict)
    for chip, plain in canonical.items():
        for mark in marks(plain):
            by_wafer[plain.lot, plain.wafer].setdefault(mark, []).append(chip)

    @cache
    def wanted_on(lot: str | None, wafer: str | None) -> list[dict[str, list[Chip]]]:
        here = canonical_wafer(lot, wafer)
        return [by_mark for there, by_mark in by_wafer.items() if agree(here, there)]

    best: dict[Chip, tuple[tuple[bool, ...], list[Chip]]] = {}
    for logged in _likely_chips(records, canonical.values(), wanted_on):
        key, plain = logged.key, logged.canonical()
        for by_mark, mark in product(wanted_on(logged.lot, logged.wafer), marks(plain)):
            for chip in by_mark.get(mark, ()):
                if key and agree(canonical[chip], plain):
                    _keep_best(best, chip, key, _closeness(chip, canonical[chip], logged, plain))
    return {chip: keys for chip, (_, keys) in best.items()}


def _likely_chips(
    records: Iterable[StoredRecord],
    wanted: Collection[Chip],
    wanted_on: Callable[[str | None, str | None], object],
) -> Iterator[Chip]:
    """Newest first. A quick sieve, as most of the chips that are read are not wanted."""
    ids = {canonical_id(chip.chip_id) for chip in wanted if chip.chip_id}
    places = {(chip.x, chip.y) for chip in wanted if chip.x is not None}
    for record in records:
        columns = [record.identity(field)[::-1] for field in Chip._fields]
        if any(wanted_on(*wafer) for wafer in set(zip(*columns[:2], strict=True))):
            for lot, wafer, chip_id, x, y in zip(*columns, strict=True):
                if (x, y) in places or (ids and chip_id and canonical_id(chip_id) in ids):
                    yield Chip(lot, wafer, chip_id, x, y)


def _closeness(chip: Chip, plain_chip: Chip, logged: Chip, plain: Chip) -> tuple[bool, ...]:
    """The greater, the better: the same wafer, then the same id, then the very same spelling."""
    if plain_chip[:2] != plain[:2]:
        return ()  # where a lot or a wafer is left open, nothing else may settle which it is
    same_id = bool(plain_chip.chip_id) and plain_chip.chip_id == plain.chip_id
    return same_id, chip[:2] == logged[:2], same_id and chip.chip_id == logged.chip_id


def _keep_best(
    best: dict[Chip, tuple[tuple[bool, ...], list[Chip]]],
    chip: Chip,
    key: Chip,
    closeness: tuple[bool, ...],
) -> None:
    so_far, keys = best.setdefault(chip, (closeness, [key]))
    if closeness > so_far:
        best[chip] = closeness, [key]
    elif closeness == so_far and len(keys) == 1 and key != keys[0]:
        # A die that is probed again may get a new id. Its place then means its last decision.
        is_retest = not chip.chip_id and key[:2] == keys[0][:2]
        keys += [] if is_retest else [key]
