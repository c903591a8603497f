"""What a row is: by the word that marks it, or else by how it differs from the chips' rows."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import inf, isfinite, nan

from chipqa.files.cells import fold, is_missing, is_number, is_over_range, is_verdict, is_word
from chipqa.files.names import Role, identity_field, role_of, words
from chipqa.files.table import Row
from chipqa.files.units import is_unit, split_prefix, split_quantity, split_unit, unbracketed

_SAMPLE_CHIPS = 40
_WITHIN = 0.85  # of a test's scores, for a value to pass for its limit
_LIMIT = "(?:test|spec|specification)?(?:limit[es]?|lim|spec|l|grenze|grenzwert)?"
_MARKERS = {
    "min": "min(?:imum)?|最小值",
    "max": "max(?:imum)?|最大值",
    "statistic": "mean|average|avg|ave|median|range|std(?:dev)?|stdev|sigma|cpk?|count|平均值?"
    "|(?:min|max)(?:result|value|data)",
    "units": "(?:test|limit|meas|result)?unit(?:s|es?)?|uom|(?:mass)?einheit(?:en)?|[单單]位|単位",
    "low": f"{_LIMIT}(?:lo|low|lower|basse|inf|min|minimum|untere?){_LIMIT}|(?:limit|spec)l"
    "|l(?:limit|lim|spec)|l[st]?l|ugw?|(?:规格|規格)?下限[值値]?",
    "high": f"{_LIMIT}(?:hi|high|up|upper|haute|sup|max|maximum|obere?){_LIMIT}|(?:limit|spec)[uh]"
    "|[uh](?:limit|lim|spec)|[uh][st]?l|ogw?|(?:规格|規格)?上限[值値]?",
    "limits": "(?:test|spec)?limits?|specs?|specification|规格|規格",
    "numbers": "(?:tests?|item)(?:#|no|num|number|id)",
    "names": "(?:test|item|param(?:eter)?)s?(?:item)?(?:names?|txt|text)?|names?",
    "condition": r"(?:patterns?|pins?|bias|force|delay|conditions?)\d*|nominal|typ(?:ical)?"
    "|target|soll|description",
}
_SUMMARY = re.compile(
    r"(?:grand )?(?:totals?|sum|summary|summe|gesamt|mean|average|avg|mittelwert|median|min|max"
    r"|minimum|maximum|std|std ?dev|stdev|sigma|cpk?|count|yield|tested|end|eof)"
    r"(?: [^\W\d]+)*(?: ?[:=].*)?"
)
_REMARK = re.compile(r"```|(?:#|//)\s|[^\W\d]+(?: [^\W\d]+)*: ")
EXTREMES = {"min": "low", "max": "high"}
_SIGNS = {">": "low", "≥": "low", "<": "high", "≤": "high"}
_DIGIT, _CAPTION = re.compile(r"\d"), re.compile(r"\D{3,}\d{0,2}")


@lru_cache(maxsize=2**12)
def marker_of(cell: str) -> str | None:
    squashed = "".join(words(split_unit(cell)[0]))
    return next((kind for kind, form in _MARKERS.items() if re.fullmatch(form, squashed)), None)


def side_of(cell: str) -> str | None:
    """Which limit a cell such as `<` or `Min` says that another is."""
    return _SIGNS.get(cell.rstrip("=")) or EXTREMES.get(fold(cell))


def is_summary(cells: Sequence[str]) -> bool:
    """Whether a row, if no chip follows it, is a total or a closing remark."""
    filled = [cell for cell in cells if cell]
    first = fold(filled[0]) if filled else ""
    if len(filled) == 1 and _REMARK.match(first):
        return True
    return bool(_SUMMARY.fullmatch(first.strip("*-=# "))) and not any(map(is_verdict, filled))


def filled_width(cells: Sequence[str]) -> int:
    return next((n for n in range(len(cells), 0, -1) if cells[n - 1]), 0)


def known_names(cells: Sequence[str]) -> int:
    """How many cells are names such as `chip_id`, and not values such as `SN7` or `fail`."""
    names = (split_unit(cell)[0] for cell in cells if cell and not re.search(r"\d|:$", cell))
    return sum(role_of(name) is not None for name in names if not is_verdict(name))


def at(cells: Sequence[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""


class Sample:
    """Some rows that are surely chips, and what their columns hold."""

    def __init__(self, head: Sequence[Row], lowest: int, scores: Collection[int]) -> None:
        """No chip is above the position `lowest`. Some columns may be known to hold `scores`."""
        worded = [row.cells for row in head if not row.cells[0].isdigit()]
        counts = Counter((n, c) for cells in worded for n, c in enumerate(cells) if c[:1].isalpha())
        # By column, the words that are too frequent for markers: an operator may be called Max.
        self.frequent = {place for place, count in counts.items() if count > 2}
        self.marker_column = _marker_column(worded, counts.keys() - self.frequent)
        marked = [cells for cells in worded if self._is_marked(cells)]
        rows = [row.cells for row in head[lowest:] or head[-1:]]
        self.rows = _likely_chips(rows, marked)
        columns = list(zip(*self.rows, strict=True))
        self.length, self.width = len(columns), max(map(filled_width, self.rows))
        self.used = [n for n, cells in enumerate(columns) if any(cells)]
        self.filled = [n for n in self.used if all(columns[n])]
        self.numeric = {n for n in self.used if _holds_numbers(columns[n])}
        self.fractional = {n for n in self.numeric if any(map(_is_fraction, columns[n]))}
        self.numeric.update(scores)
        self.fractional.update(scores)
        headers = [row.cells for row in head if not has_number(row.cells)]
        self.fractional -= {n for c in headers for n in self.fractional if _names_a_lot(at(c, n))}
        times = {n for cells in headers for n in self.fractional if _names_a_time(at(cells, n))}
        after_markers = [n for n in self.used if n > self.marker_column > 0]  # as in a dead lot
        self.tests = sorted(self.fractional - times or after_markers or self.numeric or self.used)
        full = (n for n, cells in head if all(is_word(at(cells, m)) for m in self.used))
        self.header_line = next(full, inf)  # of the first row that has a word for each column
        named = (n for n, cells in head if not has_number(cells) and known_names(cells) > 1)
        self.ids_line = next(named, 0) if self.marker_column else 0
        self.texts = {n: set(columns[n]) for n in set(self.used) - self.numeric}
        verdicts = [n for n, texts in self.texts.items() if any(map(is_verdict, texts))]
        self.verdicts = [n for n in verdicts if n in self.filled] or verdicts
        self.first = first = self.used[0]
        # Whether the first column numbers the chips, or their sites, as `17` and `A17` do.
        self.has_ids = first not in self.fractional and all(map(_DIGIT.search, columns[first]))

    def _is_marked(self, cells: Sequence[str]) -> bool:
        first = next(n for n, cell in enumerate(cells) if cell)
        rare = [n for n in (first, self.marker_column) if (n, at(cells, n)) not in self.frequent]
        words = (at(cells, n) for n in rare if at(cells, n)[:1].isalpha())
        return any(map(marker_of, words)) or (first in rare and is_summary(cells))


@dataclass(eq=False)
class Line:
    """A row, as it compares with the chips'."""

    number: int
    cells: list[str]
    sample: Sample

    @cached_property
    def kind(self) -> str:
        """A marker's kind; `chip`, `units`, `sides` or `remark`; or `nameless` for mere scores."""
        is_a_header = self.number <= self.sample.header_line and "".join(self.tests).isalpha()
        if most((side_of(cell) for cell in self.tests if cell), 1) and not is_a_header:
            return "sides"
        if self.marker is not None:
            return str(marker_of(self.cells[self.marker]))
        if self.is_judged:
            return "chip"
        stated = [cell for cell in self.scores if cell == "nA" or not is_missing(cell)]
        if most(map(_is_unit, stated), 0.5) and not (self.has_id or has_number(self.cells)):
            return "units"
        if self.has_id:
            return "chip"
        if self.is_captioned and self.sample.has_ids:
            is_remark = self.has_gaps or most(map(is_quantity, stated), 0.5)
        else:
            is_worded = most(map(is_word, stated)) or (not stated and "-" in self.scores)
            is_remark = is_worded and not (self.cells[0] or 0 in self.sample.fractional)
        if is_remark:
            return "remark"
        lacks_verdict = self.has_gaps and most(map(is_missing, self.at(self.sample.verdicts)), 1)
        return "nameless" if self.sample.has_ids or lacks_verdict else "chip"

    @cached_property
    def marker(self) -> int | None:
        """The column of a word such as `LSL`: the one that such words share, or the first word."""
        sample, has_id = self.sample, self.has_id
        is_whole = self.is_judged if sample.verdicts else has_id and not self.has_gaps
        is_heading = self.number < sample.ids_line  # a legend may look like an id and a verdict
        if is_whole and (has_id or not sample.has_ids) and not is_heading:
            return None
        columns = [sample.marker_column]
        if sample.verdicts or not has_id:
            columns += [n for n, cell in enumerate(self.cells) if is_word(cell)][:1]
        return next(filter(self._is_marked_at, columns), None)

    def _is_marked_at(self, n: int) -> bool:
        sample, cell = self.sample, at(self.cells, n)
        is_frequent = (n, cell) in sample.frequent and not sample.has_ids
        if not marker_of(cell) or is_frequent or cell in sample.texts.get(n, ()):
            return False
        # A test may be called `Range`, and a column of ids `Unit`.
        is_full = all(self.at(sample.used)) and not most(map(_is_unit, self.tests), 0.5)
        is_over_scores = n in sample.fractional and self.number <= sample.header_line
        is_name = is_over_scores or (marker_of(cell) == "units" and is_full)
        return not is_name or n == sample.marker_column != 0

    @cached_property
    def side(self) -> int:
        """-1 if in most tests it is below nearly all the scores, 1 if above, and else 0."""
        return majority(
            most((s <= value for s in scores), _WITHIN)
            - most((s >= value for s in scores), _WITHIN)
            for value, scores in self.beside_scores
        )

    @cached_property
    def beside_scores(self) -> list[tuple[float, list[float]]]:
        """The row's value in each test where it has one, with some chips' scores."""
        pairs = []
        for n, value in zip(self.sample.tests, map(magnitude, self.tests), strict=True):
            if isfinite(value):
                scores = (magnitude(at(chip, n)) for chip in self.sample.rows)
                pairs.append((value, list(filter(isfinite, scores)) or [value]))
        return pairs

    def at(self, columns: Iterable[int]) -> list[str]:
        return [at(self.cells, n) for n in columns]

    @cached_property
    def tests(self) -> list[str]:
        return self.at(self.sample.tests)

    @cached_property
    def scores(self) -> list[str]:
        """What it has where the chips have numbers of any kind."""
        return list(filter(None, self.at(self.sample.numeric)))

    @cached_property
    def unmarked(self) -> list[str]:
        """The row's cells without the marker, and without any text on the far side of that."""
        if self.marker is not None and self.marker > self.sample.tests[-1]:
            numeric = self.sample.numeric - {self.marker}
            return [c if n < self.marker or n in numeric else "" for n, c in enumerate(self.cells)]
        start = 0 if self.marker is None else self.marker + 1
        return [""] * start + self.cells[start:]

    @property
    def fits(self) -> bool:
        """Whether it is a whole chip, with numbers where the others have them."""
        is_whole = len(self.cells) >= self.sample.width and has_number(self.scores)
        has_words = any(is_word(cell) and not is_over_range(cell) for cell in self.scores)
        return is_whole and self.kind == "chip" and not (has_words or self.has_names)

    @cached_property
    def has_names(self) -> bool:
        """Whether it has such a word as `Bin` where no chip has, or reads `1000,1010,pass`."""
        texts = self.sample.texts
        own = [cell for n, cell in enumerate(self.unmarked) if cell not in texts.get(n, ())]
        is_numbered = is_number(at(self.cells, self.sample.first))
        # Below a header, one such word beside scores is a value, as the corner `TT` is.
        is_value = self.number > self.sample.header_line and known_names(own) == 1
        if (is_numbered or is_value) and any(map(_is_fraction, self.tests)):
            return False
        flags = self.sample.numeric - self.sample.fractional - {self.sample.first}
        return known_names(own) > 0 or any(is_verdict(at(self.unmarked, n)) for n in flags)

    @property
    def has_units(self) -> bool:
        return most(is_unit(cell) or is_quantity(cell) for cell in self.tests)

    @property
    def is_judged(self) -> bool:
        return most(map(is_verdict, self.at(self.sample.verdicts)), 1)

    @property
    def has_id(self) -> bool:
        """`A17` is an id, but among plain numbers `Delay 2` is a caption."""
        cell, is_plain = (
            at(self.cells, self.sample.first),
            self.sample.first not in self.sample.texts,
        )
        is_caption = is_word(cell) and (marker_of(cell) or (is_plain and _CAPTION.fullmatch(cell)))
        return bool(self.sample.has_ids and _DIGIT.search(cell) and not is_caption)

    @property
    def starts_with_marker(self) -> bool:
        return marker_of(next(filter(None, self.cells))) is not None

    @property
    def is_captioned(self) -> bool:
        return is_word(at(self.cells, self.sample.first))

    @property
    def has_gaps(self) -> bool:
        return any(map(is_missing, self.at(self.sample.filled)))


