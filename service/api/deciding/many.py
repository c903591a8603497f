"""What every deciding route works with, and how many chips are decided by any protocol."""

from collections.abc import Callable, Sequence
from itertools import accumulate, chain, pairwise, starmap
from operator import not_
from typing import Any, NamedTuple

import numpy as np

from chipqa.core.arrays import Floats
from chipqa.core.identity import Coded
from chipqa.core.specs import has_any_score, is_absent
from chipqa.core.verdicts import Verdicts
from chipqa.log.record import (
    ChipDecision,
    Columns,
    Decider,
    OtherScores,
    Record,
    is_measured,
    pack_columns,
)
from chipqa.model.decision import AbsentScoresError, Decisions, Model
from service.api.deciding.scores import ScoreReader
from service.api.errors import ApiError, Reply
from service.api.limits import MAX_BATCH_BODY, MAX_SCORES


class Version:
    """A model's version, with what deciding needs and no more: a child process is sent it."""

    def __init__(self, name: str, version: str, model: Model, is_trial: bool = False) -> None:
        self.model = model
        self.decider = Decider(name, version, model.threshold, model.tests, is_trial)
        self.reader = ScoreReader(model.tests)
        self.failed_tests = (*model.tests, None)  # by position, of which NO_TEST is the last

    def __reduce__(self) -> tuple[Any, ...]:
        return Version, (
            self.decider.model,
            self.decider.version,
            self.model,
            self.decider.is_trial,
        )


class Answer(NamedTuple):
    reply: Reply
    reasons: bytes  # to count, one a chip
    log_entry: ChipDecision | list[Record]


class Budget(NamedTuple):
    """The most that a reader may take."""

    chips: int
    json_bytes: int = MAX_BATCH_BODY  # that it makes Python objects of


class OverBudgetError(Exception):
    pass


class Sent(NamedTuple):
    """A request's chips."""

    scores: Floats
    identity: Columns
    others: OtherScores

    def column(self, field: str) -> list[Any]:
        return self.identity.get(field) or [None] * len(self.scores)


def decide_together(model: Model, requests: Sequence[Sent]) -> list[Decisions]:
    arrays = [each.scores for each in requests]
    scores = np.concatenate(arrays) if len(arrays) > 1 else arrays[0]
    parts = list(starmap(slice, pairwise(accumulate(map(len, arrays), initial=0))))
    tester = measured = None
    if any("passed" in each.identity or "bin" in each.identity for each in requests):
        passed, bins = (
            Coded.of(chain.from_iterable(each.column(field) for each in requests))
            for field in ("passed", "bin")
        )
        tester = model.tester.verdicts(Verdicts(passed.where(bool), passed.where(not_)), bins)
        measured = has_any_score(scores)
        for part, each in zip(parts, requests, strict=True):
            if each.others:
                measured[part] = is_measured(each.scores, each.others)
    decisions = model.decide(scores, is_absent(scores), tester, measured)
    return list(map(decisions.take, parts))


class Batch(NamedTuple):
    """A request of many chips, and how its protocol answers."""

    sent: Sent
    reply: Callable[[Decisions], Reply]
    name_absent: Callable[[AbsentScoresError], ApiError]

    def answer(self, version: Version, decisions: Decisions, logged: bool) -> Answer:
        scores, identity, others = self.sent
        records = []
        if logged:
            records = pack_columns(version.decider, scores, decisions, identity, others)
        return Answer(self.reply(decisions), decisions.reasons.tobytes(), records)


Reader = Callable[[Version, bytes, Budget], Batch]


def answer_many(read: Reader, version: Version, body: bytes, logged: bool) -> Answer:
    tests = len(version.model.tests)
    try:
        batch = read(version, body, Budget(most := MAX_SCORES // tests))
    except OverBudgetError:
        raise ApiError(413, f"with {tests:,} tests, the limit is {most:,} chips") from None
    try:
        (decisions,) = decide_together(version.model, [batch.sent])
    except AbsentScoresError as error:
        raise batch.name_absent(error) from None
    return batch.answer(version, decisions, logged)
