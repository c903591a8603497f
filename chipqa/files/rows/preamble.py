"""What the lines above a table state: the lot, wafer, part, program, step and time."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from chipqa.core.identity import Datalog
from chipqa.core.steps import step_name
from chipqa.files.cells import is_missing, tidy
from chipqa.files.rows.row_kinds import known_names
from chipqa.files.table import Row

_GAP = "[ _-]?"
_PROGRAM = f"(?:test{_GAP})?(?:program(?:me?)?|prog|job)"
_NAMES = {
    "lot": "lot|charge|批[号號次]号?",
    "wafer": "wafer|w(?=#)|片[号號]|晶圆号",
    "part_type": f"part{_GAP}type?|(?:device|product)(?:{_GAP}type)?|产品型号",
    "program": f"{_PROGRAM}(?:{_GAP}(?:file|nam))?|测试程序",
    "revision": f"{_PROGRAM}{_GAP}(?:rev(?:ision)?|ver(?:sion)?)",
    "step": f"(?:test{_GAP})?(?:step|stage|insertion)|test{_GAP}code?|operation",
    "temperature": rf"(?:(?:test|tst|chuck){_GAP})?temp(?:eratur[e]?)?(?: ?[(\[]\W?C[)\]])?",
    "date": f"(?:(?:test|start){_GAP})?date(?:[ _/]?time)?|datum",
    "time": f"(?:(?:test{_GAP})?(?:start|begin(?:ning)?){_GAP})?time|start(?:ed|_t)?",
}
_SUFFIX = r"[ _\t-]?(?:id|no\.?|nr\.?|num|number|name|#)"
_KEYS = {
    field: re.compile(rf"(?:^|\t|  )[#/ ]*(?:{words})({_SUFFIX})?(?=[ \t:=\uff1a]|$)", re.I)
    for field, words in _NAMES.items()
}
_VALUE = re.compile(r"(?:[ \t]*([:=\uff1a]))?[ \t]*([^\t]*)")
# Never 03/04/2025, nor even 13/04/2025: a month's files could then be only partly in order.
_DATES = {
    "%Y %m %d": re.compile(r"(?<![\d/.-])(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)(?!\d)"),
    "%d %b %Y": re.compile(r"(\d\d?)[- ]([a-z]{3})[a-z]*[- ](\d{4})", re.I),
    "%b %d %Y": re.compile(
        r"([a-z]{3})[a-z]* +(\d\d?),? (?:[\d:]+ (?:[a-z]{3,4} )?)?(\d{4})", re.I
    ),
}
_CLOCK = re.compile(r"(?<![\d:])([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?[.\d]* ?([ap]m)?", re.I)
# Not CST, IST or BST, which each name several zones.
_ZONES = {"CET": 1, "CEST": 2, "JST": 9, "KST": 9, "SGT": 8, "MYT": 8, "HKT": 8}
_ZONES |= {"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_ZONE = re.compile(
    r" ?\(?(?:UTC|GMT)? ?(?:(?P<name>(?!UTC|GMT)[A-Z]{3,4})\b"
    r"|(?P<sign>[+\u2212-])(?P<hours>0?\d|1[0-4])(?::?(?P<minutes>00|30|45))?(?![\d:]))"
)


def datalog_of(origin: str, preamble: Sequence[Row]) -> Datalog:
    return Datalog(
        origin,
        step=step_name(stated("step", preamble), stated("temperature", preamble)),
        program=stated("program", preamble),
        revision=stated("revision", preamble),
        part_type=stated("part_type", preamble),
        started=_started(f"{stated('time', preamble)} {stated('date', preamble)}"),
    )


def stated(field: str, preamble: Sequence[Row]) -> str | None:
    """The value after the field's name, or under it in a small table."""
    lines = ["\t".join(row.cells) for row in preamble]
    for n, key in ((n, k) for n, line in enumerate(lines) for k in _KEYS[field].finditer(line)):
        row, line = preamble[n], lines[n]
        rest = _VALUE.match(line, key.end())
        assert rest  # it may be empty
        colon, value = rest.groups()
        if field not in ("date", "time"):
            value = re.split(r" {2,}|[,;] ", value)[0]  # the next setting on the line
        in_own_cell = line[key.end() : key.end() + 1] == "\t"
        is_plain = in_own_cell and (key[1] or field not in ("lot", "wafer"))
        before = row.cells[-2:-1] if key.end() == len(line) else []
        beside = [value] if in_own_cell else before
        below = preamble[n + 1].cells if n + 1 < len(preamble) else []
        if not colon and known_names(beside) and len(below) == len(row.cells):
            value = below[line.count("\t", 0, key.end())]
        elif not colon and known_names(beside) and line[rest.end() :].strip():
            continue  # it is blank, and that is the next setting's name
        elif not (colon or is_plain or re.fullmatch(r"\S*\d\S*", value)):
            continue  # as in `Wafer size` and `Lot summary`
        if not (is_missing(value) or re.search(r":(\s|$)", value)):
            return tidy(value)
    return None


def _started(text: str) -> int:
    """The run's start in seconds since 1970, or 0. With no zone, by the tester's clock."""
    for form, pattern in _DATES.items():
        if date := pattern.search(text):
            with suppress(ValueError):
                day = datetime.strptime(" ".join(date.groups()), form).replace(tzinfo=UTC)
                return max(0, int(day.timestamp()) + _seconds_of_day(text))
    return 0


def _seconds_of_day(text: str) -> int:
    clock = _CLOCK.search(text)
    if not clock:
        return 0
    hours, minutes, seconds = (int(part or 0) for part in clock.groups()[:3])
    if clock[4]:
        hours = hours % 12 + (12 if clock[4].lower() == "pm" else 0)
    is_a_span = not clock[3] and re.match(r" ?-\d\d?:", text[clock.end() :])  # as in 10:00-11:30
    if (zone := _ZONE.match(text, clock.end())) and not is_a_span:
        sign = 1 if zone["sign"] == "+" else -1
        hours -= _ZONES.get(zone["name"], 0) + sign * int(zone["hours"] or 0)
        minutes -= sign * int(zone["minutes"] or 0)
    return 3_600 * hours + 60 * minutes + seconds
