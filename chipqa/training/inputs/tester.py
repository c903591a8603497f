"""What training learns of the tester: its bins, and whether to take its word."""

import numpy as np

from chipqa.core.chips import Chips
from chipqa.core.specs import SIDES
from chipqa.core.verdicts import KnownBins, bin_name, good_values, names_a_bin
from chipqa.model.datalogs import MovedLimit
from chipqa.model.tester import TesterRules, Unmeasured


def tester_rules(chips: Chips) -> TesterRules:
    """The tester's rules, for a model that is only these chips' limits."""
    unmeasured: Unmeasured = "reject" if _has_tighter_limits(chips) else "accept_within_limits"
    return TesterRules(_known_bins(chips), unmeasured, chips.reading.settled)


def _known_bins(chips: Chips) -> KnownBins | None:
    """The good and the failing bins. None unless the bins give the files' own verdicts."""
    own, bins, column = chips.own_verdicts, chips.bins.map(bin_name), chips.reading.bin_column
    is_the_label = names_a_bin(chips.label.column)
    good, failing = (
        frozenset(bins.values[code] for code in np.unique(bins.codes[among & bins.given]))
        for among in (chips.label.good if is_the_label else own.good, own.bad)
    )
    if column is None or not good or (good & failing and not is_the_label):
        return None
    if not is_the_label:
        return KnownBins(column, good, failing)
    stated = filter(None, map(bin_name, good_values(chips.label.accept)))  # some may be unseen
    return KnownBins(column, good.union(stated), None)


def _has_tighter_limits(chips: Chips) -> bool:
    """Whether the user gave a limit that the tester did not hold the chips to."""
    return any(
        learnt != stated and not MovedLimit(test.name, side, learnt, stated).is_tighter
        for datalog in chips.identity["datalog"].values
        for test in chips.tests
        if test.name in datalog.tests
        for side, learnt, stated in zip(SIDES, test.bounds, datalog.tests[test.name], strict=True)
        if (test.name, side) in chips.reading.settled
    )
