"""Rows of text cells, and the words that mark those which are not chips."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from service.tables.cells import fold, is_verdict
from service.tables.names import words
from service.tables.units import split_unit

_LIMIT = "(?:test|spec|specification)?(?:limit[es]?|lim|spec|l|grenze|grenzwert)?"
_TAGS = {
    "min": re.compile("min(?:imum)?"),
    "max": re.compile("max(?:imum)?"),
    "statistic": re.compile("mean|average|avg|median|std(?:dev)?|stdev|sigma|cpk?|count"),
    "unit": re.compile("(?:test)?unit(?:s|es?)?|uom|(?:mass)?einheit(?:en)?|单位"),
    "low": re.compile(
        f"{_LIMIT}(?:lo|low|lower|basse|inf|min|minimum|untere?){_LIMIT}|limitl|llimit|l[st]?l|ugw?|下限"
    ),
    "high": re.compile(
        f"{_LIMIT}(?:hi|high|up|upper|haute|sup|max|maximum|obere?){_LIMIT}|limit[uh]|[uh]limit|[uh][st]?l"
        "|ogw?|上限"
    ),
    "other": re.compile(
        r"tests?(?:#|no|num|number|id)|patterns?|pins?|bias\d*|nominal|typ(?:ical)?|target|soll"
        "|conditions?|description"
    ),
}
_SUMMARY = re.compile(
    r"(?:grand )?(?:totals?|sum|summary|summe|gesamt|mean|average|avg|mittelwert|median|min|max"
    r"|minimum|maximum|std|std ?dev|stdev|sigma|cpk?|count|yield|tested|end|eof)"
    r"(?: [^\W\d]+)*(?: ?[:=].*)?"
)


class Row(NamedTuple):
    line: int
    cells: list[str]  # stripped, and not all empty


def is_footer(cells: Sequence[str]) -> bool:
    """Whether a row, if no chip follows it, is a summary or a closing remark."""
    filled = [cell for cell in cells if cell]
    first = fold(filled[0]) if filled else ""
    if len(filled) == 1 and re.match(r"```|(?:#|//)\s|[^\W\d]+(?: [^\W\d]+)*: ", first):
        return True
    return bool(_SUMMARY.fullmatch(first.strip("*-=# "))) and not any(map(is_verdict, filled))


def filled_width(cells: Sequence[str]) -> int:
    return max((n + 1 for n, cell in enumerate(cells) if cell), default=0)


def tag_of(cell: str) -> str | None:
    squashed = "".join(words(split_unit(cell)[0]))
    return next((tag for tag, pattern in _TAGS.items() if pattern.fullmatch(squashed)), None)


def first_rows(rows: Iterator[Row]) -> list[Row]:
    """Enough rows to reach past any preamble: 1,000, or fewer where they are very wide."""
    head, cells = [], 0
    for row in islice(rows, 1_000):
        head.append(row)
        cells += len(row.cells)
        if cells > 20_000 and len(head) >= 30:
            break
    return head
