from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chipqa.log.database import Database
from tests.log.logs import DECIDER, chip, chips_in, records_of, send_outcomes

FIELDS = "lot", "wafer", "chip_id", "x", "y"


def named(name):
    return dict(zip(FIELDS, name, strict=False))


def decide(database, *names, model="default"):
    database.append(records_of([chip(**named(n)) for n in names], DECIDER._replace(model=model)))


def tell(database, *names, good=False, stage="burn-in", correct=False):
    outcomes = [named(name) | {"good": good, "stage": stage} for name in names]
    return send_outcomes(database, outcomes, correct=correct)


def fail(database, *names):
    receipt = tell(database, *names)
    return receipt.matched, receipt.unmatched, receipt.ambiguous


def verdicts(database):
    """Oldest first: g for good, b for bad, and - for no outcome."""
    return "".join("-gbb"[verdict] for verdict in chips_in(database, "verdict"))


@pytest.mark.parametrize(
    ("logged", "named", "counts", "expected"),
    [
        # Spelt otherwise.
        ([("L", "7", "12"), ("L", "8", "12")], [(" L", "007", "12.0")], (1, 0, 0), "b-"),
        ([("0042", "1", "003")], [("42", "1", "3")], (1, 0, 0), "b"),
        ([(None, None, "003")], [(None, None, "3")], (1, 0, 0), "b"),
        ([("L", "1", "7"), ("L", "1", "007")], [("L", "1", "7.0")], (1, 0, 0), "b"),
        # One side lacks the lot or the wafer.
        ([("L", "1", "a"), ("L", "2", "b")], [(None, None, "b")], (1, 0, 0), "-b"),
        ([("L", "1", "a"), ("M", "1", "a")], [("M", None, "a")], (1, 0, 0), "-b"),
        ([("L", "1", "a"), ("L", "2", "a")], [("L", None, "a")], (0, 0, 1), "--"),
        ([("L", "1", "7"), ("L", "2", "07")], [("L", None, "7")], (0, 0, 1), "--"),
        ([(None, None, "a")], [("L", "1", "a")], (1, 0, 0), "b"),
        ([(None, None, "a")], [("L", "1", "a"), ("L", "2", "a")], (0, 0, 2), "-"),
        ([("L", "1", "a")], [("M", "1", "a"), ("L", "2", "a")], (0, 2, 0), "-"),
        # By place.
        ([("L", "1", "a", -1, 0), ("L", "1", "b", -2, 0)], [("L", "1", None, -2, 0)],
         (1, 0, 0), "-b"),
        ([("L", "1", None, 3, 4)], [("L", "1", "a", 3, 4)], (1, 0, 0), "b"),
        ([("L", "1", "a", 3, 4)], [(None, "1", None, 3, 4)], (1, 0, 0), "b"),
        ([("L", "1", "a", 3, 4), ("L", "1", "b", 3, 4)], [("L", "1", None, 3, 4)], (1, 0, 0), "b"),
        ([("L", "1", "a", 3, 4), ("L", "2", "b", 3, 4)], [("L", None, None, 3, 4)],
         (0, 0, 1), "--"),
        ([("L", "1", "a", 3, 4), ("L", "1", "b", 5, 6)], [("L", "1", "a", 5, 6)], (1, 0, 0), "b-"),
        # Final test has numbers of its own.
        ([("L", "1", "1", 3, 4), ("L", "1", "2", 5, 6)], [("L", "1", "1", 5, 6)], (1, 0, 0), "-b"),
    ],
)  # fmt: skip
def test_an_outcome_goes_to_its_own_chip_or_to_none(tmp_path, logged, named, counts, expected):
    with closing(Database(tmp_path / "after")) as log:
        decide(log, *logged)
        assert (fail(log, *named), verdicts(log)) == (counts, expected)
    with closing(Database(tmp_path / "before")) as log:
        for name in named:
            fail(log, name)
        for name in logged:
            decide(log, name)
        assert verdicts(log) == expected


def test_an_outcome_waits_for_its_decision(database):
    assert fail(database, ("L", "01", "a\0"), ("L", "1", "b", 3, 4), ("", "2", "", 5, 6)) == (
        0,
        3,
        0,
    )
    decide(database, ("L", "1", "a\0"), ("L", "2", "a\0"), ("L", "1", None, 3, 4))
    decide(database, ("M", "2", None, 5, 6))
    assert verdicts(database) == "b-bb"


