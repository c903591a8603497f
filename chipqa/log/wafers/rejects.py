"""The wafer step's decisions on dies: each reject, and each time that one no longer holds."""

from typing import Any, NamedTuple, Self

import numpy as np
import orjson
import sqlalchemy as sql

from chipqa.core.arrays import Indices
from chipqa.log import decisions
from chipqa.log.keys import Names
from chipqa.log.record import IDENTITY, Decider, Record, pack_columns
from chipqa.log.settlement import Settlement
from chipqa.log.sql import bulk, schema
from chipqa.wafer.explanation import whys
from chipqa.wafer.screening import Screening
from chipqa.wafer.step import Rule

INKED = Rule.inked.name

_ROW = schema.decisions.c
_COPIED = *IDENTITY, "datalog", "passed", "soft_bin"  # from the chip step's decision
_EXPLAINED = "message", "cut", "test", "score", "wafer_median", "neighbours_median", "tests"
_LIFTED = "The wafer was screened again, or its ink undone, and it is no longer rejected."


class Earlier(NamedTuple):
    version: str
    rule: str
    why: str


def earlier(connection: sql.Connection, settlement: Settlement) -> dict[int, Earlier]:
    """The wafer step's rejects that still stand, by their chip's number in the settlement."""
    overruled = settlement.overruled
    chips = {overruled.item(chip): chip for chip in np.flatnonzero(overruled).tolist()}
    select = sql.select(*_ROW["id", *Earlier._fields]).where(bulk.among(connection, _ROW.id, chips))
    return {chips[number]: Earlier(*rest) for number, *rest in connection.execute(select)}


class Rejects(NamedTuple):
    """What a screening changes, ready to be written."""

    overruled: Indices  # as a settlement has it, without those that are lifted or replaced
    chips: list[int]  # of the new decisions
    is_reject: list[bool]
    record: Record | None
    chip_keys: list[str]
    runs: list[int]

    @classmethod
    def of(
        cls,
        connection: sql.Connection,
        decider: Decider,
        settlement: Settlement,
        screening: Screening,
        known: dict[int, Earlier],
    ) -> Self:
        reasons, overruled, texts = whys(screening), settlement.overruled, dict[int, str]()
        records = settlement.stands.records
        for chip in sorted({*reasons, *np.flatnonzero(overruled).tolist()}):
            if not settlement.is_own[records[chip]]:
                continue
            if why := reasons.get(chip):
                text = _as_json(why._asdict())
                if known.get(chip) != (decider.version, why.rule, text):
                    texts[chip] = text
            elif screening.rules[chip] is None:
                overruled[chip] = 0
                if settlement.accepted[records[chip]]:
                    texts[chip] = _as_json({"message": _LIFTED, "tests": []})
        if not texts:
            return cls(overruled, chips=[], is_reject=[], record=None, chip_keys=[], runs=[])

        own = np.array(list(texts))  # which rise, though their decisions need not
        ids = settlement.ids[records[own]].tolist()
        select = sql.select(*_ROW["id", "chip_key", "run", *_COPIED])
        rows = {
            r.id: r for r in connection.execute(select.where(bulk.among(connection, _ROW.id, ids)))
        }
        _, chip_keys, runs, *copied = map(list, zip(*map(rows.__getitem__, ids), strict=True))
        sent = dict(zip(_COPIED, copied, strict=True))
        sent |= {"bin": screening.bins.take(own).tolist(), "why": list(texts.values())}
        sent["rule"] = screening.rules.take(own).tolist()
        # Rounded, as SQLite's JSON would give it back with fewer digits than PostgreSQL's.
        distances = {
            chip: float(f"{why.distance:.10g}")
            for chip, why in reasons.items()
            if why.rule != INKED
        }
        sent["distance"] = list(map(distances.get, texts))
        scores = screening.runs.chips.scores[own, : len(decider.tests)]
        record = Record.joined(
            pack_columns(decider, scores, screening.decisions.take(own), sent, None)
        )
        return cls(overruled, list(texts), [c in reasons for c in texts], record, chip_keys, runs)

    def write(self, connection: sql.Connection, time: int) -> Indices:
        """Stores the rejects, under the write lock. Returns the one that stands for each chip."""
        if record := self.record:
            first, names = decisions.next_id(connection), Names.of(record.sent, record.chips)
            times = [time] * record.chips
            decisions.insert(connection, record, first, times, names, self.chip_keys, self.runs)
            ids = first + np.arange(record.chips)
            self.overruled[self.chips] = np.where(self.is_reject, ids, 0)
        return self.overruled


def _as_json(why: dict[str, Any]) -> str:
    return orjson.dumps({name: why.get(name) for name in _EXPLAINED}).decode()
