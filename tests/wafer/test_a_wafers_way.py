"""From a folder of datalogs to a map, against the rules written out plainly, die by die."""

from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import chipqa
from tests.wafer.probing import (
    BINNED,
    LEAKY,
    OUTLIER,
    PLACES,
    STEPS,
    UNLOGGED,
    good_dies,
    probe,
)

FAILS = LEAKY, BINNED
TROUBLED = PLACES[10::9]  # far enough apart to make no bad neighbourhood


class Run(NamedTuple):
    step: str
    started: int
    is_marked: bool
    records: list  # of (place, fate)

    @property
    def last(self):
        return dict(self.records)


@pytest.fixture(scope="module")
def model(two_steps):
    return chipqa.load(two_steps, "hot")


def is_retest(run, runs):
    others = [other.last for other in runs if other is not run and not other.is_marked]
    results = [(place, fate) for other in others for place, fate in other.items()]
    failed = {place for place, fate in results if fate in FAILS}
    passed = [place for place, fate in results if fate not in FAILS]
    is_of_fails = len(failed.intersection(run.last)) > len(run.last) / 2
    spares_passes = len(run.last.keys() & passed) <= len(passed) / 2
    later = [other for other in runs if 0 < run.started < other.started and not other.is_marked]
    is_earlier = any(other.last.get(place) in FAILS for other in later for place in run.last)
    is_smaller = any(len(run.last) < len(other) for other in others if run.last.keys() & other)
    is_a_part = is_smaller and run.last.keys() <= {place for place, _ in results}
    return run.is_marked or (is_of_fails and spares_passes and (is_a_part or not is_earlier))


def fate_at_step(place, runs):
    """Whether the step accepts the die, or None if it has no result."""
    own = [run for run in runs if place in run.last]
    retests = [run for run in own if is_retest(run, runs)]
    newest = max((run.started for run in retests), default=0)
    standing = [run for run in retests if run.started in (0, newest)] or own
    if any(run.last[place] in FAILS for run in standing):
        return False
    return all((place, OUTLIER) not in run.records for run in own) if own else None


def oracle(runs):
    """The good dies, and whether any die still lacks a step."""
    at_steps = [[run for run in runs if run.step == step] for step in STEPS]
    fates = {place: [fate_at_step(place, own) for own in at_steps] for place in PLACES}
    is_incomplete = any(None in own and False not in own for own in fates.values())
    return {place for place, own in fates.items() if all(own)}, is_incomplete


@st.composite
def days(draw):
    """Whole passes, parts of them and reprobes, of which some are marked, on any clocks."""
    fates = st.sampled_from([None, None, LEAKY, BINNED, OUTLIER, UNLOGGED])
    some = st.lists(st.sampled_from(TROUBLED), min_size=1, max_size=6, unique=True)

    def run(step, places):
        troubles = {place: draw(fates) for place in TROUBLED if place in places}
        if len(places) > 40 and draw(st.integers(0, 7)) == 7:  # it makes no contact
            troubles |= dict.fromkeys(places[draw(st.sampled_from([0, 8])) :], BINNED)
        records = [(place, troubles.get(place)) for place in places]
        # A datalog that passes its only place twice is a handler's, and that place no die's.
        again = draw(st.lists(st.sampled_from(places), max_size=2 if len(places) > 1 else 0))
        records += [(place, draw(fates) if place in TROUBLED else None) for place in again]
        return Run(step, draw(st.sampled_from([0, 100, 200, 300])), draw(marks), records)

    runs = []
    for step in STEPS:
        marks = st.just(False)
        cut = draw(st.sampled_from([97, 97, 97, 60]))
        runs += [run(step, PLACES[:cut])] if step == "HOT" or draw(st.integers(0, 5)) < 5 else []
        marks = st.booleans()
        others = st.one_of(some, some, st.sampled_from([PLACES, PLACES[60:], PLACES[50:]]))
        runs += [run(step, places) for places in draw(st.lists(others, max_size=3))]
    return runs


@settings(max_examples=150)
@given(days(), st.randoms(use_true_random=False))
def test_no_die_is_good_that_should_not_be_in_any_order(model, tmp_path_factory, runs, random):
    folder = tmp_path_factory.mktemp("day")
    files = [
        probe(folder / f"{n}.stdf", records, step=step, started=started, retest=" Y"[is_marked])
        for n, (step, started, is_marked, records) in enumerate(runs)
    ]
    results = []
    for order in (files, random.sample(files, len(files))):
        screened = model.screening(order)
        is_mapped = bool(screened.write_maps(folder / "maps"))
        (released,) = screened.write_maps(folder / "released", force=True)
        results.append((released.read_text(), [hold.message for hold in screened.holds]))
    assert results[0] == results[1]

    good, is_incomplete = oracle(runs)
    causes = {hold.cause for hold in screened.holds}
    assert is_mapped == (not causes)
    if "unjudged" in causes:  # too few dies pass for a screen, so no outlier is found
        assert good_dies(released) - set(TROUBLED) == good - set(TROUBLED)
    else:
        assert (good_dies(released), "incomplete" in causes) == (good, is_incomplete)


@pytest.mark.parametrize("dies", [97, 80])
@pytest.mark.parametrize(("started", "is_marked"), [(100, False), (100, True), (300, False)])
def test_a_later_pass_that_fails_every_die_stands(model, tmp_path, dies, started, is_marked):
    """Unless the pass that accepts them is marked as a retest, or came after it."""
    dead = PLACES[:dies]
    files = [
        probe(tmp_path / "good.stdf", started=started, retest=" Y"[is_marked]),
        probe(tmp_path / "dead.stdf", [(place, BINNED) for place in dead], started=200),
        probe(tmp_path / "cold.stdf", step="COLD"),
    ]
    (released,) = model.screening(files).write_maps(tmp_path / "maps", force=True)
    assert good_dies(released) & set(dead) == (set(dead) if is_marked or started > 200 else set())
