"""The lot and the wafer, as the lines above a table state them."""

import re
from collections.abc import Sequence

from chipqa.files.cells import is_missing, tidy
from chipqa.files.formats import Row
from chipqa.files.layout.row_kinds import known_names

_NUMBER = r"(?:[ _\t-]?(?:id|no\.?|nr\.?|num|number|name|#))"
_KEYS = {
    field: re.compile(rf"(?:^|\t|  )[#/ ]*(?:{words})({_NUMBER})?(?=[ \t:=：]|$)", re.IGNORECASE)  # noqa: RUF001
    for field, words in {
        "lot": "lot|charge|批[号號次]号?",
        "wafer": "wafer|片[号號]|晶圆号",
    }.items()
}
_VALUE = re.compile(r"(?:[ \t]*([:=：]))?[ \t]*([^\t]*)")  # noqa: RUF001


def stated(field: str, preamble: Sequence[Row]) -> str | None:
    """The `lot` or the `wafer`: after its name, or under it in a small table."""
    for n, row in enumerate(preamble):
        line = "\t".join(row.cells)
        key = _KEYS[field].search(line)
        rest = _VALUE.match(line, key.end()) if key else None
        if not (key and rest):
            continue
        colon, value = rest.groups()
        value = re.split(r" {2,}|[,;] ", value)[0]  # the next setting on the line
        in_own_cell = line[key.end() : key.end() + 1] == "\t"
        if not colon and in_own_cell and known_names([value]) and n + 1 < len(preamble):
            below, position = preamble[n + 1].cells, line.count("\t", 0, key.end())
            value = below[position] if len(below) == len(row.cells) else ""
        elif not (colon or (key[1] and in_own_cell) or re.fullmatch(r"\S*\d\S*", value)):
            continue  # as in `Wafer size` and `Lot summary`
        if not (is_missing(value) or re.search(r":(\s|$)", value)):
            return tidy(value)
    return None
