import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chipqa.core.errors import InputError
from chipqa.files.layout import Layout
from chipqa.files.reading import read_outcomes
from chipqa.files.salvage import remains_of
from tests.files.samples import names, read, save, to_train

DIES = [(x, y) for y in range(-6, 7) for x in range(-6, 7) if x * x + y * y <= 41]
WAFER, SHOT, WITHIN = (lambda n: n), (lambda n: n // 3), (lambda n: n % 3)


def wafer(pairs, dies=DIES):
    """Each pair's two names, with how it follows from the wafer's coordinate."""
    header = "Lot,L1\nWafer,1\n" + ",".join([*pairs, "vref", "result"])
    rows = (
        [*(f"{of(x)},{of(y)}" for of in pairs.values()), f"1.2{n:03}1", "pass"]
        for n, (x, y) in enumerate(dies)
    )
    return "\n".join([header, *map(",".join, rows)])


def places(chips):
    return list(zip(chips.identity["x"].tolist(), chips.identity["y"].tolist(), strict=True))


NAMES = ["X,Y", "DIE_X,DIE_Y", "Prober_X,Prober_Y", "XCOORD,YCOORD", "Col,Row"]


@settings(max_examples=40)
@given(
    called=st.permutations([*NAMES, "PX,PY"]),
    ways=st.permutations([WAFER, SHOT, WITHIN]),
    retests=st.lists(st.sampled_from(DIES), max_size=10, unique=True),
)
def test_the_pair_that_tells_the_dies_apart(tmp_path_factory, called, ways, retests):
    text = wafer(dict(zip(called, ways, strict=False)), DIES + retests)
    chips = read(tmp_path_factory.getbasetemp(), text)
    assert (sorted(places(chips)), names(chips)) == (sorted(DIES), ["vref"])


@pytest.mark.parametrize(
    "pairs",
    [
        {"X,Y": SHOT},
        {"X,Y": WITHIN},
        {"X,Y": lambda n: n % 8},
        {"Shot_X,Shot_Y": SHOT, "Die_X,Die_Y": WITHIN},
    ],
)
def test_where_none_does_the_dies_have_no_places(tmp_path, pairs):
    chips = read(tmp_path, wafer(pairs))
    assert (len(chips), "x" in chips.identity) == (len(DIES), False)
    assert "do not tell the dies of chips.csv apart" in chips.reading.notes[0]


@pytest.mark.parametrize("dies", [DIES * 2, DIES * 3, DIES[:90] + DIES], ids=range(3))
def test_a_wafer_that_is_probed_again_keeps_its_places(tmp_path, dies):
    assert places(read(tmp_path, wafer({"X,Y": WAFER}, dies))) == DIES


def test_a_layout_overrules(tmp_path):
    layout = save(tmp_path, 'columns = {X = "x", Y = "y"}', "layout.toml")
    chips = read(tmp_path, wafer({"X,Y": SHOT, "Prober_X,Prober_Y": WAFER}), layout=layout)
    assert set(places(chips)) == {(x // 3, y // 3) for x, y in DIES}


@pytest.mark.parametrize("spread", [2, 5, 10, 1_000])
def test_tests_on_two_axes_are_tests(tmp_path, spread):
    noise = np.random.default_rng(0)
    text = wafer({"X,Y": WAFER, "offset_x,offset_y": lambda _: noise.integers(spread)})
    assert names(read(tmp_path, text)) == ["offset_x", "offset_y", "vref"]


BOTH = {"X,Y": SHOT, "Prober_X,Prober_Y": WAFER}


@pytest.mark.parametrize("step", [1, -1])
def test_a_few_dies_go_by_the_pair_of_the_whole_wafer(tmp_path, step):
    files = [save(tmp_path, wafer(BOTH), "a.csv"), save(tmp_path, wafer(BOTH, DIES[::60]), "b.csv")]
    assert sorted(places(to_train(files[::step]))) == sorted(DIES)
    returns = save(tmp_path, wafer(BOTH, DIES[::60]).replace("pass", "fail"), "returns.csv")
    chips = to_train(files[:1], labels=returns, unlisted="good")
    assert [place for place, bad in zip(places(chips), chips.bad, strict=True) if bad] == DIES[::60]
    with pytest.raises(InputError, match="too few dies to show which of X, Y, Prober_X, Prober_Y"):
        read_outcomes(returns)


def test_a_few_dies_that_cannot_be_placed_still_name_their_wafer(tmp_path):
    rows = "lot,wafer,X,Y,Prober_X,Prober_Y,vref\nL1,7,0,0,1,2,1.21\nL1,7,1,1,4,5,1.22\n"
    assert remains_of(save(tmp_path, rows), None, [Layout()]).wafers == {("L1", "7")}
