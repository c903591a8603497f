import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from chipqa.core.errors import InputError
from chipqa.core.specs import TestSpec
from chipqa.files.options import Expected, ReadOptions
from chipqa.files.reading import read_outcomes, read_to_decide, read_to_train
from chipqa.training.inputs import LeftOut, usable
from tests.files.samples import save

SORT = "chip_id,result\nA1,pass\nA2,pass\nA3,pass\nA4,fail\nA5,fail\nA6,pass\n"
DIES = "lot,wafer,x,y,part_id,result\n" + "".join(
    f"L1,{wafer},{x},5,{x},pass\n" for wafer in (7, 8) for x in (1, 2)
)


def joined(folder, chips, later, unlisted_good=False, label=None, accept=None):
    """The chips, each with its position as its score, joined to the later verdicts."""
    header, *rows = chips.splitlines()
    text = f"vref,{header}\n" + "".join(f"{n}.5,{row}\n" for n, row in enumerate(rows))
    options = ReadOptions(
        tests=["vref"],
        labels=save(folder, later, "later.csv"),
        outcome_label=label,
        outcome_accept=accept,
        unlisted="good" if unlisted_good else None,
    )
    return read_to_train(save(folder, text, "sort.csv"), options)


def verdicts(chips):
    """`+` for a good chip, `-` for a bad one, and a gap for one that was left out."""
    chips = usable(chips)[0]
    found = dict(zip(chips.scores[:, 0].astype(int), chips.good, strict=True))
    return "".join({True: "+", False: "-", None: " "}[found.get(n)] for n in range(max(found) + 1))


def test_a_failure_at_any_stage_makes_a_chip_bad(tmp_path):
    later = "chip_id,result\nA1,pass\nA2,fail\nA3,pass\nA3,fail\nA4,pass\nB9,fail\nA6,\n"
    chips = joined(tmp_path, SORT, later)
    assert verdicts(chips) == "+----"
    assert chips.reading.joined == {"matched": 5, "unmatched": 1, "conflicting": 2}
    assert usable(chips)[1] == [LeftOut("no outcome", 1, 0)]
    assert [source.name for source in chips.reading.files] == ["sort.csv", "later.csv"]


@pytest.mark.parametrize(
    "later",
    [
        "chip_id\nA2\nA3\n",
        "A2\nA3\n",
        "A2,fail\nA3,fail\nA1,pass\n",
        "Part Number,Serial Number\nLDO1,A2\nLDO1,A3\nLDO2,B7\n",
        "serial,customer\nA2,Acme\nA3,Bolt\n",
        "RMA_no,serial,qty\n1,A2,1\n2,A3,1\n",
        "serial,returned\nA2,yes\nA3,yes\n",
        "serial,fail_code\nA2,1\nA3,17\n",
        "serial,result\nA2,fail\nA3,fail\n",
        "serial,result\nA1,pass\nA2,fail\nA3,fail\n",
    ],
)
def test_a_list_of_returns(tmp_path, later):
    assert verdicts(joined(tmp_path, SORT, later, unlisted_good=True)) == "+----+"


def test_a_list_of_returns_whose_status_may_be_a_verdict_says_how_to_go_on(tmp_path):
    with pytest.raises(InputError, match="remove that column if every listed chip is bad"):
        joined(tmp_path, SORT, "serial,status\nA2,open\nA3,closed\n", unlisted_good=True)


def test_chips_need_no_label_of_their_own(tmp_path):
    chips = joined(tmp_path, "serial\nA1\nA2\nA3", "serial,burn_in\nA2,1\nA1,0\n")
    assert (verdicts(chips), chips.truth.column, chips.truth.accept) == ("-+", "burn_in", "1")


def test_an_unclear_verdict_has_options_of_its_own(tmp_path):
    later = "chip_id,ft_bin,bi_bin\nA1,1,1\nA2,1,4\n"
    with pytest.raises(InputError, match=r"--outcome-label COLUMN.*--outcome-accept VALUE"):
        joined(tmp_path, SORT, later)
    assert verdicts(joined(tmp_path, SORT, later, label="bi_bin", accept="1")) == "+- --"