def most(truths: Iterable[object], share: float = 0.501) -> bool:
    """Whether there are any, and this share of them hold."""
    each = list(map(bool, truths))
    return bool(each) and sum(each) >= share * len(each)


def majority(votes: Iterable[int]) -> int:
    """-1 or 1, if over half of the votes lean that way, and else 0."""
    each = list(votes)
    return 0 if 2 * abs(sum(each)) <= len(each) else 1 if sum(each) > 0 else -1


def magnitude(cell: str) -> float:
    """A cell's value in base units, near enough to compare rows by."""
    cell = cell.lstrip("<>=≤≥* ")
    number, unit = split_quantity(cell) or (cell, "")
    try:
        return float(number.replace(",", ".")) * 10.0 ** split_prefix(unit)[0]
    except ValueError:
        return nan


def has_number(cells: Iterable[str]) -> bool:
    return any(map(is_number, cells))


def is_quantity(cell: str) -> bool:
    """Whether a cell is a number with a unit or a sign, as `1.00mA`, `>1.1` and `(V)5V` are."""
    bare = re.sub(r"^(?:[<>=≤≥* ]+|\(\w\))", "", cell)
    return split_quantity(bare) is not None or (bare != cell and is_number(bare))


def _is_unit(cell: str) -> bool:
    return is_unit(cell) or unbracketed(cell) != cell


