"""Which of a file's first rows hold the names, the units, the limits and the first chip.

Each rule below places some of them. What the user states replaces the rule's answer, but is held
against the row's kind, so that a file whose rows have moved is refused.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cmp_to_key
from itertools import chain, groupby, pairwise, takewhile
from statistics import median

from chipqa.files.cells import fold, is_missing, is_number, is_word
from chipqa.files.layout import Heading, RowsLayout
from chipqa.files.names import Role, role_of
from chipqa.files.rows.categories import Categories
from chipqa.files.rows.row_kinds import (
    EXTREMES,
    Line,
    Sample,
    at,
    filled_width,
    has_number,
    known_names,
    magnitude,
    majority,
    most,
)
from chipqa.files.size_limits import MAX_HEADING_LINES
from chipqa.files.table import Row
from chipqa.files.units import is_unit

Places = dict[str, list[Line]]  # by the keys of a layout's [rows]

_ENOUGH_CELLS, _ENOUGH_WIDE_ROWS = 10_000, 40
_SIDES = {"low": -1, "high": 1}
_UNKNOWN = ("limits", "remark", "nameless")  # the kinds of row whose meaning no word gives
_NUMBER = re.compile(r"[Tt#]?[\d.]+")  # of a test
_COMPARISON = re.compile(r"^[<>≤≥]=? ?[\d.+-]|\d\w* ?(?:~|±|\.\.|\+/-|to ) ?[+-]?\.?\d")


@dataclass(frozen=True)
class PlacedRows:
    head: list[Line]  # the file's first rows
    rows: RowsLayout  # by line number, with every key
    categories: Categories
    doubt: str | None  # why the file cannot be read by it

    @property
    def sample(self) -> Sample:
        return self.head[0].sample

    def placed(self, place: str) -> list[Line]:
        return [line for line in self.head if line.number in getattr(self.rows, place)]


def first_rows(rows: Iterator[Row]) -> list[Row]:
    """Enough rows to reach past any preamble: 1,000, or fewer where they are very wide."""
    head, counts, cells = [], [], 0
    for row in rows:
        head.append(row)
        counts.append(len(row.cells) - row.cells.count(""))
        cells += counts[-1]
        if len(head) == MAX_HEADING_LINES:
            break
        if cells > _ENOUGH_CELLS and len(head) % 10 == 0:
            half = max(counts) / 2
            if sum(count > half for count in counts) >= _ENOUGH_WIDE_ROWS:
                break
    return head


def propose_rows(
    rows: Sequence[Row], stated: RowsLayout, word: str, known: Heading | None = None
) -> PlacedRows | None:
    """Places a page's rows. None where there are no chips. `word` is what messages call a row.

    What is stated of a heading that is `known` from training is not checked.
    """
    keys = stated.model_dump(exclude_none=True, exclude={"first_chip"})
    at_rows = {place: [position_of(rows, name) for name in names] for place, names in keys.items()}
    first_chip = position_of(rows, stated.first_chip)
    placed = [n for own in at_rows.values() for n in own if n is not None]
    lowest = first_chip or max(placed, default=-1) + 1
    categories = Categories.of(rows, lowest)
    rows = [*rows[:lowest], *(Row(n, categories.masked(cells)) for n, cells in rows[lowest:])]
    sample = Sample(rows, lowest, known.scores if known else ())
    head = [Line(*row, sample) for row in rows]
    given = {place: [head[n] for n in own if n is not None] for place, own in at_rows.items()}

    end = _first_sure_chip(head, lowest) if first_chip is None else first_chip
    free = _without(head[:end], given)
    found = {"names": given.get("names", _names(free))}
    found["id_names"] = given.get("id_names", _id_names(free, found["names"]))
    if headers := [head.index(line) for own in found.values() for line in own]:
        top, start = min(headers), _end_of_heading(head, max(lowest, max(headers) + 1))
    else:
        top = start = _end_of_heading(head, max(lowest, _first_of_headerless(head[:end])))
    above = [line for line, below in pairwise(head[: top + 1]) if _lines_up(line, below)]

    bare = _bare_limits(above, head[top:], given | found) if headers else {}
    if bare:
        last = max(head.index(own[0]) for own in bare.values())
        start = _end_of_heading(head, max(start, last + 1), after_bare_limits=True)
    start = start if first_chip is None else first_chip
    # A file that is cut off in its heading has only marked rows to take for chips.
    is_cut = first_chip is None and all(line.starts_with_marker for line in head[start:])
    if start >= len(head) or is_cut or not (headers or sample.numeric):
        return None

    heading = _without([*above, *head[top:start]], given | {"names": found["names"]})
    found["units"] = _units(heading)
    found |= {side: own or bare.get(side, []) for side, own in _marked_limits(heading).items()}
    found["sides"] = [line for line in heading if line.kind == "sides"]
    if (found | given)["sides"] and not (found["low"] or found["high"]):
        called_so = [line for line in heading if line.kind == "limits"]
        over_sides = [line for line, below in pairwise(heading) if below.kind == "sides"]
        found["low"] = found["high"] = called_so or over_sides
    found |= given
    rest = _without(heading, found)
    misfits = () if known else _misfits(head, start, stated, found, word)
    doubts = chain(
        (f"the layout does not fit: {why}" for why in misfits),
        (_may_be_limits(some, word) for some in _unplaced_limits(rest, head[start:], found, given)),
    )
    doubt = next(doubts, None)
    if categories.doubtful and first_chip is None and not given.keys() & _SIDES:
        doubt = _may_be_chips(categories.doubtful, word)
    found["skip"] = [*given.get("skip", []), *(line for line in rest if line not in above)]
    numbers = {place: [line.number for line in own] for place, own in found.items()}
    layout = RowsLayout.model_validate(numbers | {"first_chip": head[start].number})
    return PlacedRows(head, layout, categories, doubt)


def position_of(rows: Sequence[Row], name: int | str | None) -> int | None:
    """The position of the row with this number, or of the first that has this cell."""
    return next((n for n, row in enumerate(rows) if name and is_called(row, name)), None)


def is_called(row: Row, name: int | str) -> bool:
    return _spelt(name) in map(_spelt, row.cells) if isinstance(name, str) else row.line == name


def _spelt(cell: str) -> list[str]:
    return fold(cell).split()


def _without(lines: Sequence[Line], places: Mapping[str, Sequence[Line]]) -> list[Line]:
    return [line for line in lines if not any(line in own for own in places.values())]


# Where the chips start


def _first_sure_chip(head: Sequence[Line], lowest: int) -> int:
    """The first row that is surely a chip. A lone row of a preamble may only look like one."""
    wide = (n for n, line in enumerate(head) if filled_width(line.cells) >= line.sample.width)
    lone = len(head)
    for n in (n for n in range(max(lowest, next(wide)), len(head)) if head[n].fits):
        if all(below.kind == "chip" and has_number(below.cells) for below in head[n + 1 : n + 2]):
            return n
        lone = min(lone, n)
    return lone


def _first_of_headerless(lines: Sequence[Line]) -> int:
    """A damaged first chip is still a chip."""
    for n, line in enumerate(lines):
        filled = list(filter(None, line.cells))
        is_wide = len(filled) > 1 and filled_width(line.cells) >= line.sample.width
        has_scores = len(line.cells) >= line.sample.width and most(map(is_number, line.tests))
        if is_wide or has_scores or is_number(line.cells[0]) or all(map(is_missing, filled)):
            return n
    return len(lines)


def _end_of_heading(head: Sequence[Line], start: int, after_bare_limits: bool = False) -> int:
    """Scores with no id are a chip's, unless they count up as tests' numbers do, follow limits
    that are as bare, or have more of the heading below them.
    """
    for n, line in enumerate(takewhile(lambda line: line.kind != "chip", head[start:]), start):
        is_bare = line.sample.has_ids and not any(line.cells[: line.sample.tests[0]])
        numbers = [float(cell) for cell in line.tests if cell.isascii() and cell.isdigit()]
        counts_up = len(numbers) == len(line.tests) > 1 and numbers == sorted(set(numbers))
        if line.kind != "nameless" or (is_bare and (after_bare_limits or counts_up)):
            start = n + 1
    return start


# The names


def _names(lines: Sequence[Line]) -> list[Line]:
    """The row that names the tests, by the first of these rules that finds one.

    A header follows a preamble's own small tables, but a row of names comes before the conditions.
    """
    lines = [line for line in lines if most(line.tests) and not _has_settings(line)]
    wide = [line for line in lines if _is_wide(line)]
    plain = [line for line in wide if _is_plain(line)]
    numbered = [line for line in plain if most(map(_NUMBER.fullmatch, line.tests))]
    worded = [line for line in plain if _is_worded(line)]
    last_first = reversed if lines and lines[0].sample.numeric else iter
    found = chain(
        (line for line in last_first(plain) if _is_header(line)),
        (line for line in worded if line.kind == "names" and line not in numbered),
        (x for x in last_first(worded) if x.kind != "names" and all(x.at(x.sample.used))),
        sorted(worded, key=lambda line: (line in numbered, line.tests.count(""))),
        (line for line in numbered if line.marker is not None),
        (line for line in wide if _is_odd_header(line)),
        (x for x in last_first(lines) if _is_plain(x) and _is_worded(x)),  # too short: an error
    )
    best = next(found, None)
    return [line for line in lines if best and line.cells == best.cells][:1]


def _is_wide(line: Line) -> bool:
    """Whether a row is as wide as the chips or, if another row has its start, as their tests."""
    is_partial = line.marker is not None or not line.cells[0]
    width = line.sample.tests[-1] + 1 if is_partial else line.sample.width
    return filled_width(line.cells) >= width


def _is_worded(line: Line) -> bool:
    over = line.tests, line.at(line.sample.numeric)
    return any(most(map(is_word, cells)) for cells in over) and _is_varied(line)


def _is_header(line: Line) -> bool:
    """Whether it has such a name as `Bin`, and names the tests too, if only by numbers."""
    is_whole = [at(line.unmarked, n) for n in line.sample.used].count("") < 2
    return is_whole and line.has_names


def _is_odd_header(line: Line) -> bool:
    """Columns may have such names as `Unit`, `V` and `pass`, if no better header is about."""
    is_varied = _is_varied(line, max(2, len(line.sample.used) - 1))
    return line.has_names or (_is_worded(line) and is_varied and not has_number(line.cells))


def _is_plain(line: Line) -> bool:
    """Whether it is neither a chip, nor a row of units, limits or conditions."""
    if line.marker is not None:  # a legend's `Fail` beside it is no verdict
        return line.kind in ("names", "numbers") and not line.has_units
    return not (line.has_units or (line.is_judged and not line.has_names))


def _has_settings(line: Line) -> bool:
    settings = (cell for cell in line.unmarked if re.search(r":(\s|$)", cell))
    return any(settings) and not all(map(is_word, line.at(line.sample.used)))


def _is_varied(line: Line, words: int = 2) -> bool:
    """Whether it has so many different words, as `open,open,0` has not."""
    return len(set(filter(is_word, line.cells))) >= min(words, len(line.sample.used))


def _id_names(lines: Sequence[Line], of_tests: Sequence[Line]) -> list[Line]:
    """The last row that has names such as `Bin` where the tests' row has none."""
    for upper in of_tests[:1]:
        for line in reversed(lines):
            cells = line.unmarked if any(line.tests) else line.cells  # `Test No.`, but not `Unit`
            own = [cell for n, cell in enumerate(cells) if not at(upper.unmarked, n)]
            names_tests = most(cell and not is_unit(cell) for cell in line.tests)
            is_near = line.number > upper.number - (0 if upper.has_names else 2)
            if is_near and known_names(own) and not (names_tests or has_number(cells)):
                return [line]
    return []


