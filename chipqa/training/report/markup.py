"""HTML from pieces, in which any string is text unless it is marked as HTML."""

from base64 import b64encode
from collections.abc import Iterable
from html import escape

from chipqa.core.text import printable


class Html(str):
    """Markup that is safe to put in a page as it is."""


def fill(template: str, *values: object) -> Html:
    return Html(template.format(*map(_escaped, values)))


def each(template: str, rows: Iterable[Iterable[object]]) -> Html:
    return joined(fill(template, *row) for row in rows)


def joined(pieces: Iterable[str]) -> Html:
    return Html("\n".join(map(_escaped, pieces)))


def section(title: str, caption: str, *content: Html, wide: bool = False) -> Html:
    template = '<section class="{}"><h2>{}</h2><p>{}</p>\n{}</section>'
    return fill(template, "wide" if wide else "half", title, caption, joined(content))


def table(headings: list[str], rows: Iterable[Iterable[object]], kind: str = "figures") -> Html:
    head = fill("<th>{}</th>" * len(headings), *headings)
    body = each("<tr>" + "<td>{}</td>" * len(headings) + "</tr>", rows)
    template = '<div class="scroll"><table class="{}"><thead><tr>{}</tr></thead>\n{}</table></div>'
    return fill(template, kind, head, body)


def legend(entries: Iterable[tuple[str, str]]) -> Html:
    """A legend of colours, and what they mean."""
    swatches = each('<span><i style="background: {}"></i>{}</span>', entries)
    return fill('<p class="legend">{}</p>', swatches)


def image(description: str, media_type: str, content: bytes) -> Html:
    encoded = Html(b64encode(content).decode())
    return fill('<img alt="{}" src="data:{};base64,{}">', description, media_type, encoded)


def _escaped(value: object) -> str:
    return value if isinstance(value, Html) else escape(printable(str(value)))
