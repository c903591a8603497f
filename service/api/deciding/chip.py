"""From one chip's bytes to its answer's. No input or output here."""

import json
from codecs import BOM_UTF8
from collections import Counter
from math import isnan, nan
from typing import Any, NamedTuple

import numpy as np
import orjson
from pydantic import TypeAdapter, ValidationError

from service.api.errors import from_validation, invalid
from service.api.registry import Served
from service.decisions.record import ChipDecision, Record
from service.model.decision import REASONS, VERDICTS
from service.model.explanation import explain


class BulkAnswer(NamedTuple):
    body: bytes
    reasons: bytes
    records: list[Record]
    json_length: int | None = None  # where V2 binary tensors follow the JSON


def parse(schema: TypeAdapter[Any], body: bytes) -> Any:
    try:
        return schema.validator.validate_json(body.removeprefix(BOM_UTF8))
    except ValidationError as error:
        raise from_validation(error, "body") from None


def parse_chip(schema: TypeAdapter[Any], body: bytes) -> Any:
    chip = parse(schema, body)
    refuse_repeats(body, len(chip) + len(chip["scores"]))
    return chip


def refuse_repeats(body: bytes, keys_read: int) -> None:
    """Parsers keep the last of two scores with one name, though the first may be what failed."""
    # Counting colons is a cheap sign; text that holds one, or odd spacing, gives it too.
    if body.count(b":") != keys_read and body.count(b'":') != keys_read:
        try:
            json.loads(body, object_pairs_hook=_check_keys, parse_int=len, parse_float=len)
        except RecursionError:  # in a value that its repeat hid from validation
            raise invalid("it is nested too deeply", "body") from None


def _check_keys(pairs: list[tuple[str, Any]]) -> None:
    if len(dict(pairs)) < len(pairs):
        raise invalid(
            "it is given twice", "body", Counter(k for k, _ in pairs).most_common(1)[0][0]
        )


def answer_chip(served: Served, chip: Any, explained: bool) -> tuple[bytes, ChipDecision]:
    decider, sent = served.decider, chip["scores"]
    scores = [nan if (score := sent[test]) is None else score for test in decider.tests]
    reason, probability, _ = served.model.decide_one(scores)
    answer = {
        "decision": VERDICTS[reason],
        "probability": probability,  # orjson writes NaN as null
        "reason": REASONS[reason],
        "threshold": decider.threshold,
        "model": decider.model,
        "version": decider.version,
        "chip_id": chip.get("chip_id"),
    }
    if explained:
        answer |= _explanation(served, scores, probability)
    return orjson.dumps(answer), ChipDecision(decider, chip, reason, probability)


def _explanation(served: Served, scores: list[float], probability: float) -> dict[str, Any]:
    artifact, guard = served.artifact, served.model.regression.guard
    if isnan(probability):
        ranges = zip(served.decider.tests, scores, guard.low, guard.high, strict=True)
        offending = [test for test, score, low, high in ranges if not low <= score <= high]
        return {"interval": None, "contributions": None, "offending_tests": offending}
    why = explain(
        served.model.regression,
        artifact.theta_covariance,
        artifact.typical_scores[served.model.fitted],
        np.array(scores)[served.model.fitted],
    )
    return {"interval": why.interval, "contributions": why.contributions, "offending_tests": []}
