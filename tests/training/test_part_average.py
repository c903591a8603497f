from dataclasses import replace

import numpy as np
import pytest

from chipqa.core.errors import InputError
from chipqa.core.specs import TestSpec
from chipqa.training.options import Options
from chipqa.training.trainer import train
from tests.training.chips import chips_of, summary_of, why
from tests.training.report.pages import page_of, rows, sections


def in_lots(scores, lots=6, tests=None):
    names = [f"L{n % lots}" for n in range(len(scores))] if lots else [None] * len(scores)
    return chips_of(scores, np.ones(len(scores), bool), tests, {"lot": names})


def bell_and_tail():
    random = np.random.default_rng(0)
    return np.column_stack([random.normal(size=1_200), random.lognormal(0, 1.2, 1_200)])


def test_the_limits_are_aec_q001_s_and_stay_within_the_spec():
    scores = np.random.default_rng(0).gamma(4, size=(501, 3))
    scores[:100, 2] = np.nan
    first, median, third = np.nanquantile(scores, [0.25, 0.5, 0.75], axis=0)
    tests = [TestSpec(name, None, 0, 99) for name in "abc"]
    artifact = train(in_lots(scores, tests=tests), Options(pat=4)).artifact
    limits, listed = (
        artifact.model.limits,
        {each.test: each for each in artifact.part_average.tests},
    )
    assert limits.range_low == pytest.approx(median - 4 * (third - first) / 1.35)
    assert limits.range_high == pytest.approx(median + 4 * (third - first) / 1.35)
    assert [(listed[t].low, listed[t].high) for t in "abc"] == [(0, h) for h in limits.range_high]


def test_coarse_tests_are_widened_or_left_out_and_named():
    steps = np.repeat([192.0, 200, 201, 208, 209, 280], [10, 337, 209, 106, 38, 1])
    counts = np.random.default_rng(0).poisson(0.1, len(steps))
    run = train(in_lots(np.column_stack([steps, counts])), Options(pat=6))
    assert steps[~run.artifact.model.decide(run.chips.scores).accepted].tolist() == [280]
    assert "limits of test1 are wider than AEC-Q001's formula" in summary_of(run)
    assert "No part average limits for test2" in summary_of(run)


@pytest.mark.parametrize(("lots", "words"), [(0, "no named lot"), (5, "5 lots"), (60, "no named")])
def test_fewer_than_six_lots_of_thirty_are_held_back(lots, words):
    objection = train(in_lots(bell_and_tail()[:, :1], lots), Options(pat=6)).objection
    assert all(each in objection for each in (words, "--screen", "--pat-tests"))


def test_costly_limits_are_listed_and_held_back_until_their_tests_are_left_out():
    scores = bell_and_tail()
    chips = in_lots(scores, tests=[TestSpec("7", title="Vref"), TestSpec("leak")])
    page, run = page_of(chips, pat=6)
    leak, steady = run.artifact.part_average.tests
    assert leak.overkill == pytest.approx((scores[:, 1] > leak.high).mean(), abs=0.005)
    assert (leak.overkill > 0.02, steady.overkill) == (True, 0)
    assert all(each in run.objection for each in ("over 2%", "--screen", "--pat-tests"))
    assert f"{leak.high:.6g} {leak.overkill:.1%} leak" in summary_of(run)
    assert [row[0] for row in rows(sections(page)["Part average limits"])] == ["leak", "7 'Vref'"]

    run = train(chips, replace(run.options, pat_tests=["vref"]))
    assert run.objection is None
    assert why(run.artifact.model, 0, 2 * leak.high) == ("above_threshold", None)
    assert why(run.artifact.model, 7, 1) == ("out_of_range", "7")
    with pytest.raises(InputError, match="--pat-tests names 'idd', which is not a test"):
        train(chips, Options(pat=6, pat_tests=["idd"]))
