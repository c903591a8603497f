"""From one chip's bytes to its answer's."""

from math import isnan
from typing import Any

import numpy as np
import orjson
from pydantic import TypeAdapter

from chipqa.core.arrays import Floats
from chipqa.core.specs import is_absent
from chipqa.log.record import ChipDecision
from chipqa.model.decision import DECISIONS, REASONS, AbsentScoresError
from chipqa.model.limits import Violation
from chipqa.model.regression import explain
from service.api.deciding.documents import load, refuse_repeats, validate
from service.api.deciding.many import Answer, Sent
from service.api.errors import JSON, missing
from service.api.registry import Served


async def answer_chip(
    served: Served, schema: TypeAdapter[Any], body: bytes, explained: bool
) -> Answer:
    identity = validate(schema, load(body), "body")
    named = identity.pop("scores")
    try:
        scores, others = served.reader.read([named])
    except ValueError:
        served.reader.check(named, "body", "scores")
        raise
    refuse_repeats(body, 1 + len(identity) + len(named))
    verdict = {field: [identity[field]] for field in ("passed", "bin") if field in identity}
    try:
        decisions = await served.pool.decide(Sent(scores, verdict, others))
    except AbsentScoresError as error:
        raise missing(error.tests, "body", "scores") from None
    decider, (reason, probability, failed_test) = served.decider, decisions.of_chip(0)
    answer = {
        "decision": DECISIONS[reason],
        "probability": probability,  # orjson writes NaN as null
        "reason": REASONS[reason],
        "failed_test": served.failed_tests[failed_test],
        "threshold": decider.threshold,
        "model": decider.model,
        "version": decider.version,
        "chip_id": identity.get("chip_id"),
    }
    if explained:
        answer |= _explanation(served, scores[0], probability)
    unknown = others[0] if others else {}
    entry = ChipDecision(decider, identity, scores[0], unknown, reason, probability, failed_test)
    return Answer((orjson.dumps(answer), JSON), reason.to_bytes(), entry)


def _explanation(served: Served, scores: Floats, probability: float) -> dict[str, Any]:
    artifact, model = served.artifact, served.model
    if isnan(probability):
        sent = np.flatnonzero(~is_absent(scores))
        faulty = sent[model.guarded_limits.faults(sent, scores[sent]) != Violation.none]
        offending = [model.tests[test] for test in faulty]
        return {"interval": None, "contributions": None, "offending_tests": offending}
    why = explain(
        model.regression,
        artifact.covariance,
        artifact.typical_scores[model.fitted],
        scores[model.fitted],
    )
    return {"interval": why.interval, "contributions": why.contributions, "offending_tests": []}