# The units and the limits


def _lines_up(line: Line, below: Line) -> bool:
    """Whether a row above the header speaks of the columns, and not of the lot."""
    cells = line.cells
    if line.marker is not None:
        is_wide = len(cells) >= line.sample.width or (len(cells) > 2 and not cells[1])
        return is_wide and not (line.kind == "units" and has_number(line.unmarked))
    least = 1 if cells[0] else 0
    has_values = 2 * len(line.beside_scores) > len(line.tests) and len(line.tests) > least
    return has_values and below.number == line.number + 1


def _units(heading: Sequence[Line]) -> list[Line]:
    """The rows of units, or else the first with only words under the tests, as `,,mV,LSBs`."""
    remarks = (line for line in heading if line.kind == "remark" and not line.cells[0])
    worded = [r for r in remarks if not (r.has_names or re.search(r"\d", "".join(r.cells)))]
    return [line for line in heading if line.kind == "units"] or worded[:1]


def _marked_limits(heading: Sequence[Line]) -> Places:
    """`Min` and `Max` are limits too, but the last beside a `Mean` are the lot's extremes."""
    spare: Places = {side: [] for side in _SIDES}
    for _, group in groupby(heading, lambda line: line.kind in (*EXTREMES, "statistic")):
        block = list(group)
        has_mean = any(line.kind == "statistic" for line in block)
        for kind, side in EXTREMES.items():
            spare[side] += [line for line in block if line.kind == kind][: -1 if has_mean else None]
    return {side: [x for x in heading if x.kind == side] or spare[side] for side in _SIDES}