def _names_a_time(cell: str) -> bool:
    return role_of(split_unit(cell)[0]) is Role.time


def _names_a_lot(cell: str) -> bool:
    return identity_field(cell) in ("lot", "wafer")


def _is_fraction(cell: str) -> bool:
    return re.search(r"[.,]0*[1-9]|\d[eE]", cell) is not None and is_number(cell)


def _holds_numbers(cells: Sequence[str]) -> bool:
    numbers = sum(map(is_number, cells))
    others = (is_word(cell) and not is_over_range(cell) for cell in cells)
    return numbers > 0 and (2 * numbers >= len(cells) or numbers >= sum(others))


def _marker_column(rows: Sequence[list[str]], rare: Iterable[tuple[int, str]]) -> int:
    """The column with markers of most kinds. A lone one with no values may be a name."""
    kinds: dict[int, set[str]] = defaultdict(set)
    for n, word in rare:
        if kind := marker_of(word):
            kinds[n].add(kind)
        if kind in ("low", "high", "units"):
            values = next(cells[n + 1 :] for cells in rows if at(cells, n) == word)
            if most(is_unit(cell) or isfinite(magnitude(cell)) for cell in values if cell):
                kinds[n].add("values")
    shared = (n for n in kinds if len(kinds[n]) > 1)
    return max(shared, key=lambda n: (len(kinds[n]), n), default=0)


