"""The training report: one HTML page that needs no other file."""

from collections.abc import Iterator
from datetime import UTC, datetime
from importlib import metadata
from importlib.resources import files
from string import Template

from threadpoolctl import threadpool_limits

from chipqa.training.report.figures import Figures
from chipqa.training.report.histograms import histograms_section
from chipqa.training.report.holds import hold_sections
from chipqa.training.report.markup import Html, each, fill, joined, section
from chipqa.training.report.plot_style import house_style
from chipqa.training.report.ranking import part_average_sections, ranking_section
from chipqa.training.report.results import Judged, decisions_table
from chipqa.training.report.screen import screen_sections
from chipqa.training.report.wafers import wafer_sections
from chipqa.training.summary import facts, remarks, risks
from chipqa.training.trainer import TrainingRun


class Report:
    """A run's report, drawn before a promotion, and given its verdict afterwards."""

    def __init__(self, run: TrainingRun, command: str) -> None:
        self._run, self._command, self._time = run, command, datetime.now(UTC)
        with threadpool_limits(1), house_style():
            self._sections = joined(_sections(run))

    def page(self, name: str, live_version: str | None, promote_command: str) -> str:
        return Template(files(__package__).joinpath("page.html").read_text("utf-8")).substitute(
            name=fill("{}", name),
            version=self._run.artifact.version,
            time=f"{self._time:%Y-%m-%d %H:%M} UTC",
            release=metadata.version("chipqa"),
            command=fill("{}", self._command),
            verdict=verdict(self._run, live_version, promote_command),
            sections=self._sections,
        )


def _sections(run: TrainingRun) -> Iterator[Html]:
    chips = run.chips
    judged = Judged.of(chips, run)
    figures = Figures(chips, run, judged)
    if notes := each("<li>{}</li>", zip(remarks(run.artifact, run))):
        yield fill('<section class="wide notes"><h2>Take note</h2><ul>{}</ul></section>', notes)
    yield _risk_section(run, judged)
    rows = each("<tr><th>{}</th><td>{}</td></tr>", facts(run.artifact, run))
    yield section("Training", "", fill('<table class="facts">{}</table>', rows))
    yield from screen_sections(run)
    yield from hold_sections(run)
    yield from part_average_sections(run.artifact)
    yield from figures.of_chips()
    yield ranking_section(run.artifact)
    yield histograms_section(run.artifact)
    yield from wafer_sections(run.given, judged.of_all(run), judged.how)
    yield from figures.of_risk()
    yield from figures.of_fitting()


def _risk_section(run: TrainingRun, judged: Judged) -> Html:
    title, evaluation = "Risk on unseen chips", run.artifact.evaluation
    if evaluation is None:
        return section(title, "Unknown, as there are too few chips to hold any out.", wide=True)
    caption = f"By {evaluation.method}."
    tiles = each("<div><dt>{}</dt><dd><b>{}</b>{}</dd></div>", risks(run.artifact, run))
    figures = fill("<dl>{}</dl>", tiles)
    return section(title, caption, figures, decisions_table(run, judged), wide=True)


def verdict(run: TrainingRun, live_version: str | None, promote_command: str) -> Html:
    is_live, objections = live_version == run.artifact.version, run.objections
    other = f"Version {live_version} stays live." if live_version else "No version is live."
    if is_live and objections:
        tone, title = "warning", "Live, against advice"
        why = "It was promoted by request, and decides chips on the line, although:"
    elif is_live:
        tone, title, why = "live", "Live", "It passed the checks, and decides chips on the line."
    elif objections:
        tone, title, why = "held", "Held back", "It did not go live, because:"
    else:
        tone, title = "waiting", "Not live"
        why = "It passed the checks, but has not been promoted."

    reasons = each("<li>{}</li>", ([f"{text[0].upper()}{text[1:]}."] for text in objections))
    how = f"{other} To put this one on the line{' anyway' if objections else ''}:"
    return fill(
        '<section class="wide verdict {}"><h2>{}</h2><p>{}</p>{}{}<small>This is how it stood '
        "after training. <code>chipqa models list</code> shows what is live now.</small></section>",
        tone,
        title,
        why,
        fill("<ul>{}</ul>", reasons) if objections else "",
        "" if is_live else fill("<p>{} <code>{}</code></p>", how, promote_command),
    )
