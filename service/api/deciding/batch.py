"""Reading a `/predict/batch` request, and writing its answer."""

from contextlib import suppress
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import orjson

from chipqa.core.specs import is_absent
from chipqa.log.record import Columns, column_of
from chipqa.model.decision import DECISIONS, REASONS, AbsentScoresError, Decisions
from service.api.deciding.documents import has_over, load, refuse_repeats, validate
from service.api.deciding.many import Batch, TooManyChipsError, Version
from service.api.errors import JSON, ApiError, Reply, invalid, missing
from service.api.limits import MAX_CHIPS
from service.api.schemas import BATCH, FIELD_COLUMNS


def read_batch(version: Version, body: bytes, most_chips: int) -> Batch:
    if has_over(2 + 2 * MAX_CHIPS, b"{[", body):  # two for the batch, and two for each chip
        raise invalid(f"List should have at most {MAX_CHIPS} items", "body", "chips")
    batch = load(body)
    sent, identity = read_by_column(batch) or read_by_chip(batch)
    if len(sent) > most_chips:
        raise TooManyChipsError
    try:
        scores, others = version.reader.read(sent)
    except ValueError:
        for at, named in enumerate(sent):
            version.reader.check(named, "body", "chips", at, "scores")
        raise
    is_whole = not is_absent(scores).any()
    scores_sent = scores.size if is_whole and not others else sum(map(len, sent))
    refuse_repeats(body, 1 + sum(map(len, batch["chips"])) + scores_sent)
    reply = partial(_reply, version, identity.get("chip_id") or [None] * len(sent))
    return Batch(scores, is_whole, identity, others, reply, _name_absent)


def read_by_chip(batch: Any) -> tuple[list[Any], Columns]:
    """Each chip's scores, unchecked, and the chips' identity."""
    chips = validate(BATCH, batch, "body")["chips"]
    fields = set[str]().union(*chips) - {"scores"}
    return column_of(chips, "scores"), {field: column_of(chips, field) for field in fields}


def read_by_column(batch: Any) -> tuple[list[Any], Columns] | None:
    """The same in half the time, or None for whatever is odd: the full schema can name a fault."""
    with suppress(ValueError, TypeError, KeyError):
        chips = batch["chips"]
        if len(batch) > 1 or type(chips) is not list or len(chips) > MAX_CHIPS:
            return None
        sent = list(map(itemgetter("scores"), chips))
        if set(map(type, sent)) <= {dict}:
            return sent, {
                field: FIELD_COLUMNS[field].validate_python(column_of(chips, field))
                for field in set[str]().union(*chips) - {"scores"}
            }
    return None


def _name_absent(error: AbsentScoresError) -> ApiError:
    return missing(error.tests, "body", "chips", error.chip, "scores")


def _reply(version: Version, ids: list[Any], decisions: Decisions) -> Reply:
    head = orjson.dumps({"model": version.decider.model, "version": version.decider.version})
    results = _results(version, decisions, ids) if ids else [b"[]"]
    return b"".join([head[:-1], b',"results":', *results, b"}"]), JSON


def _results(version: Version, decisions: Decisions, ids: list[Any]) -> list[bytes]:
    """The pieces of a JSON list of `Result`s: a dict for each chip costs twice as much."""
    heads = [f'}},{{"decision":"{verdict}","probability":'.encode() for verdict in DECISIONS]
    middle = b',"reason":"%s","failed_test":%s,"threshold":%a,"chip_id":'
    threshold = float(version.decider.threshold)
    middles = [middle % (reason.encode(), b"null", threshold) for reason in REASONS]
    probabilities = orjson.dumps(decisions.probabilities, option=orjson.OPT_SERIALIZE_NUMPY)
    pieces = [b"}]"] * (4 * len(ids) + 1)
    pieces[0:-1:4] = np.array(heads, object).take(decisions.reasons).tolist()
    pieces[1::4] = probabilities[1:-1].split(b",")
    pieces[2::4] = np.array(middles, object).take(decisions.reasons).tolist()
    for chip in np.flatnonzero(decisions.failed_tests >= 0).tolist():
        name = orjson.dumps(version.failed_tests[decisions.failed_tests[chip]])
        pieces[4 * chip + 2] = pieces[4 * chip + 2].replace(b"null", name)
    # Indented, since a line break is the one separator that JSON text cannot hold.
    pieces[3::4] = orjson.dumps(ids, option=orjson.OPT_INDENT_2)[4:-2].split(b",\n  ")
    pieces[0] = b"[" + pieces[0].removeprefix(b"},")
    return pieces
