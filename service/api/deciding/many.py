"""Deciding many chips, whichever protocol brought them."""

from collections.abc import Callable
from typing import NamedTuple

from service.api.deciding.answer import Answer, Version
from service.api.errors import ApiError, Reply
from service.api.limits import MAX_SCORES
from service.decisions.record import Columns, OtherScores, is_absent, pack_columns
from service.model.arrays import Floats
from service.model.decision import AbsentScoresError, Decisions, Model


class TooManyChipsError(Exception):
    """A request holds more chips than its reader was allowed to take."""


class Chips(NamedTuple):
    """A request's chips, and how its protocol answers."""

    scores: Floats
    is_whole: bool  # if so, no required test is absent
    identity: Columns
    others: OtherScores
    reply: Callable[[Decisions], Reply]
    name_absent: Callable[[AbsentScoresError], ApiError]

    def decide(self, model: Model) -> Decisions:
        try:
            return model.decide(self.scores, None if self.is_whole else is_absent(self.scores))
        except AbsentScoresError as error:
            raise self.name_absent(error) from None

    def answer(self, version: Version, decisions: Decisions, logged: bool) -> Answer:
        columns = self.scores, decisions, self.identity, self.others
        records = pack_columns(version.decider, *columns) if logged else []
        return Answer(self.reply(decisions), decisions.reasons.tobytes(), records)


Reader = Callable[[Version, bytes, int], Chips]  # from a body, up to so many chips


def answer_many(read: Reader, version: Version, body: bytes, logged: bool) -> Answer:
    tests = len(version.model.tests)
    try:
        chips = read(version, body, most := MAX_SCORES // tests)
    except TooManyChipsError:
        raise ApiError(413, f"with {tests:,} tests, the limit is {most:,} chips") from None
    return chips.answer(version, chips.decide(version.model), logged)