def _bare_limits(above: Sequence[Line], below: Sequence[Line], placed: Places) -> Places:
    """Unmarked limits: the two rows with no id that are nearest the scores, or rows -1 and 0."""
    if placed.keys() & _SIDES:
        return {}
    above, below = _without(above, placed), _without(below, placed)
    end = next((n for n, line in enumerate(below) if line.kind == "chip"), 0)
    bare = [x for x in (*above, *below[:end]) if x.kind in _UNKNOWN and not x.is_captioned]
    bare = [line for line in bare if 2 * len(line.beside_scores) >= len(line.tests)]
    bare = bare if bare and bare[0].sample.has_ids else bare[:2]  # more are chips with no verdict
    lows, highs = ([line for line in bare if line.side == side] for side in _SIDES.values())
    by_value, pair = cmp_to_key(_compare), below[end : end + 2]
    if lows and highs:
        return {"low": [max(lows, key=by_value)], "high": [min(highs, key=by_value)]}
    if _precede_the_ids(pair, placed["names"] + placed["id_names"]) and _compare(*pair):
        return {"low": [min(pair, key=by_value)], "high": [max(pair, key=by_value)]}
    return {}


def _precede_the_ids(pair: Sequence[Line], header: Sequence[Line]) -> bool:
    """Whether two rows are numbered -1 and 0, or 0 and 0, ahead of chips that count from 1."""
    if len(pair) < 2 or not header:
        return False
    (one, other), sample = pair, pair[0].sample
    chips = [cells for cells in sample.rows if cells not in (one.cells, other.cells)]
    for n in sample.numeric:
        role, ids = role_of(at(header[-1].cells, n)), [magnitude(at(x.cells, n)) for x in pair]
        is_named = role is Role.identifier
        if all(number <= 0 for number in ids) and (is_named or (n == sample.first and not role)):
            counts = n not in sample.fractional and all(
                magnitude(at(chip, n)) > 0 for chip in chips
            )
            if counts and (one.side * other.side < 0 or (is_named and min(ids) < 0)):
                return True
    return False


