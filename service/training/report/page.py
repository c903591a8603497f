"""The training report: one HTML page that needs no other file."""

from base64 import b64encode
from collections.abc import Iterable
from html import escape
from importlib.resources import files
from string import Template

from threadpoolctl import threadpool_limits

from service.tables.chips import TrainingChips
from service.text import printable
from service.training.report.figures import pictures
from service.training.report.summary import facts, remarks, risks
from service.training.trainer import TrainingRun


def report(name: str, chips: TrainingChips, run: TrainingRun) -> str:
    evaluation, objection = run.artifact.evaluation, run.objection
    with threadpool_limits(1):
        drawn = pictures(run)
    template = Template(files(__package__).joinpath("page.html").read_text("utf-8"))
    return template.substitute(
        name=_text(name),
        version=run.artifact.version,
        objection=_each(
            '<p class="warning">Not fit to go live unasked: {}.</p>',
            [(objection,)] if objection else [],
        ),
        method=_text(evaluation.method if evaluation else "too few chips to hold any out"),
        risks=_each("<div><dt>{}</dt><dd><b>{}</b>{}</dd></div>", risks(run)),
        facts=_each(
            "<tr><th>{}</th><td>{}</td></tr>",
            [*facts(chips, run), *(("Note", remark) for remark in remarks(run))],
        ),
        pictures=_each(
            '<figure class="{0}"><h2>{1}</h2><p>{2}</p>'
            '<img alt="{1}" src="data:image/svg+xml;base64,{3}"></figure>',
            [("wide" * p.wide, p.title, p.caption, b64encode(p.svg).decode()) for p in drawn],
        ),
    )


def _each(markup: str, rows: Iterable[Iterable[str]]) -> str:
    return "\n".join(markup.format(*map(_text, row)) for row in rows)


def _text(text: str) -> str:
    return escape(printable(text))
