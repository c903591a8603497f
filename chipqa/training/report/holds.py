"""The limits of holds, for training's usual wafer and lot."""

from collections.abc import Iterator

from chipqa.core.text import natural_order, percent
from chipqa.training.report.markup import Html, section, table
from chipqa.training.trainer import TrainingRun
from chipqa.wafer.hold_limits import RARE, HoldLimits, Rate, Rates

_MOST_TESTS = 500


def hold_sections(run: TrainingRun) -> Iterator[Html]:
    holds, sizes = run.wafer.step.holds, run.wafer.sizes
    if holds is None or sizes is None:
        return
    titles = {test.name: str(test) for test in run.artifact.tests}
    limits = list(sizes.limits(holds))
    columns = [dict(_limits(rates, dies, titles)) for _, rates, dies in limits]
    rows = [[name, *(own.get(name, "") for own in columns)] for name in columns[0]]
    for name, rate in holds.grades.items() if holds.grades else ():
        if (most := holds.most_in_grade(name, sizes.dies)) < sizes.dies:
            of_lots = [""] * (len(limits) - 1)  # a lot has no such limit
            rows.append([f"Good bin {name}", _above(most, sizes.dies, rate), *of_lots])
    caption = (
        "A limit allows for chance, so it is nearer the usual share where there are more dies. "
        "A site is held where it fails several times as many dies as the others do."
    )
    headings = ["Held for", *(f"On {name}" for name, _, _ in limits)]
    yield section("Limits for holds", caption, table(headings, rows, "figures names"), wide=True)
    if any(holds.levels.values()):
        yield _shifts_section(run, holds)


def _limits(rates: Rates, dies: int, titles: dict[str, str]) -> Iterator[tuple[str, str]]:
    least, usual = 1 - rates.most_rejects(dies) / dies, 1 - rates.rejects.mean
    yield "Yield", f"below {percent(least)} (usually {percent(usual)})"
    named = {"Screen loss": rates.screened} if rates.screened else {}
    bins = rates.bins or {}
    named |= {f"Bin {name}": bins[name] for name in sorted(bins, key=natural_order)}
    named |= {f"Test {titles.get(name, name)}": rate for name, rate in rates.tests.items()}
    for name, rate in named.items():
        yield name, _above(rate.most(dies), dies, rate)
    yield "Any other failing bin or test", _above(RARE.most(dies), dies, None)


def _above(most: int, dies: int, rate: Rate | None) -> str:
    usual = "hardly any" if rate is None or rate.mean <= RARE.mean else percent(rate.mean)
    return f"above {most:,}, or {percent(most / dies)} (usually {usual})"


def _shifts_section(run: TrainingRun, holds: HoldLimits) -> Html:
    rows = [
        [
            f"{test} at step {step}" if len(holds.levels) > 1 and step else str(test),
            test.unit or "",
            f"{level.median:.4g}",
            f"{level.median - level.reach:.4g}",
            f"{level.median + level.reach:.4g}",
            f"{level.site_reach:.3g}",
        ]
        for step, levels in holds.levels.items()
        for level in levels[:_MOST_TESTS]
        for test in [run.artifact.tests[level.test]]
    ]
    caption = (
        "A wafer is held where the median of its passing dies is beyond these, where its sites' "
        "medians are farther apart, or where a site is stuck at one reading."
    )
    if len(rows) < sum(map(len, holds.levels.values())):
        caption += f" These are the first {_MOST_TESTS} tests."
    headings = ["Test", "Unit", "Usual median", "Held below", "Held above", "Between sites"]
    return section("Limits for shifts", caption, table(headings, rows, "figures names"), wide=True)
