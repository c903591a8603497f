"""What every deciding route works with, and how many chips are decided by any protocol."""

from collections.abc import Callable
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
from service.api.limits import MAX_SCORES


class Version:
    """A model's version, with what deciding needs and no more: a child process is sent it."""

    def __init__(self, name: str, version: str, model: Model) -> None:
        self.model = model
        self.decider = Decider(name, version, model.threshold, model.tests)
        self.reader = ScoreReader(model.tests)
        self.failed_tests = (*model.tests, None)  # by position, of which NO_TEST is the last

    def __reduce__(self) -> tuple[Any, ...]:
        return Version, (self.decider.model, self.decider.version, self.model)


class Answer(NamedTuple):
    reply: Reply
    reasons: bytes  # to count, one a chip
    log_entry: ChipDecision | list[Record]


class TooManyChipsError(Exception):
    """A request holds more chips than its reader was allowed to take."""


class Batch(NamedTuple):
    """A request's chips, and how its protocol answers."""

    scores: Floats
    is_whole: bool  # if so, no required test is absent
    identity: Columns
    others: OtherScores
    reply: Callable[[Decisions], Reply]
    name_absent: Callable[[AbsentScoresError], ApiError]

    @property
    def is_plain(self) -> bool:
        """Whether its scores alone decide it."""
        return self.is_whole and "passed" not in self.identity and "bin" not in self.identity

    def decide(self, model: Model) -> Decisions:
        absent = None if self.is_whole else is_absent(self.scores)
        try:
            return decide_sent(model, self.scores, absent, self.identity, self.others)
        except AbsentScoresError as error:
            raise self.name_absent(error) from None

    def answer(self, version: Version, decisions: Decisions, logged: bool) -> Answer:
        columns = self.scores, decisions, self.identity, self.others
        records = pack_columns(version.decider, *columns) if logged else []
        return Answer(self.reply(decisions), decisions.reasons.tobytes(), records)


def decide_sent(
    model: Model, scores: Floats, absent: Flags | None, fields: Columns, others: OtherScores
) -> Decisions:
    """With the tester's verdicts, if the request has any."""
    if "passed" not in fields and "bin" not in fields:
        return model.decide(scores, absent)
    passed, bins = (
        Coded.of(fields[name]) if name in fields else Coded.repeated(None, len(scores))
        for name in ("passed", "bin")
    )
    tester = model.tester.verdicts(Verdicts(passed.where(bool), passed.where(not_)), bins)
    measured = has_any_score(scores)
    others = others or {}
    for chip in np.flatnonzero(~measured).tolist():
        sent = (
            others[chip].values()
            if isinstance(others, list)
            else (c[chip] for c in others.values())
        )
        measured[chip] = any(score is not None and score == score for score in sent)
    return model.decide(scores, absent, tester, measured)


Reader = Callable[[Version, bytes, int], Batch]  # from a body, up to so many chips


def answer_many(read: Reader, version: Version, body: bytes, logged: bool) -> Answer:
    tests = len(version.model.tests)
    try:
        chips = read(version, body, most := MAX_SCORES // tests)
    except TooManyChipsError:
        raise ApiError(413, f"with {tests:,} tests, the limit is {most:,} chips") from None
    return chips.answer(version, chips.decide(version.model), logged)
