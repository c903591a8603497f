"""What the wafer step costs and stops on unseen dies, in figures and in words."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from chipqa.core.arrays import Flags, Indices
from chipqa.core.binomial import Estimate, proportion
from chipqa.core.chips import Chips
from chipqa.core.specs import NO_TEST, TestSpec
from chipqa.core.text import listed, percent
from chipqa.training.evaluation import design_effect
from chipqa.training.wafer.measuring import Measured
from chipqa.wafer.step import RULES, SCREENS, Rule

# The step's three parts. Only the second is within the budget.
PLAIN, BUDGETED, LEARNT = "dpat", "screen", "regression"


class Rejects(NamedTuple):
    """Of one rule, among the measured dies."""

    part: str
    rule: Rule
    dies: Flags
    tests: Indices


class Loss(NamedTuple):
    """A die counts for the first rule that rejects it."""

    part: str
    rule: str
    test: TestSpec | None
    dies: int


@dataclass(frozen=True, eq=False)
class Losses:
    method: str
    good: int  # the dies that the shares are of
    total: Estimate
    parts: dict[str, Estimate]
    by_test: list[Loss]  # the largest first
    excursion: float | None  # the loss of a fold of lots or wafers that is in no other figure
    overall: float  # the total, with that fold too
    bad: int  # chips in spec that failed later
    stopped: int

    @classmethod
    def of(cls, chips: Chips, measured: Measured, found: Sequence[Rejects], budget: float) -> Self:
        folds, good = measured.folds, measured.good
        budgeted = np.any([good & False, *(e.dies for e in found if e.part == BUDGETED)], axis=0)
        excursion = None
        if folds.held_out and budgeted[good].mean() > budget:
            lost, sizes = (np.bincount(folds.of_chip, each) for each in (budgeted & good, good))
            shares = lost / sizes.clip(1)
            excursion, good = float(shares.max()), good & (folds.of_chip != shares.argmax())

        taken = np.zeros(len(good), np.bool_)
        counts, parts = Counter[tuple[str, int, int]](), dict[str, Flags]()
        for part, rule, dies, tests in found:
            new = dies & ~taken
            counts.update((part, rule, test) for test in tests[new & good].tolist())
            parts[part], taken = parts.get(part, False) | new, taken | new

        def share(lost: Flags) -> Estimate:
            effect = design_effect(lost, good, folds.groups)
            return proportion((lost & good).sum() / effect, good.sum() / effect)

        return cls(
            f"held-out {folds.held_out or 'chips'}",
            int(good.sum()),
            share(taken),
            {part: share(lost) for part, lost in parts.items()},
            [
                Loss(part, RULES[rule], None if test == NO_TEST else chips.tests[test], count)
                for (part, rule, test), count in counts.most_common()
            ],
            excursion,
            float(taken[measured.good].mean()),
            int((~measured.good).sum()),
            int((taken & ~measured.good).sum()),
        )

    def of_part(self, part: str) -> str:
        loss, rules = self.parts[part], "; ".join(self._by_rule(part)) * (part != LEARNT)
        interval = f"95% interval {percent(loss.low)} to {percent(loss.high)}"
        return f"loses {percent(loss.value)} of the good dies ({interval})" + f": {rules}" * bool(
            rules
        )

    @property
    def caveat(self) -> str:
        if self.excursion is None:
            return ""
        return (
            f" That leaves out one fold, unlike all others, which lost {percent(self.excursion)}. "
            "The cuts now allow for its like; another such wafer would be held."
        )

    @property
    def with_excursion(self) -> str:
        unusual = f"the {self.method} that are unlike all others"
        return f", or {percent(self.overall)} with {unusual}" * (self.excursion is not None)

    def _by_rule(self, part: str) -> Iterator[str]:
        for rule in SCREENS:
            if own := [loss for loss in self.by_test if (loss.part, loss.rule) == (part, rule)]:
                tests = (f"{e.test.name} {percent(e.dies / self.good)}" for e in own if e.test)
                share, named = sum(loss.dies for loss in own) / self.good, listed(tests, 3)
                yield f"{rule} {percent(share)}" + f" ({named})" * bool(named)

    def as_object(self) -> dict[str, Any]:
        return {
            "method": self.method,
            "good": self.good,
            "loss": self.total.model_dump(),
            "parts": {part: loss.model_dump() for part, loss in self.parts.items()},
            "by_test": [
                {"part": part, "rule": rule, "test": test and test.name, "loss": dies / self.good}
                for part, rule, test, dies in self.by_test
            ],
            "excursion": self.excursion,
            "overall": self.overall,
            "bad": self.bad,
            "stopped": self.stopped,
        }