def test_only_a_correction_of_its_stage_turns_a_bad_outcome_good(database):
    decide(database, ("L", "1", "a", 3, 4))
    fail(database, ("L", "1", None, 3, 4), (None, None, "early"))
    assert tell(database, ("L", "1", "a"), good=True).conflicting == 1
    assert tell(database, ("L", "1", "a"), good=True, stage="field", correct=True).conflicting == 1
    assert verdicts(database) == "b"
    both = ("L", "1", "a"), (None, None, "early")
    assert tell(database, *both, good=True, stage=" Burn-in", correct=True).conflicting == 0
    decide(database, ("L", "1", "early"))
    assert verdicts(database) == "gg"


def test_outcomes_of_two_wafers_in_two_requests_are_of_no_chip_that_has_none(database):
    decide(database, ("L", None, "a"))
    assert tell(database, ("L", "1", "a"), good=True).matched == 1
    assert (fail(database, ("L", "2", "a")), verdicts(database)) == ((0, 0, 1), "-")
    decide(database, ("L", "2", "a"))
    assert verdicts(database) == "gb"


def test_another_product_inherits_no_outcome_but_another_step_of_the_lot_does(database):
    decide(database, (None, None, "a"), ("L", None, "b"))
    fail(database, (None, None, "a"), ("L", None, "b"))
    decide(database, (None, None, "a"), ("L", None, "b"), model="other")
    assert verdicts(database) == "bb-b"
    assert (fail(database, (None, None, "a")), verdicts(database)) == ((0, 0, 1), "bb-b")


def test_an_escape_stays_known_when_later_lots_use_its_number(log):
    decide(log, ("first", None, "7"))
    fail(log, (None, None, "7"))
    for lot in range(25):
        decide(log, (lot, None, "7"))
    assert verdicts(log) == "b" + "-" * 25
    assert tell(log, (None, None, "7"), good=True).ambiguous == 1


def test_a_placeholder_gives_each_chip_its_own_outcome(log):
    for number in range(14):
        decide(log, ("L", "1", number, 0, 0))
        tell(log, ("L", "1", number, 0, 0), good=number % 7 > 0)
    assert verdicts(log) == "bgggggg" * 2


def test_more_than_one_transaction_takes(database):
    decide(database, *(("L", n % 2, f"{50_000 + n:08}") for n in range(2_500)))
    assert fail(database, *((None, None, 50_000 + n) for n in range(1, 2_500))) == (2_499, 0, 0)
    assert verdicts(database) == "-" + "b" * 2_499


DIES = [(lot, wafer, f"{wafer}-{x}", x, 0) for lot, wafer in ("L1", "L2", "M1") for x in (0, 1)]
NAMES = st.builds(
    lambda die, blanks: tuple(None if at in blanks else value for at, value in enumerate(die)),
    st.sampled_from(DIES),
    st.sampled_from([(), (0,), (1,), (2,), (0, 2), (1, 2), (3, 4), (0, 1, 3, 4)]),
)


@settings(max_examples=40)
@given(
    st.lists(st.lists(st.tuples(NAMES, st.booleans()), max_size=3), max_size=5), st.integers(0, 5)
)
def test_any_failure_is_bad_however_the_outcomes_are_split_and_ordered(
    emptied, requests, sent_early
):
    database = emptied()
    for number, request in enumerate([*requests, *[[]] * 6]):
        if number == sent_early:
            for die in DIES:
                decide(database, die)
        send_outcomes(database, [named(name) | {"good": good} for name, good in request])
    found = verdicts(database)

    said = {die: [] for die in DIES}
    for name, good in (outcome for request in requests for outcome in request):
        fitting = [d for d in DIES if all(a in (None, b) for a, b in zip(name, d, strict=True))]
        if len(fitting) == 1:
            said[fitting[0]].append(good)
    assert found == "".join("bg"[all(own)] if own else "-" for own in said.values())


@pytest.mark.parametrize("is_early", [False, True])
def test_a_die_has_its_outcomes_under_each_of_its_ids(log, is_early):
    decide(log, ("L", "1", "a", 3, 4))
    if is_early:
        fail(log, ("L", "1", "a"))
    decide(log, ("L", "1", "b", 3, 4), model="other")
    if not is_early:
        fail(log, ("L", "1", "a"))
    assert verdicts(log) == "bb"
