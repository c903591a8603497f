from dataclasses import replace

import numpy as np
import pytest

from chipqa.core.identity import Datalog, Geometry
from chipqa.core.verdicts import Verdicts
from chipqa.files.reading import read_to_train
from chipqa.training.report.results import RESULT_COLOURS
from chipqa.training.report.wafers import wafer_sections
from tests.training.chips import chips_of, stop_on_fail
from tests.training.report.pages import page_of, pixels, sections, text

NO_VERDICT, PASS, FAIL, OVERKILL, ESCAPE = RESULT_COLOURS


def maps(results, **identity):
    results = np.array(results, int)
    chips = chips_of(np.zeros((len(results), 1)), results % 2 == 0, identity=identity)
    return "".join(wafer_sections(chips, results + 1, ""))


@pytest.mark.parametrize("pitch", [1, 2_500])
def test_each_die_is_where_its_coordinates_say(pitch):
    x, y = pitch * np.array([[-1, 0, 1, -1, -1, 0], [5, 5, 5, 6, 6, 6]])
    markup = maps([0, 1, 2, 3, 0, 0], x=x, y=y, wafer=list("AAAAAB"))
    assert pixels(markup) == [
        [[PASS, FAIL, OVERKILL], [ESCAPE, None, None]],
        [[None, None, None], [None, PASS, None]],
    ]
    assert "wafer A 60.0% good of 5 wafer B 100.0% good of 1" in text(markup)


@pytest.mark.parametrize(
    ("geometry", "drawn", "words"),
    [
        (Geometry(), [[FAIL, PASS], [PASS, None]], "do not say which way x or y grows"),
        (Geometry(None, "up"), [[PASS, None], [FAIL, PASS]], "do not say which way x grows"),
        (Geometry("left", "down", "up"), [[PASS, FAIL], [None, PASS]], "the flat faces up."),
    ],
)
def test_a_map_is_drawn_as_its_datalog_says(geometry, drawn, words):
    datalogs = [Datalog("a", geometry=geometry)] * 3
    markup = maps([1, 0, 0], x=[0, 1, 0], y=[0, 0, 1], datalog=datalogs)
    assert (pixels(markup), words in text(markup)) == ([drawn], True)


def test_a_real_wafer_has_every_die_and_y_upwards(public_data):
    chips = read_to_train([public_data / "lot2.stdf.gz"])
    (drawn,) = map(np.array, pixels(sections(page_of(chips)[0])["Wafer maps"]))
    x, y = (chips.identity[axis].numbers().astype(int) for axis in "xy")
    assert (drawn[y.max() - y, x - x.min()] == np.where(chips.bad, FAIL, PASS)).all()
    assert (drawn == FAIL).sum() == 67


def test_dies_with_no_verdict_are_drawn_too():
    scores, good, tests = stop_on_fail(100)
    chips = chips_of(scores, good, tests, {"x": np.arange(100) % 10, "y": np.arange(100) // 10})
    chips = replace(chips, later=Verdicts(good & (np.arange(100) >= 10), ~good, "burn-in"))
    ((first_row, *_),) = pixels(sections(page_of(chips)[0])["Wafer maps"])
    assert first_row == np.where(good[:10], NO_VERDICT, FAIL).tolist()


def test_files_stand_for_wafers_that_have_no_name():
    markup = maps([0, 1], x=[0, 1], y=[0, 0], file=["a.csv", "b.csv"])
    assert pixels(markup) == [[[PASS, None]], [[None, FAIL]]]


def test_the_worst_wafers_of_many_are_shown():
    wafer = np.arange(60) // 2
    markup = maps(wafer == 29, x=np.arange(60) % 2, y=[0] * 60, wafer=wafer.astype(str))
    assert len(pixels(markup)) == 25
    assert "wafer 29 0.0% good" in text(markup)


def test_stray_and_missing_coordinates_do_not_spoil_the_map():
    markup = maps([0] * 5, x=[0, 1, 2, 10**9, None], y=[0] * 5)
    assert pixels(markup) == [[[PASS] * 3 + [None] * 4 + [PASS]]]
    assert "for want of coordinates: 1 chip" in markup
    assert maps([0, 0], x=[0, 0], y=[0, 0]) == maps([0, 0], x=[0, 1]) == ""


def test_a_bad_die_shows_where_dies_share_a_pixel():
    ((row,),) = pixels(maps(np.arange(5_000) == 77, x=np.arange(5_000), y=[0] * 5_000))
    assert len(row) <= 300
    assert row.count(FAIL) == 1
