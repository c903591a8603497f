"""A record: decisions made together by one model version, packed by column."""

from collections.abc import Mapping, Sequence
from itertools import chain, repeat
from operator import itemgetter
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
import orjson
from numpy.typing import NDArray
from pydantic_core import to_json

from service.model.arrays import Floats
from service.model.decision import Decisions

IDENTITY = ("chip_id", "lot", "wafer", "x", "y", "site", "station")
_POWERS = np.full(128, 0x9E3779B97F4A7C15, np.uint64).cumprod()
_MAX_CHIPS, _MAX_SCORES = 1_024, 16_384  # in one record

Chip = Mapping[str, Any]  # {"scores": {...}} as sent, and any of IDENTITY
Columns = Mapping[str, list[Any]]  # by name, one value a chip
# Scores of tests that the model does not use: chip by chip, or test by test, as they were sent.
OtherScores = list[dict[str, Any]] | Columns | None


class Decider(NamedTuple):
    model: str
    version: str
    threshold: float
    tests: tuple[str, ...]


class ChipDecision(NamedTuple):
    """A single chip, which the log packs with the others of its commit."""

    decider: Decider
    chip: Chip
    reason: int
    probability: float


class Record(NamedTuple):
    model: str
    version: str
    threshold: float
    reasons: bytes  # one byte a chip
    numbers: bytes  # little-endian doubles: the probabilities, then the scores chip by chip
    details: bytes  # JSON: tests, identity, other_scores
    hashes: bytes  # of its chip ids and lots, for the index


def search_hashes(field: str, values: Sequence[str | int]) -> NDArray[np.uint32]:
    """The top half of a 64-bit polynomial in the characters, which NumPy takes all at once."""
    characters = np.array(values, str).reshape(-1, 1).view(np.uint32)[:, : len(_POWERS)]
    sums = np.einsum("vc,c", characters, _POWERS[: characters.shape[1]])
    hashes: NDArray[np.uint32] = (sums >> 32).astype("<u4") ^ crc32(field.encode())
    return hashes


def _parts(chips: int, widest: int) -> list[slice]:
    """A record is read whole, so a large batch becomes several."""
    size = max(1, min(_MAX_CHIPS, _MAX_SCORES // widest))
    return [slice(start, start + size) for start in range(0, chips, size)]


def _record(
    decider: Decider,
    scores: Floats,
    decisions: Decisions,
    part: slice,
    identity: Columns,
    others: OtherScores,
) -> Record:
    other_scores = orjson.Fragment(to_json(others, inf_nan_mode="strings"))  # orjson drops inf
    details = {"tests": decider.tests, "identity": identity, "other_scores": other_scores}
    # A lot repeats, and needs one entry; ids seldom do.
    searchable = {"chip_id": identity.get("chip_id", []), "lot": set(identity.get("lot", []))}
    hashes = b""
    for field, values in searchable.items():
        if given := [value for value in values if value is not None]:
            hashes += search_hashes(field, given).tobytes()
    numbers = decisions.probabilities[part], scores[part].ravel()
    return Record(
        decider.model,
        decider.version,
        decider.threshold,
        decisions.reasons[part].tobytes(),
        np.concatenate(numbers, dtype="<f8").tobytes(),
        orjson.dumps(details),
        hashes,
    )


def pack_columns(
    decider: Decider, scores: Floats, decisions: Decisions, identity: Columns, others: Columns
) -> list[Record]:
    def cut(columns: Columns, part: slice) -> Columns:
        return {name: values[part] for name, values in columns.items()}

    return [
        _record(decider, scores, decisions, part, cut(identity, part), cut(others, part) or None)
        for part in _parts(len(scores), len(decider.tests) + len(others))
    ]


def column_of(chips: Sequence[Any], field: str) -> list[Any]:
    """One field of every chip, with None where it is absent."""
    return list(map(dict.get, chips, repeat(field)))


def scores_of(chips: Sequence[Chip], tests: Sequence[str]) -> Floats:
    """(chips, tests), with NaN for null."""
    sent = list(map(itemgetter("scores"), chips))
    columns = chain.from_iterable(map(itemgetter(test), sent) for test in tests)
    return np.fromiter(columns, np.float64, len(tests) * len(sent)).reshape(len(tests), -1).T


def pack_chips(
    decider: Decider, chips: Sequence[Chip], scores: Floats, decisions: Decisions
) -> list[Record]:
    used, records = set(decider.tests), []
    widest = max((len(chip["scores"]) for chip in chips), default=1)
    for part in _parts(len(chips), widest):
        some, others = chips[part], None
        given = set[str]().union(*some)
        identity = {name: column_of(some, name) for name in IDENTITY if name in given}
        if widest > len(used):
            others = [{k: v for k, v in chip["scores"].items() if k not in used} for chip in some]
        records.append(_record(decider, scores, decisions, part, identity, others))
    return records


def pack_singles(singles: Sequence[ChipDecision]) -> list[Record]:
    """Chips that share a decider."""
    deciders, chips, reasons, probabilities = zip(*singles, strict=True)
    decisions = Decisions(
        np.array(reasons, np.uint8), np.array(probabilities), np.full(len(chips), -1)
    )
    return pack_chips(deciders[0], chips, scores_of(chips, deciders[0].tests), decisions)
