from contextlib import closing
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chipqa.log.chips import Chip
from chipqa.log.database import Database
from chipqa.log.latest import latest_chips
from chipqa.log.outcomes import Outcome, add_outcomes
from chipqa.log.query import DecisionQuery
from tests.log.logs import chip, records_of


def decide(database, *chips):
    database.append(records_of([chip(**each._asdict()) for each in chips]))


def fail(database, *chips):
    receipt = add_outcomes(database, [Outcome(each, "burn-in", False) for each in chips])
    return receipt.matched, receipt.unmatched, receipt.ambiguous


def verdicts(database):
    """Oldest first: g for good, b for bad, and - for no outcome."""
    blocks = latest_chips(database, DecisionQuery())
    return "".join("-gb"[n] for block in blocks for n in block.good + 2 * block.bad)[::-1]


@pytest.fixture
def log(tmp_path):
    with closing(Database(f"sqlite:///{tmp_path}/log")) as database:
        yield database


@pytest.mark.parametrize(
    ("logged", "named", "counts", "expected"),
    [
        # Spelt otherwise.
        ([("L", "7", "12"), ("L", "8", "12")], [(" L", "007", "12.0")], (1, 0, 0), "b-"),
        ([("0042", "1", "003")], [("42", "1", "3")], (1, 0, 0), "b"),
        ([(None, None, "003")], [(None, None, "3")], (1, 0, 0), "b"),
        ([("L", "1", "7"), ("L", "1", "007")], [("L", "1", "007")], (1, 0, 0), "-b"),
        ([("L", "1", "7"), ("L", "1", "007")], [("L", "1", "7.0")], (0, 0, 1), "--"),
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
        ([("L", "1", "a", 3, 4), ("L", "1", "b", 3, 4)], [("L", "1", None, 3, 4)], (1, 0, 0), "-b"),
        ([("L", "1", "a", 3, 4), ("L", "2", "b", 3, 4)], [("L", None, None, 3, 4)],
         (0, 0, 1), "--"),
        ([("L", "1", "a", 3, 4), ("L", "1", "b", 5, 6)], [("L", "1", "a", 5, 6)], (0, 1, 0), "--"),
    ],
)  # fmt: skip
def test_an_outcome_goes_to_its_own_chip_or_to_none(log, logged, named, counts, expected):
    decide(log, *(Chip(*each) for each in logged))
    assert fail(log, *(Chip(*each) for each in named)) == counts
    assert verdicts(log) == expected


def test_an_outcome_waits_for_its_decision(database):
    assert fail(database, Chip("L", "01", "a\0"), Chip("L", "1", "b", 3, 4)) == (0, 2, 0)
    decide(database, Chip("L", "1", "a\0"), Chip("L", "2", "a\0"), Chip("L", "1", None, 3, 4))
    assert verdicts(database) == "b-b"
    add_outcomes(database, [Outcome(Chip("L", "1", "a\0"), " Burn-in", True)])
    assert verdicts(database) == "g-b"


def test_an_early_outcome_may_leave_the_wafer_open_if_one_chip_fits(database):
    fail(database, Chip("L", None, "a"), Chip(None, None, "07"), Chip("L", None, "twin"))
    ids = ("L", "1", "a"), ("M", "1", "a"), ("M", "1", "7"), ("L", "1", "twin"), ("L", "2", "twin")
    decide(database, *(Chip(*each) for each in ids))
    assert verdicts(database) == "b-b--"
    add_outcomes(database, [Outcome(Chip("L", None, "a"), "burn-in", True)])
    assert verdicts(database) == "g-b--"


def test_more_than_the_index_or_one_transaction_takes(database):
    chips = [Chip("L", str(n % 2), f"c{n}") for n in range(6_000)]
    decide(database, *chips)
    assert fail(database, *(Chip(chip_id=each.chip_id) for each in chips[1:])) == (5_999, 0, 0)
    assert verdicts(database) == "-" + "b" * 5_999


CHIPS = [Chip("L", wafer, chip_id) for wafer in "12" for chip_id in "78"]
OUTCOMES = st.builds(Outcome, st.sampled_from(CHIPS), st.sampled_from("xy"), st.booleans())


@settings(max_examples=30)
@given(st.lists(st.lists(OUTCOMES, max_size=4), max_size=4), st.integers(0, 4))
def test_each_stage_keeps_its_last_outcome_and_any_failure_is_bad(files, sent_early):
    with TemporaryDirectory() as folder, closing(Database(f"sqlite:///{folder}/log")) as database:
        for number, file in enumerate(files[:sent_early]):
            padded = [
                o._replace(chip=o.chip._replace(wafer="0" * number + o.chip.wafer)) for o in file
            ]
            add_outcomes(database, padded)
        decide(database, *CHIPS)
        for file in files[sent_early:]:
            add_outcomes(database, file)
            add_outcomes(database, file)
        found = verdicts(database)

    stages = {each: {} for each in CHIPS}
    for outcome in (outcome for file in files for outcome in file):
        stages[outcome.chip][outcome.stage] = outcome.good
    assert found == "".join("bg"[all(s.values())] if s else "-" for s in stages.values())