@pytest.mark.parametrize(
    ("chips", "later", "expected"),
    [
        (DIES, "wafer,x,y,ok\n008,1,5,1\n7.0,2.0,5,0\n", " -+"),
        (DIES, "wafer,part_id,ok\n 8 ,001,1\n07,2.0,0\n", " -+"),
        (DIES, "lot,wafer,x,y,ok\nL1,8,1,5,1\nL2,7,2,5,0\n", "  +"),
        (DIES, "wafer,x,y,part_id,ok\n8,1,5,2,1\n7,2,5,1,0\n", " -+"),
        (DIES, "wafer,x,y,part_id,ok\n8,1,5,,1\n7,,,2,0\n", " -+"),
        (DIES + "L1,8,1,5,3,pass\n", "wafer,x,y,ok\n8,1,5,1\n", "    +"),
        ("sn,result\nA1,fail\nA1,pass\n", "sn,ok\nA1,1\n", " +"),
        ("sn,result\n1,fail\n1,pass\n", "sn,ok\n1,1\n", "-+"),
        ("sn,x,y,result\nA1,1,1,pass\nA2,1,2,pass\n", "sn,x,y,ok\nA1,1,2,1\nA2,1,1,0\n", "+-"),
        ("sn,x,y,result\n1,-1,-1,pass\n2,-1,-1,pass\n", "sn,x,y,ok\n2,-1,-1,1\n1,-1,-1,0\n", "-+"),
        ("part_id,serial,result\n1,2,pass\n2,1,pass\n", "serial,ok\n1,1\n2,0\n", "-+"),
        ("sn,result\n1E5,pass\n100000,pass\n", "sn,ok\n100000,1\n1E5,0\n", "-+"),
        (f"sn,result\n{10**19},pass\n{10**19 + 1},pass\n", f"sn,ok\n{10**19 + 1},1\n", " +"),
    ],
    ids=[
        "by place",
        "by id",
        "another lot",
        "parts numbered afresh",
        "each row by what it has",
        "a good die probed twice",
        "a retest",
        "a running number of which one part passed",
        "serial numbers before a board's positions",
        "one place for all",
        "the same column on both sides",
        "no exponents",
        "long ids",
    ],
)
def test_keys(tmp_path, chips, later, expected):
    assert verdicts(joined(tmp_path, chips, later)) == expected


@pytest.mark.parametrize(
    ("chips", "later", "message"),
    [
        (DIES, "x,y,ok\n1,5,1\n", "x 1, y 5.* in later.csv is ambiguous.*wafer '7'.*wafer '8'"),
        (DIES, "part_id,ok\n2,1\n", "ambiguous: it matches 2 chips"),
        (DIES, "wafer,x,y,ok\nW7,1,5,1\n", "no later verdict matches.*'W7'.*wafer '7'"),
        (DIES, "wafer,x,y,part_id,ok\n7,-1,5,1,1\n", "no later verdict matches"),
        (SORT, "x,y,ok\n1,5,1\n", "no later verdict matches.*x 1.*'A1'"),
        ("sn,result\n1,pass\n1,pass\n", "sn,ok\n1,1\n", "ambiguous"),
        (
            "sn,result\n1,pass\n2,pass\n",
            "sn,idd,ok\n1,0.5,1\n2,0.7,1\n",
            "numbered the parts from 1",
        ),
        (SORT + "A7,fail\n", "sn,ok\nA4,1\nA5,1\nA7,1\n", "calls 3 of the 3 matched chips good"),
        ("sn,result\n007,pass\n7,fail\n", "sn,ok\n7,1\n", "ambiguous.*'007'.*'7'"),
        ("sn,result\n7,pass\n8,pass\n", "sn,ok\n7,1\n007,0\n", "'7'.*'007'.* are ambiguous"),
        (SORT, "lot,sn,ok\nL1,A1,1\nL2,A1,0\n", "'L1'.*'L2'.* are ambiguous"),
        (SORT, "sn,hours\nA1,1.5\n", "--outcome-label COLUMN or.*--unlisted good"),
        (SORT, "hours,ok\n1.5,1\n", "does not say which chip"),
        (SORT, "sn,ok\nA1,1\n,0\n", "line 3 has a verdict but no chip_id"),
        (SORT, "sn,target\nA1,1\nA2,0\nA3,0\nA6,0\n", "--outcome-accept"),
    ],
)
def test_doubtful_joins_are_refused(tmp_path, chips, later, message):
    with pytest.raises(InputError, match=message):
        joined(tmp_path, chips, later)


