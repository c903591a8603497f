"""The wafer step's expected loss, by rule and test."""

from collections.abc import Iterator

from chipqa.core.text import counted, percent
from chipqa.training.report.markup import Html, section, table
from chipqa.training.trainer import TrainingRun
from chipqa.training.wafer import BUDGETED, LEARNT, PLAIN
from chipqa.wafer.measures.departures import Measure
from chipqa.wafer.step import RULE_OF, Screens

_COMPARED: dict[Measure, str] = {
    "wafer": "its wafer",
    "neighbours": "its neighbours",
    "others": "its other tests",
}


def screen_sections(run: TrainingRun) -> Iterator[Html]:
    losses, screens = run.wafer.losses, run.wafer.step.screens
    if losses is None or not losses.parts:
        return
    parts = {
        PLAIN: f"outside the budget, at {run.options.dpat or 0:g} sigma",
        BUDGETED: f"within the budget of {percent(run.options.screen or 0)}",
        LEARNT: "outside the budget, by the threshold",
    }
    caption = (
        f"Of {counted(losses.good, 'good die')} on {losses.method}, the wafer step rejects "
        f"{percent(losses.total.value)} (95% interval {percent(losses.total.low)} to "
        f"{percent(losses.total.high)}). {losses.on_average} It is on top of the chip step's "
        "overkill. A die counts for the first rule that rejects it."
    )
    rows = [
        [test or "", rule, parts[part], f"{dies:,}", percent(dies / losses.good)]
        for part, rule, test, dies in losses.by_test
    ]
    headings = ["Test", "Rule", "Counted", "Good dies lost", "Share"]
    content = [table(headings, rows, "figures names")] if rows else []
    yield section("Expected loss of the wafer step", caption, *content, wide=True)
    if screens and screens.cuts:
        yield _cuts_section(run, screens)


def _cuts_section(run: TrainingRun, screens: Screens) -> Html:
    cuts = {
        measure: dict(zip(screens.tests_of(measure).tolist(), screens.cuts[measure], strict=True))
        for measure in _COMPARED
        if measure in screens.cuts
    }
    rows = [
        [
            run.artifact.tests[test],
            "logarithmic" if knee else "linear",
            *(
                "-{:.1f} to {:.1f}".format(*own[test]) if test in own else ""
                for own in cuts.values()
            ),
        ]
        for test, knee in zip(screens.scales.tests.tolist(), screens.scales.knees, strict=True)
    ]
    headings = [f"Against {_COMPARED[name]} ({RULE_OF[name].name})" for name in cuts]
    whole: dict[Measure, str] = {
        "distance": "all its tests together",
        "failures": "failures around it",
    }
    caption = (
        "In robust sigmas. A long tail has a wider cut, and a known return a nearer one."
        + "".join(
            f" A die is also rejected at {screens.cuts[name][0, 1]:.1f} sigma for {what}."
            for name, what in whole.items()
            if name in screens.cuts
        )
    )
    content = table(["Test", "Scale", *headings], rows, "figures names")
    return section("The screens' cuts", caption, content, wide=True)