def _likely_chips(rows: Sequence[list[str]], marked: Sequence[list[str]]) -> list[list[str]]:
    """The rows with numbers that stand farthest from any preamble, and are of one length."""
    found: list[list[str]] = []
    widest = 0
    for cells in rows:
        if has_number(cells):
            found.append(cells)
        elif filled_width(cells) > widest and known_names(cells):
            found.clear()  # a header, and wider than all that came before
        widest = max(widest, filled_width(cells))

    count = max(2, (len(found) + 1) // 2)  # the last chip alone may have stopped at its first test
    last = found[-min(count, 4 * _SAMPLE_CHIPS) :]
    unmarked = ([c for c in some if c not in marked] for some in (last, found))
    chips = next(filter(None, unmarked), last or [rows[-1]])[-_SAMPLE_CHIPS:]
    with_ids = [cells for cells in chips if _DIGIT.search(cells[0])]
    ends_with_id = with_ids[-1:] == chips[-1:] and filled_width(chips[-1]) == widest
    if ends_with_id or 2 * len(with_ids) >= len(chips):
        chips = with_ids
    # Weighted by their numbers, a few chips outvote a longer preamble.
    lengths: Counter[int] = Counter()
    for cells in chips:
        lengths[len(cells)] += sum(map(is_number, cells)) ** 2 + 1
    length = max(reversed(lengths), key=lengths.__getitem__)
    return [cells for cells in chips if len(cells) == length]
