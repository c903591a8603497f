"""What every deciding route works with, and how many chips are decided by any protocol."""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, pairwise
from operator import not_
from typing import Any, NamedTuple

import numpy as np

from chipqa.core.arrays import Flags, Floats
from chipqa.core.identity import Coded
from chipqa.core.specs import has_any_score, is_absent
from chipqa.core.verdicts import Verdicts
from chipqa.log.record import ChipDecision, Columns, Decider, OtherScores, Record, pack_columns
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


class Batch(NamedTuple):
    """A request's chips, and how its protocol answers."""

    scores: Floats
    identity: Columns
    others: OtherScores
    reply: Callable[[Decisions], Reply]
    name_absent: Callable[[AbsentScoresError], ApiError]

    def decide(self, model: Model) -> Decisions:
        try:
            return decide_together(model, [self])[0]
        except AbsentScoresError as error:
            raise self.name_absent(error) from None

    def verdicts(self, model: Model) -> Verdicts:
        passed, bins = (
            Coded.of(self.identity[name])
            if name in self.identity
            else Coded.repeated(None, len(self.scores))
            for name in ("passed", "bin")
        )
        return model.tester.verdicts(Verdicts(passed.where(bool), passed.where(not_)), bins)

    def measured(self) -> Flags:
        """The chips that have any score, if only on a test that the model does not know."""
        measured, others = has_any_score(self.scores), self.others or {}
        for chip in np.flatnonzero(~measured).tolist():
            if isinstance(others, list):
                measured[chip] = is_measured(others[chip].values())
            else:
                measured[chip] = is_measured(column[chip] for column in others.values())
        return measured

    def answer(self, version: Version, decisions: Decisions, logged: bool) -> Answer:
        columns = self.scores, decisions, self.identity, self.others
        records = pack_columns(version.decider, *columns) if logged else []
        return Answer(self.reply(decisions), decisions.reasons.tobytes(), records)


def is_measured(sent: Iterable[Any]) -> bool:
    """Whether any of a chip's scores is neither null nor NaN."""
    for score in sent:  # noqa: SIM110, as `any` takes five times as long
        if score is not None and score == score:
            return True
    return False


def decide_together(model: Model, batches: Sequence[Batch]) -> list[Decisions]:
    arrays = [batch.scores for batch in batches]
    scores = np.concatenate(arrays) if len(arrays) > 1 else arrays[0]
    tester = measured = None
    if any("passed" in batch.identity or "bin" in batch.identity for batch in batches):
        tester = Verdicts.joined([batch.verdicts(model) for batch in batches])
        measured = np.concatenate([batch.measured() for batch in batches])
    decisions = model.decide(scores, is_absent(scores), tester, measured)
    edges = accumulate(map(len, arrays), initial=0)
    return [decisions.take(slice(start, end)) for start, end in pairwise(edges)]


Reader = Callable[[Version, bytes, Budget], Batch]


def answer_many(read: Reader, version: Version, body: bytes, logged: bool) -> Answer:
    tests = len(version.model.tests)
    try:
        chips = read(version, body, Budget(most := MAX_SCORES // tests))
    except OverBudgetError:
        raise ApiError(413, f"with {tests:,} tests, the limit is {most:,} chips") from None
    return chips.answer(version, chips.decide(version.model), logged)