def _compare(one: Line, other: Line) -> int:
    pairs = zip(map(magnitude, one.tests), map(magnitude, other.tests), strict=True)
    return majority(1 if a > b else -1 for a, b in pairs if a < b or a > b)


# What cannot be read


def _unplaced_limits(
    rest: Sequence[Line], chips: Sequence[Line], found: Places, given: Places
) -> Iterator[Sequence[Line]]:
    """Limits under words that we do not know must pass neither for conditions nor for chips."""
    lacking = {side for place, side in _SIDES.items() if not found[place] and place not in given}
    if not lacking:
        return
    captioned = takewhile(lambda line: line.kind == "nameless" and line.is_captioned, chips)
    unknown = [line for line in (*rest, *captioned) if line.kind in _UNKNOWN]
    sided = [line for line in unknown if line.side in lacking]
    if {line.side for line in sided} == lacking:
        yield [*sided, *found["low"], *found["high"]]
    for line in unknown:
        is_near = [0.5 < value / (median(s) or 1) < 2 for value, s in line.beside_scores]
        is_one_side = line in sided and line in rest and len(is_near) > 1 and most(is_near)
        is_called_so = line.kind == "limits" and line.beside_scores
        if is_one_side or is_called_so or most(map(_COMPARISON.search, line.scores)):
            yield [line]
    if _precede_the_ids(chips[:2], found["names"] + found["id_names"]):
        yield chips[:2]


