"""Training datalogs whose test programs differ: by their steps, or by their revisions."""

from collections.abc import Sequence

import numpy as np

from chipqa.core.arrays import Flags
from chipqa.core.chips import Chips
from chipqa.core.errors import InputError, parameter
from chipqa.core.identity import numbered
from chipqa.core.revisions import of_newest_revisions
from chipqa.core.specs import OPEN, Bounds, beyond
from chipqa.core.text import listed, natural_order
from chipqa.model.datalogs import moved_limits
from chipqa.model.decision import Model
from chipqa.model.limits import Limits
from chipqa.model.regression import Regression
from chipqa.model.tester import TesterRules


class SeveralStepsError(InputError):
    """One model would hold each step's chips to the others' limits."""

    def __init__(self, cause: str, steps: Sequence[str], part_type: str | None) -> None:
        super().__init__(
            f"{cause}. Train one for each {parameter('step')}, all with one "
            f"{parameter('product')}, and save them under different names"
        )
        self.cause, self.steps, self.part_type = cause, steps, part_type


def check_steps(chips: Chips) -> None:
    datalogs = of_newest_revisions(chips.identity["datalog"].distinct())
    steps = sorted({datalog.step for datalog in datalogs if datalog.step}, key=natural_order)
    parts = {datalog.part_type for datalog in datalogs}
    part_type = parts.pop() if len(parts) == 1 else None
    if len(steps) < 2 and len(programs := _programs_on_the_same_chips(chips)) > 1:
        cause = f"most chips were tested by each of the programs {listed(map(repr, programs))}"
        cause += ", so those are steps, and each needs a model of its own"
        raise SeveralStepsError(cause, programs, part_type)
    rules = TesterRules(settled=chips.reading.settled)
    tightest = Model(Limits.of(chips.tests), Regression.constant(0.0), tester=rules)
    for step in steps if len(steps) > 1 else ():
        moved = [list(moved_limits(tightest, each)) for each in datalogs if each.step == step]
        if all(moved):
            test = next(str(each) for each in chips.tests if each.name == moved[0][0].test)
            raise SeveralStepsError(
                f"the steps {listed(map(repr, steps))} have different limits, as for {test}, so "
                "each needs a model of its own",
                steps,
                part_type,
            )


def _programs_on_the_same_chips(chips: Chips) -> list[str]:
    """Many testers state no step, and then hot and cold sort look like a test and its retest."""
    records, retested, _ = chips.retests_or_empty()
    programs = records.identity["datalog"].map(lambda datalog: datalog.program)
    pairs = np.unique(numbered(retested, programs.codes)[programs.given], return_index=True)[1]
    by_several = np.count_nonzero(np.bincount(retested[programs.given][pairs]) > 1)
    return sorted(programs.distinct(), key=natural_order) if 2 * by_several > len(chips) else []


def in_newest_revisions(chips: Chips) -> Flags:
    """The tests that no revision has since dropped."""
    datalogs = chips.identity["datalog"].distinct()
    kept = {test for datalog in of_newest_revisions(datalogs) for test in datalog.tests}
    dropped = {test for datalog in datalogs for test in datalog.tests} - kept
    return np.array([test.name not in dropped for test in chips.tests])


def by_earlier_limits(chips: Chips) -> Flags:
    """The chips of earlier revisions that the newest one's limits would have judged otherwise."""
    found, datalogs = np.zeros(len(chips), np.bool_), chips.identity["datalog"]
    earlier = set(datalogs.values).difference(of_newest_revisions(datalogs.distinct()))
    limits = datalogs.map(
        lambda d: tuple(d.tests.get(t.name, OPEN) for t in chips.tests) if d in earlier else None
    )
    for code, then in enumerate(limits.values):
        rows, now = limits.codes == code, [test.bounds for test in chips.tests]
        found[rows] = _out_of_spec(chips, rows, then) != _out_of_spec(chips, rows, now)
    return found


def _out_of_spec(chips: Chips, rows: Flags, bounds: Sequence[Bounds]) -> Flags:
    return np.asarray(beyond(chips.scores[rows], *np.transpose(bounds)).any(axis=1))
