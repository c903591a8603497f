import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from chipqa.core.errors import InputError
from chipqa.core.specs import TestSpec
from tests.training.chips import chips_of, ring, stop_on_fail
from tests.training.report.pages import QUICK, page_of, plot_texts, rows, sections, text

BOUNDARIES = {"Decision boundary", "Underfit, chosen and overfit"}
FITTING = {"Selection over lambda and degree", "Cost by iteration"}
RISK = {"Escapes against overkill", "Probabilities", "Calibration"}
PAIR = {"The two tests that tell most"}
MARKUP = '<script>"$\\x$" {0} $name</script>'


@pytest.mark.parametrize(
    ("count", "tests", "options", "plots"),
    [
        (120, 2, {}, BOUNDARIES | FITTING | RISK),
        (60, 1, {"regularization": 0.0}, BOUNDARIES | FITTING | RISK),
        (3, 4, QUICK, PAIR | FITTING),
    ],
)
def test_the_report_has_its_pictures_and_needs_no_other_file(count, tests, options, plots):
    scores, good, _ = ring(count, tests)
    good[:2] = True, False
    page, _ = page_of(
        chips_of(scores, good, named=tuple(f"test{n + 1}" for n in range(tests))), **options
    )
    assert {title for title, markup in sections(page).items() if "<img" in markup} == plots
    assert page.count("src=") == page.count('src="data:image/svg+xml') == len(plots)
    assert "href" not in page


def test_limits_alone_get_a_true_table_and_no_boundary():
    scores, good, specs = stop_on_fail(limit=2.0)
    page, _ = page_of(chips_of(scores, good, [replace(spec, unit="mV") for spec in specs]))
    assert "<img" not in page
    caught = (np.abs(scores) > 2).sum(axis=0)
    means, sigmas = np.nanmean(scores, axis=0), np.nanstd(scores, axis=0, ddof=1)
    sides = np.where(means < 0, "low", "high")
    cpks = [
        f"{cpk:.2f} {side}" for cpk, side in zip((2 - abs(means)) / 3 / sigmas, sides, strict=True)
    ]
    table = rows(sections(page)["Tests"])
    assert [int(row[7]) for row in table] == sorted(caught, reverse=True)
    assert sorted(row[1:] for row in table) == [
        [f"test{n + 1}", "mV", "required", "-2", "2", cpks[n], str(caught[n]), ""] for n in range(4)
    ]
    assert rows(sections(page)["Risk on unseen chips"])[1][:3] == [
        "Bad chips",
        "0",
        str(caught.sum()),
    ]


def test_good_chips_alone_have_a_report():
    scores, good, specs = stop_on_fail()
    found = sections(page_of(chips_of(scores[good], good[good], specs))[0])
    assert "unknown as no chip was bad" in text(found["Risk on unseen chips"])
    assert found["Histograms"].count("<svg") == 3  # those of lowest Cpk


@pytest.mark.slow
def test_thousands_of_tests_are_all_listed_in_a_small_file():
    page, _ = page_of(chips_of(*stop_on_fail(40, 5_000, limit=4.0)))
    assert len(rows(sections(page)["Tests"])) == 5_000
    assert page.count("<svg") == 12
    assert len(page) < 1_000_000


def test_users_text_stays_text():
    scores, good, _ = ring(80)
    specs = [TestSpec(MARKUP, MARKUP, -9, 9), TestSpec("7", title=f"\x1b{MARKUP}")]
    identity = {"x": np.arange(80), "y": np.arange(80) % 9, "wafer": [MARKUP] * 80}
    chips = chips_of(scores, good, specs, identity, notes=[MARKUP], objections=[f"a {MARKUP}"])
    page, _ = page_of(chips, **QUICK)
    assert not re.search("<script|\x1b", page)
    found = sections(page)
    for title in ("Live, against advice", "Take note", "Tests", "Histograms", "Wafer maps"):
        assert MARKUP in text(found[title])
    assert f"7 \\x1b{MARKUP}" in plot_texts(found["Decision boundary"])


SCORES = st.sampled_from([0.0, 1.0, 1 + 1e-15, -3.0, 1e-12, 1e30, 9.9e37, np.inf, np.nan])


@pytest.mark.slow
@settings(max_examples=15)
@given(
    arrays(
        float, st.tuples(st.integers(2, 30), st.integers(1, 3)), elements=SCORES, fill=st.nothing()
    ),
    st.sampled_from([None, 0.5]),
)
def test_whatever_trains_can_be_drawn(scores, limit):
    specs = [TestSpec(f"test{n}", None, None, limit) for n in range(scores.shape[1])]
    scores[np.isnan(scores).all(axis=1)] = 0
    try:
        page, _ = page_of(chips_of(scores, np.arange(len(scores)) % 3 > 0, specs), **QUICK)
    except InputError:
        return
    assert not re.search(r"\bnan\b", re.sub('base64,[^"]*', "", page))
