"""Which records are results of one test, and that test's name, unit and limits."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

import pyarrow as pa

from chipqa.core.errors import InputError
from chipqa.core.specs import TestSpec
from chipqa.core.text import listed
from chipqa.files.formats.stdf.records import integers, texts
from chipqa.files.formats.stdf.results import Logged, Pin, Results
from chipqa.files.units import same_unit


@dataclass(frozen=True)
class StdfTest:
    """What fills one column."""

    kind: str
    number: int
    pin: str  # `.VDD` or `.2` for one of several results
    position: str  # the same, by its place in the first record
    spec: TestSpec  # named by its number and pin, with its text as the title
    limits_vary: bool
    passes_at_limits: int
    slots: list[int]

    @property
    def full_name(self) -> str:
        return f"{self.number}:{self.spec.title}{self.pin}"

    def named(self, others: Collection[tuple[str, str]]) -> tuple[TestSpec, tuple[str, ...]]:
        """A test's spec and aliases, given the type and text of each test of its number."""
        text = self.spec.title or ""
        if self.kind == "FTR" and any(kind != "FTR" and same == text for kind, same in others):
            text = f"{text} functional".strip()
        plain, full = f"{self.number}{self.pin}", f"{self.number}:{text}{self.pin}"
        shared = (
            len({text for _, text in others if text}) > 1
            or len({k == "FTR" for k, _ in others}) > 1
        )
        name = full if shared and text else plain
        return replace(self.spec, name=name), (plain, full, f"{self.number}{self.position}")


def find_tests(origin: str, results: Results, pin_records: pa.Table) -> list[StdfTest]:
    """The file's tests, in the order that the tester ran them."""
    by_number = defaultdict(list)
    for logged in results.logged.values():
        by_number[logged.kind, logged.number].append(logged)
    groups = [group for same in by_number.values() for group in _grouped(origin, same)]
    pins = _pin_names(pin_records)
    tests = []
    for text, group in sorted(groups, key=lambda each: min(x.first_record for x in each[1])):
        kind, number = group[0].kind, group[0].number
        spec, vary = TestSpec(str(number), None, 1.0, 1.0, text), False
        if kind != "FTR":
            default = by_number[kind, number][0]
            low, high, vary = results.limits.widest([each.index for each in group], default.index)
            spec = TestSpec(str(number), _unit(origin, group, default), low, high, text)
        slots = _slots(group, pins)
        numbered = any(pin[1:].isdigit() for pin in slots)
        for n, (pin, own) in enumerate(slots.items(), 1):
            position = pin if numbered or not pin else f".{n}"
            named = replace(spec, name=f"{number}{pin}")
            at_limits = group[0].passes_at_limits
            tests.append(StdfTest(kind, number, pin, position, named, vary, at_limits, own))
    return tests


def _grouped(origin: str, same: Sequence[Logged]) -> Iterator[tuple[str, list[Logged]]]:
    """The tests among the records of one type and number, each with its text."""
    texted = [logged for logged in same if logged.text]
    # Some testers end the text with the site's own channel, so no site has two of the texts.
    on_socket = Counter(socket for logged in texted for socket in logged.slots)
    stem = _stem([logged.text for logged in texted])
    if len(texted) < 2:
        yield (texted[0].text if texted else ""), list(same)
    elif stem and max(on_socket.values()) == 1:
        yield stem, list(same)
    elif len(texted) == len(same):
        yield from ((logged.text, [logged]) for logged in same)
    else:
        raise InputError(
            f"{origin} uses the number {same[0].number} for several tests "
            f"({listed(repr(logged.text) for logged in texted)}), and some of its results have no "
            "text to tell which; give each test its own number, or log every result with its text"
        )


def _stem(texts: Collection[str]) -> str:
    """The words that the texts start with: `vref` of `vref 10.a1`, or of `vref_S0`."""
    words = zip(*(re.split(r"(?=[ _][^_])", text) for text in texts), strict=False)
    return "".join(each[0] for each in takewhile(lambda each: len(set(each)) == 1, words)).strip()


def with_common_texts(files: Sequence[Sequence[StdfTest]]) -> list[list[StdfTest]]:
    """A file from one site alone cannot show that its texts end in that site's channel."""
    texts_of = defaultdict(set)
    shared: set[tuple[str, int]] = set()
    for tests in files:
        own = {(test.kind, test.number, test.spec.title) for test in tests if test.spec.title}
        counts = Counter((kind, number) for kind, number, _ in own)
        shared.update(test for test, count in counts.items() if count > 1)
        for kind, number, text in own:
            texts_of[kind, number].add(text)
    stems = {
        test: _stem(texts)
        for test, texts in texts_of.items()
        if len(texts) > 1 and test not in shared and _stem(texts) in texts
    }
    return [
        [
            replace(test, spec=replace(test.spec, title=stems[test.kind, test.number]))
            if (test.kind, test.number) in stems
            else test
            for test in tests
        ]
        for tests in files
    ]


def _unit(origin: str, group: Sequence[Logged], default: Logged) -> str | None:
    stated = [unit for logged in group for unit in logged.units] or default.units[:1]
    units = list(filter(None, stated))
    for unit in units[1:]:
        if not same_unit(unit, units[0]):
            raise InputError(
                f"{origin} gives test {group[0].number} in both {units[0]} and {unit}; "
                "give each test its own number in the test program"
            )
    return units[0] if units else None


def _slots(group: Sequence[Logged], pins: dict[int, str]) -> dict[str, list[int]]:
    """By pin, the slots of its results: each site may reach it through an index of its own."""
    on_socket: dict[int, list[tuple[Pin, int]]] = defaultdict(list)
    for logged in group:
        for socket, own in logged.slots.items():
            on_socket[socket] += own.items()
    slots = defaultdict(list)
    for results in on_socket.values():
        names: dict[Pin, str] = {None: ""}
        namesakes: Counter[str] = Counter()
        for index in sorted({result for result, _ in results if isinstance(result, int)}):
            name = pins.get(index) or f"pin{index}"
            namesakes[name] += 1
            names[index] = f".{name}" + (f" ({namesakes[name]})" if namesakes[name] > 1 else "")
        for result, slot in results:
            slots[names.get(result, f".{result}")].append(slot)
    return slots


def _pin_names(records: pa.Table) -> dict[int, str]:
    names = zip(*(texts(records, name) for name in ("LOG_NAM", "PHY_NAM", "CHAN_NAM")), strict=True)
    pairs = zip(integers(records, "PMR_INDX").tolist(), names, strict=True)
    return {index: next(filter(None, own), "") for index, own in reversed(list(pairs))}
