"""A record: decisions made together by one model version, packed by column."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
import orjson
from numpy.typing import NDArray
from pydantic_core import to_json

from chipqa.core.arrays import Floats
from chipqa.core.specs import NO_TEST
from chipqa.model.decision import Decisions

IDENTITY = ("chip_id", "lot", "wafer", "x", "y", "site", "station")
_POWERS = np.full(128, 0x9E3779B97F4A7C15, np.uint64).cumprod()
_MAX_CHIPS, _MAX_SCORES = 1_024, 16_384  # in one record

Columns = Mapping[str, list[Any]]  # by name, one value a chip
# Scores of tests that the model does not know: chip by chip, or test by test, as they were sent.
OtherScores = list[dict[str, Any]] | Columns | None


class Decider(NamedTuple):
    model: str
    version: str
    threshold: float
    tests: tuple[str, ...]


class ChipDecision(NamedTuple):
    """A single chip, which the log packs with the others of its commit."""

    decider: Decider
    identity: dict[str, Any]
    scores: Floats | list[float]
    other_scores: dict[str, Any]
    reason: int
    probability: float
    failed_test: int


class Record(NamedTuple):
    model: str
    version: str
    threshold: float
    reasons: bytes  # one byte a chip
    numbers: bytes  # little-endian doubles: the probabilities, then the scores chip by chip
    details: bytes  # JSON: tests, identity, other_scores; failed_test, by position, if any has one
    hashes: bytes  # of its chip ids and lots, for the index


def search_hashes(field: str, values: Sequence[str | int]) -> NDArray[np.uint32]:
    """The top half of a 64-bit polynomial in the characters, which NumPy takes all at once."""
    characters = _characters(values)[:, : len(_POWERS)]
    sums = characters @ _POWERS[: characters.shape[1]]
    hashes: NDArray[np.uint32] = (sums >> 32).astype("<u4") ^ crc32(field.encode())
    return hashes


def _characters(values: Sequence[Any]) -> NDArray[np.unsignedinteger]:
    """A row of code points for each value's text, padded with zeros."""
    with suppress(TypeError, ValueError):  # ids are mostly ASCII text of one length
        rows = np.frombuffer("\0".join([*values, ""]).encode("ascii"), np.uint8)
        rows = rows.reshape(len(values), -1)
        if np.count_nonzero(rows[:, :-1]) == np.count_nonzero(rows) == rows.size - len(rows):
            return rows
    return np.array(values, str).reshape(-1, 1).view(np.uint32)


def pack_columns(
    decider: Decider, scores: Floats, decisions: Decisions, identity: Columns, others: OtherScores
) -> list[Record]:
    """A record is read whole, so a large batch becomes several."""
    others = others or {}
    width = len(decider.tests) + (
        max(map(len, others)) if isinstance(others, list) else len(others)
    )
    size = max(1, min(_MAX_CHIPS, _MAX_SCORES // width))
    tests = orjson.Fragment(orjson.dumps(decider.tests))
    records = []
    for start in range(0, len(scores), size):
        part = slice(start, start + size)
        reasons, probabilities, failed_tests = decisions.take(part)
        their_identity = _cut(identity, part)
        details: dict[str, Any] = {"tests": tests, "identity": their_identity, "other_scores": None}
        if others:
            their_others = others[part] if isinstance(others, list) else _cut(others, part)
            # orjson would drop an infinity.
            details["other_scores"] = orjson.Fragment(to_json(their_others, inf_nan_mode="strings"))
        if np.count_nonzero(failed_tests != NO_TEST):
            details["failed_test"] = failed_tests.tolist()
        numbers = (np.ascontiguousarray(each, "<f8").data for each in (probabilities, scores[part]))
        content = reasons.tobytes(), b"".join(numbers), orjson.dumps(details)
        records.append(
            Record(
                decider.model, decider.version, decider.threshold, *content, _hashes(their_identity)
            )
        )
    return records


def _cut(columns: Columns, part: slice) -> Columns:
    return {name: values[part] for name, values in columns.items()}


def _hashes(identity: Columns) -> bytes:
    # A lot repeats, and needs one entry; ids seldom do.
    searchable = {"chip_id": identity.get("chip_id", []), "lot": [*{*identity.get("lot", [])}]}
    hashes = b""
    for field, values in searchable.items():
        if given := values if all(values) else [value for value in values if value is not None]:
            hashes += search_hashes(field, given).tobytes()
    return hashes


def column_of(chips: Sequence[Any], field: str) -> list[Any]:
    """One field of every chip, with None where it is absent."""
    return list(map(dict.get, chips, repeat(field)))


def pack_singles(singles: Sequence[ChipDecision]) -> list[Record]:
    """Chips that share a decider."""
    deciders, chips, scores, others, reasons, probabilities, failed = zip(*singles, strict=True)
    decisions = Decisions(np.array(reasons, np.uint8), np.array(probabilities), np.array(failed))
    identity = {field: column_of(chips, field) for field in set[str]().union(*chips)}
    other_scores = list(others) if any(others) else None
    return pack_columns(deciders[0], np.array(scores), decisions, identity, other_scores)
