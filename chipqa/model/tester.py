"""What a model takes from the tester, besides the limits that it was trained with."""

from dataclasses import dataclass
from typing import Annotated, Literal

from chipqa.core.identity import Coded
from chipqa.core.section import stored, stored_as
from chipqa.core.verdicts import KnownBins, Verdicts

# For a chip with no score at all that the tester passed. The last accepts it unless its datalog
# shows that the tester held it to wider limits than the model's.
Unmeasured = Literal["accept", "reject", "accept_within_limits"]
Settled = Annotated[
    frozenset[tuple[str, str]],
    stored_as(
        list[dict[str, str]],
        lambda limits, _: frozenset((limit["test"], limit["side"]) for limit in limits),
        lambda limits: [{"test": test, "side": side} for test, side in sorted(limits)],
    ),
]


@stored
@dataclass(frozen=True)
class TesterRules:
    __test__ = False  # pytest would take it for a class of tests

    bins: KnownBins | None = None
    unmeasured: Unmeasured = "reject"
    # (test, side) on which the user overruled the files in training. Formats 1 and 2 did not record
    # these, so their models have None, and apply no file's limits.
    settled: Settled | None = None

    def verdicts(self, flags: Verdicts, bins: Coded) -> Verdicts:
        return self.bins.verdicts(bins, flags) if self.bins else flags
