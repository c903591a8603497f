"""The words that mark the rows which are not chips."""

import re
from collections.abc import Sequence
from functools import lru_cache

from chipqa.files.cells import fold, is_verdict
from chipqa.files.names import words
from chipqa.files.units import split_unit

_LIMIT = "(?:test|spec|specification)?(?:limit[es]?|lim|spec|l|grenze|grenzwert)?"
_TAGS = {
    "min": re.compile("min(?:imum)?|最小值"),
    "max": re.compile("max(?:imum)?|最大值"),
    "statistic": re.compile("mean|average|avg|median|std(?:dev)?|stdev|sigma|cpk?|count|平均值?"),
    "unit": re.compile(
        "(?:test|limit|meas|result)?unit(?:s|es?)?|uom|(?:mass)?einheit(?:en)?|[单單]位|単位"
    ),
    "low": re.compile(
        f"{_LIMIT}(?:lo|low|lower|basse|inf|min|minimum|untere?){_LIMIT}|(?:limit|spec)l|l(?:limit|lim|spec)|l[st]?l|ugw?|(?:规格|規格)?下限[值値]?"
    ),
    "high": re.compile(
        f"{_LIMIT}(?:hi|high|up|upper|haute|sup|max|maximum|obere?){_LIMIT}|(?:limit|spec)[uh]|[uh](?:limit|lim|spec)|[uh][st]?l|ogw?|(?:规格|規格)?上限[值値]?"
    ),
    "number": re.compile("tests?(?:#|no|num|number|id)"),
    "other": re.compile(
        r"patterns?|pins?|bias\d*|nominal|typ(?:ical)?|target|soll|conditions?\d*|description"
    ),
}
_SUMMARY = re.compile(
    r"(?:grand )?(?:totals?|sum|summary|summe|gesamt|mean|average|avg|mittelwert|median|min|max"
    r"|minimum|maximum|std|std ?dev|stdev|sigma|cpk?|count|yield|tested|end|eof)"
    r"(?: [^\W\d]+)*(?: ?[:=].*)?"
)


def is_footer(cells: Sequence[str]) -> bool:
    """Whether a row, if no chip follows it, is a summary or a closing remark."""
    filled = [cell for cell in cells if cell]
    first = fold(filled[0]) if filled else ""
    if len(filled) == 1 and re.match(r"```|(?:#|//)\s|[^\W\d]+(?: [^\W\d]+)*: ", first):
        return True
    return bool(_SUMMARY.fullmatch(first.strip("*-=# "))) and not any(map(is_verdict, filled))


def filled_width(cells: Sequence[str]) -> int:
    return next((n for n in range(len(cells), 0, -1) if cells[n - 1]), 0)


@lru_cache(maxsize=2**12)
def tag_of(cell: str) -> str | None:
    squashed = "".join(words(split_unit(cell)[0]))
    return next((tag for tag, pattern in _TAGS.items() if pattern.fullmatch(squashed)), None)
