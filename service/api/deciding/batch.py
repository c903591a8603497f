"""From a batch's bytes to its answer's. No input or output here."""

from contextlib import suppress
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import orjson

from service.api.deciding.chip import BulkAnswer, parse, refuse_repeats
from service.api.limits import MAX_CHIPS
from service.api.schemas import IDENTITY_COLUMNS, SCORE_COLUMN, requests_for
from service.decisions.record import Decider, column_of, pack_chips, scores_of
from service.model.arrays import Floats
from service.model.decision import REASONS, VERDICTS, Decisions, Model

_SCORES = itemgetter("scores")


class Batch(NamedTuple):
    chips: list[Any]
    ids: list[Any]
    scores: Floats
    scores_sent: int  # with those of unused tests


def answer_batch(decider: Decider, model: Model, logged: bool, body: bytes) -> BulkAnswer:
    batch = read_by_column(decider.tests, body) or read_by_chip(decider.tests, body)
    chips, ids, scores, scores_sent = batch
    refuse_repeats(body, 1 + sum(map(len, chips)) + scores_sent)
    decisions = model.decide(scores)
    results = _results(decider.threshold, decisions, ids) if chips else b"[]"
    answer = {"model": decider.model, "version": decider.version}
    return BulkAnswer(
        orjson.dumps(answer | {"results": orjson.Fragment(results)}),
        decisions.reasons.tobytes(),
        pack_chips(decider, chips, scores, decisions) if logged else [],
    )


def read_by_chip(tests: tuple[str, ...], body: bytes) -> Batch:
    chips = parse(requests_for(tests).batch, body)["chips"]
    scores_sent = sum(map(len, map(_SCORES, chips)))
    return Batch(chips, column_of(chips, "chip_id"), scores_of(chips, tests), scores_sent)


def read_by_column(tests: tuple[str, ...], body: bytes) -> Batch | None:
    """The same in half the time, or None for whatever is odd: the full schema can name a fault."""
    with suppress(ValueError, TypeError, KeyError):
        batch = orjson.loads(body)
        chips = batch["chips"]
        if len(batch) > 1 or type(chips) is not list or len(chips) > MAX_CHIPS:
            return None
        sent = list(map(_SCORES, chips))
        used = SCORE_COLUMN.validate_python([*chain(*(map(itemgetter(t), sent) for t in tests))])
        if (count := sum(map(len, sent))) > len(used):
            SCORE_COLUMN.validate_python([*chain.from_iterable(map(dict.values, sent))])
        ids = IDENTITY_COLUMNS["chip_id"].validate_python(column_of(chips, "chip_id"))
        for field in set[str]().union(*chips) - {"scores", "chip_id"}:
            IDENTITY_COLUMNS[field].validate_python(column_of(chips, field))
        scores = np.fromiter(used, np.float64, len(used)).reshape(len(tests), -1).T
        return Batch(chips, ids, scores, count)
    return None


def _results(threshold: float, decisions: Decisions, ids: list[Any]) -> bytes:
    """A JSON list of `Result`s, spliced from columns: a dict for each chip costs twice as much."""
    heads = [f'}},{{"decision":"{verdict}","probability":'.encode() for verdict in VERDICTS]
    middles = [f',"reason":"{r}","threshold":{threshold},"chip_id":'.encode() for r in REASONS]
    probabilities = orjson.dumps(decisions.probabilities, option=orjson.OPT_SERIALIZE_NUMPY)
    pieces = [b"}]"] * (4 * len(ids) + 1)
    pieces[0:-1:4] = np.array(heads, object).take(decisions.reasons).tolist()
    pieces[1::4] = probabilities[1:-1].split(b",")
    pieces[2::4] = np.array(middles, object).take(decisions.reasons).tolist()
    # Indented, since a line break is the one separator that JSON text cannot hold.
    pieces[3::4] = orjson.dumps(ids, option=orjson.OPT_INDENT_2)[4:-2].split(b",\n  ")
    pieces[0] = b"[" + pieces[0].removeprefix(b"},")
    return b"".join(pieces)
