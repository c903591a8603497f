"""What training showed of ordinary wafers and lots, and of their test program."""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from chipqa.core.identity import Datalog
from chipqa.core.section import Section
from chipqa.core.specs import OPEN
from chipqa.model.datalogs import moved_limits
from chipqa.model.decision import Model
from chipqa.wafer.levels import Level

_THREE_SIGMA = 0.00135  # the chance that an ordinary wafer is held for its yield
_RARER = 0.0002  # the same for each bin and test, of which there are many, and for the screens
_GRADE_SWING = 0.25  # of the dies: a good bin's share moves with the process, from lot to lot


class Rate(Section):
    """A share of the dies, and how much it varies between wafers or lots beyond chance."""

    mean: float = Field(gt=0, lt=1)
    sigma: float = Field(gt=0)

    def most(self, dies: int, chance: float = _RARER) -> int:
        """The count that so many dies exceed only by this chance: a beta-binomial quantile.

        On many dies it is AEC-Q002's mean plus three sigma, or more where shares are skewed.
        """
        weight = max(self.mean * (1 - self.mean) / self.sigma**2 - 1, 1.0)
        a, b, counts = self.mean * weight, (1 - self.mean) * weight, np.arange(dies)
        ratios = (dies - counts) * (counts + a) / ((counts + 1) * (dies - counts - 1 + b))
        logs = np.append(0, np.cumsum(np.log(ratios)))
        below = np.cumsum(np.exp(logs - logs.max()))
        return int(np.searchsorted(below, (1 - chance) * below[-1]))


RARE = Rate(mean=0.001, sigma=0.001)  # of a bin or test that training saw seldom or never


class Rates(Section):
    rejects: Rate
    bins: dict[str, Rate] | None  # None where training saw no bins
    tests: dict[str, Rate]
    screened: Rate | None

    def most_rejects(self, dies: int) -> int:
        return self.rejects.most(dies, _THREE_SIGMA)


class Program(Section):
    """What the training datalogs showed of the test program."""

    names: list[str]  # none where they were not stated, or changed from lot to lot
    revisions: list[str]
    usual_tests: list[str]
    variations: list[str]  # ways in which they differed from the model themselves
    modes: list[str] = []  # noqa: RUF012 (pydantic copies it); none in format 3

    def changes(self, model: Model, datalog: Datalog) -> Iterator[str]:
        for kind, stated, known in (
            ("name", datalog.program, self.names),
            ("revision", datalog.revision, self.revisions),
            ("mode", datalog.mode, self.modes),
        ):
            if stated and known and stated not in known:
                yield f"its {kind} is {stated}, not {' or '.join(known)}"
        yield from (each for each in changes_in(model, datalog) if each not in self.variations)
        if datalog.tests:
            yield from (f"test {t} is gone" for t in self.usual_tests if t not in datalog.tests)


class HoldLimits(Section):
    wafers: Rates
    lots: Rates
    program: Program
    # The same, with each die by its first failing result. None in format 3.
    wafers_before_retests: Rates | None = None
    lots_before_retests: Rates | None = None
    # Neither is in format 3. Levels are by the step that datalogs state, with "" for none.
    levels: dict[str, list[Level]] = {}  # noqa: RUF012
    grades: dict[str, Rate] | None = None  # each good bin's share of a wafer's accepted dies

    def most_in_grade(self, name: str, dies: int) -> int:
        rate = (self.grades or {}).get(name, RARE)
        return max(rate.most(dies), int((rate.mean + _GRADE_SWING) * dies))


def new_tests(model: Model, datalog: Datalog) -> list[str]:
    """A new column that has no limits decides nothing, and one that training excluded is known."""
    known = {*model.positions, *(test for test, _ in model.tester.settled or ())}
    return [test for test, bounds in datalog.tests.items() if test not in known and bounds != OPEN]


def changes_in(model: Model, datalog: Datalog) -> Iterator[str]:
    """A datalog's changes of its tests and limits."""
    yield from (f"test {test} is new" for test in new_tests(model, datalog))
    for test, side, _, stated in moved_limits(model, datalog):
        yield f"the {side} limit of {test} is " + (
            f"{stated:.7g}" if np.isfinite(stated) else "gone"
        )
