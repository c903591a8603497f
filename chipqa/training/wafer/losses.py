"""What the wafer step costs and stops on unseen dies, in figures and in words."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from chipqa.core.arrays import Flags
from chipqa.core.binomial import Estimate, proportion
from chipqa.core.chips import Chips
from chipqa.core.specs import NO_TEST, TestSpec
from chipqa.core.text import listed, percent
from chipqa.training.evaluation import design_effect
from chipqa.training.wafer.measuring import Measured
from chipqa.wafer.step import RULES, SCREENS, Findings

# The step's three parts. Only the second is within the budget.
PLAIN, BUDGETED, LEARNT = "dpat", "screen", "regression"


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
    spread: tuple[float, float] | None  # the least and the most that a held-out group lost

    @classmethod
    def of(cls, chips: Chips, measured: Measured, found: Mapping[str, Sequence[Findings]]) -> Self:
        """`found` is by part, in the order of the rules, and its dies are among the measured."""
        folds, good = measured.folds, measured.good
        taken = np.zeros(len(good), np.bool_)
        counts, parts = Counter[tuple[str, int, int]](), dict[str, Flags]()
        for part, findings in found.items():
            before = taken.copy()
            for each in findings:
                new = each.tests[~taken[each.dies] & good[each.dies]]
                counts.update((part, each.rule, test) for test in new.tolist())
                taken[each.dies] = True
            parts[part] = taken & ~before

        spread = None
        if folds.groups is not None:
            lost, sizes = (np.bincount(folds.groups, each) for each in (taken & good, good))
            shares = lost[sizes > 0] / sizes[sizes > 0]
            spread = float(shares.min()), float(shares.max())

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
            spread,
        )

    def of_part(self, part: str) -> str:
        loss, rules = self.parts[part], "; ".join(self._by_rule(part))
        interval = f"95% interval {percent(loss.low)} to {percent(loss.high)}"
        text = f"loses {percent(loss.value)} of the good dies ({interval})"
        return f"{text}: {rules}" if rules and part != LEARNT else text

    @property
    def on_average(self) -> str:
        if self.spread is None:
            return "That is an average, and a single lot or wafer may lose several times as much."
        least, most = map(percent, self.spread)
        return f"That is an average: the {self.method} each lost from {least} to {most} in all."

    def _by_rule(self, part: str) -> Iterator[str]:
        for rule in SCREENS:
            if own := [loss for loss in self.by_test if (loss.part, loss.rule) == (part, rule)]:
                tests = (f"{e.test.name} {percent(e.dies / self.good)}" for e in own if e.test)
                share, named = sum(loss.dies for loss in own) / self.good, listed(tests, 3)
                yield f"{rule} {percent(share)}" + (f" ({named})" if named else "")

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
            "spread": self.spread,
        }
