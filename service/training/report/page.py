"""The training report: one HTML page that needs no other file."""

from collections.abc import Iterator
from importlib.resources import files
from string import Template

from threadpoolctl import threadpool_limits

from service.tables.chips import TrainingChips
from service.training.report.figures import Figures
from service.training.report.histograms import histograms_section
from service.training.report.markup import Html, each, fill, joined, section
from service.training.report.plot_style import house_style
from service.training.report.ranking import ranking_section
from service.training.report.results import Judged, decisions_table
from service.training.report.summary import facts, remarks, risks
from service.training.report.verdict import verdict
from service.training.report.wafers import wafer_sections
from service.training.trainer import TrainingRun


class Report:
    """It is drawn when it is made, before a promotion, and given its verdict afterwards."""

    def __init__(self, chips: TrainingChips, run: TrainingRun) -> None:
        self._run = run
        with threadpool_limits(1), house_style():
            self._sections = joined(_sections(chips, run))

    def page(self, name: str, live_version: str | None, promote_command: str) -> str:
        return Template(files(__package__).joinpath("page.html").read_text("utf-8")).substitute(
            name=fill("{}", name),
            version=self._run.artifact.version,
            verdict=verdict(self._run, live_version, promote_command),
            sections=self._sections,
        )


def _sections(chips: TrainingChips, run: TrainingRun) -> Iterator[Html]:
    judged = Judged.of(chips, run)
    figures = Figures(chips, run, judged)
    if notes := each("<li>{}</li>", zip(remarks(run))):
        yield fill('<section class="wide notes"><h2>Take note</h2><ul>{}</ul></section>', notes)
    yield _risk_section(run, judged)
    rows = each("<tr><th>{}</th><td>{}</td></tr>", facts(chips, run))
    yield section("Training", "", fill('<table class="facts">{}</table>', rows))
    yield from figures.of_chips()
    yield ranking_section(run.artifact)
    yield histograms_section(run.artifact)
    yield from wafer_sections(chips, judged.results, judged.how)
    yield from figures.of_risk()
    yield from figures.of_fitting()


def _risk_section(run: TrainingRun, judged: Judged) -> Html:
    title, evaluation = "Risk on unseen chips", run.artifact.evaluation
    if evaluation is None:
        return section(title, "Unknown, as there are too few chips to hold any out.", wide=True)
    caption = f"Through the whole decision path: {evaluation.method}."
    figures = fill("<dl>{}</dl>", each("<div><dt>{}</dt><dd><b>{}</b>{}</dd></div>", risks(run)))
    return section(title, caption, figures, decisions_table(judged), wide=True)