def _may_be_limits(lines: Sequence[Line], word: str) -> str:
    numbers = " and ".join(map(str, sorted(line.number for line in lines)[:4]))
    return (
        f"{word}{'s' if len(lines) > 1 else ''} {numbers} may be limits, but no known word says "
        "which; mark them LimitL and LimitU, or state them as `low` and `high`, or as `skip`"
    )


def _may_be_chips(rows: Sequence[Row], word: str) -> str:
    numbers = " and ".join(str(row.line) for row in rows[:4])
    return (
        f"{word}{'s' if len(rows) > 1 else ''} {numbers} may be chips, or else limits or "
        "statistics; add a column of ids, or state the `first_chip`, and any `low` and `high`"
    )


def _misfits(
    head: Sequence[Line], start: int, stated: RowsLayout, found: Places, word: str
) -> Iterator[str]:
    def quoted(line: Line) -> str:
        return f"{word} {line.number} ({next(filter(None, line.cells))[:40]!r})"

    first, rows = head[start], [Row(line.number, line.cells) for line in head]
    for place, names in stated.model_dump(exclude_none=True).items():
        for name in names if isinstance(names, list) else [names]:
            if (n := position_of(rows, name)) is None:
                row = (
                    f"no {word} has {name!r}"
                    if isinstance(name, str)
                    else f"{word} {name} is blank"
                )
                yield f"{row}, which is its `{place}`"
            elif head[n].number == name and not _may_hold(head[n], place):
                yield f"{quoted(head[n])} cannot be its `{place}`"
            elif n >= start and place != "first_chip":
                yield f"{quoted(head[n])}, its `{place}`, is not above {quoted(first)}"
    names = max((line.number for line in found["names"] + found["id_names"]), default=0)
    unplaced = [line for line in _without(head[:start], found) if line.number > names]
    for line in unplaced[-1:] if stated.model_fields_set else ():
        if line.kind == "chip" and (line.is_judged or is_number(at(line.cells, line.sample.first))):
            yield f"{quoted(line)} is a chip, but above {quoted(first)} and not in its `skip`"


def _may_hold(line: Line, place: str) -> bool:
    if place == "first_chip":
        return line.kind in ("chip", "nameless") and not line.has_names
    if place == "names":  # which may be nothing but whole numbers
        is_worded = most(map(is_word, line.tests), 0.5) or _is_header(line)
        return line.kind not in (*_SIDES, "condition") and (
            is_worded or most(map(str.isdigit, line.tests))
        )
    if place == "sides":
        return line.kind == place
    if place not in _SIDES:
        return place == "skip" or not (line.kind in _SIDES or has_number(line.tests))
    if line.kind == "chip":
        return line.side == _SIDES[place] or magnitude(line.cells[line.sample.first]) <= 0
    may_be_any = line.kind in _UNKNOWN and bool(line.beside_scores) and line.side != -_SIDES[place]
    may_be_any |= line.kind == "limits"
    return may_be_any or EXTREMES.get(line.kind, line.kind) == place