@pytest.mark.parametrize(
    ("later", "message"),
    [
        ("sn,burn_in\nA1,1\nA2,0\n", "could be a verdict; name it with --outcome-label"),
        ("sn,result\nA1,fail\nA2,\n", "1 chip with no result"),
    ],
)
def test_doubtful_returns_are_refused(tmp_path, later, message):
    with pytest.raises(InputError, match=message):
        joined(tmp_path, SORT, later, unlisted_good=True)


DIE = st.tuples(st.integers(1, 2), st.integers(1, 3), st.integers(-2, 2), st.integers(0, 1))


@settings(max_examples=25)
@given(
    st.dictionaries(DIE, st.booleans()),
    st.lists(st.tuples(DIE, st.booleans(), st.sampled_from(["{}", "00{}", " {}.0"]))),
    st.booleans(),
)
def test_the_join_agrees_with_a_plain_lookup(tmp_path_factory, passed, rows, unlisted_good):
    passed, rows = {(9, 9, 9, 9): True} | passed, [((9, 9, 9, 9), True, "{}"), *rows]
    assume(sum(not passed.get(die, True) for die in {die for die, _, _ in rows}) < 3)
    header = "lot,wafer,x,y,passed\n"
    chips = "".join(f"L{n},{w},{x},{y},{ok:d}\n" for (n, w, x, y), ok in passed.items())
    later = "".join(f"L{n},{form.format(w)},{x},{y},{ok:d}\n" for (n, w, x, y), ok, form in rows)
    expected = ""
    for die, ok in passed.items():
        said = [good for where, good, _ in rows if where == die]
        expected += "-" if not (ok and all(said)) else "+" if said or unlisted_good else " "
    folder = tmp_path_factory.mktemp("join")
    found = joined(folder, header + chips, header + later, unlisted_good=unlisted_good)
    assert verdicts(found) == expected.rstrip()
    assert found.reading.joined["matched"] == sum(die in passed for die, _, _ in rows)


def test_outcomes_keep_their_spelling_and_their_stage(tmp_path):
    text = "lot,chip_id,good,stage\nL1, 007 ,true,burn-in\nL1,8,,field\nL1,9,false,\n"
    outcomes = read_outcomes(save(tmp_path, text))
    assert outcomes.identity["chip_id"].tolist() == ["007", "9"]
    assert outcomes.identity["lot"].tolist() == ["L1", "L1"]
    assert (outcomes.good.tolist(), outcomes.identity["stage"].tolist()) == (
        [1, 0],
        ["burn-in", None],
    )


def test_later_verdicts_may_be_a_frame(tmp_path):
    later = ReadOptions(labels=pd.DataFrame({"serial": ["A1", "A2"], "result": ["pass", "fail"]}))
    path = save(tmp_path, "serial,vref\nA1,1.1\nA2,1.2\n")
    assert read_to_train(path, later).good.tolist() == [True, False]
    unclear = save(tmp_path, "serial,vref,failure\nA1,1.1,0\nA2,1.2,1\n")
    with pytest.raises(InputError, match="speaks of failures"):
        read_to_decide(unclear, Expected([TestSpec("vref")]), later)
