"""What every deciding route works with, and what it gives back."""

from typing import Any, NamedTuple

from service.api.deciding.scores import ScoreReader
from service.api.errors import Reply
from service.decisions.record import ChipDecision, Decider, Record
from service.model.decision import Model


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
