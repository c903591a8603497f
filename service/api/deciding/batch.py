"""Reading a `/predict/batch` request, and writing its answer."""

from functools import partial
from typing import Any

import orjson

from chipqa.log.record import column_of
from chipqa.model.decision import DECISIONS, REASONS, AbsentScoresError, Decisions
from service.api.deciding.documents import has_over, load, refuse_repeats, validate
from service.api.deciding.many import Batch, Budget, OverBudgetError, Sent, Version
from service.api.errors import JSON, ApiError, Reply, invalid, missing
from service.api.limits import MAX_CHIPS
from service.api.schemas import BATCH


def read_batch(version: Version, body: bytes, budget: Budget) -> Batch:
    if len(body) > budget.json_bytes:
        raise OverBudgetError
    if has_over(2 + 2 * MAX_CHIPS, b"{[", body):  # two for the batch, and two for each chip
        raise invalid(f"List should have at most {MAX_CHIPS} items", "body", "chips")
    chips = validate(BATCH, load(body), "body")["chips"]
    identity = {field: column_of(chips, field) for field in set[str]().union(*chips)}
    sent = identity.pop("scores", [])
    if len(sent) > budget.chips:
        raise OverBudgetError
    try:
        scores, others = version.reader.read(sent)
    except ValueError:
        for at, named in enumerate(sent):
            version.reader.check(named, "body", "chips", at, "scores")
        raise
    refuse_repeats(body, 1 + sum(map(len, chips)) + sum(map(len, sent)))
    reply = partial(_reply, version, identity.get("chip_id") or [None] * len(sent))
    return Batch(Sent(scores, identity, others), reply, _name_absent)


def _name_absent(error: AbsentScoresError) -> ApiError:
    return missing(error.tests, "body", "chips", error.chip, "scores")


def _reply(version: Version, ids: list[Any], decisions: Decisions) -> Reply:
    decider = version.decider
    columns = (column.tolist() for column in decisions)
    results = [
        {
            "decision": DECISIONS[reason],
            "probability": probability,  # orjson writes NaN as null
            "reason": REASONS[reason],
            "failed_test": version.failed_tests[failed_test],
            "threshold": decider.threshold,
            "chip_id": chip_id,
        }
        for reason, probability, failed_test, chip_id in zip(*columns, ids, strict=True)
    ]
    answer = {"model": decider.model, "version": decider.version, "results": results}
    return orjson.dumps(answer), JSON
