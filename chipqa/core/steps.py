"""The names of test steps, such as `CP1 at 125`, and the one rule for when two are the same."""

import re
from collections.abc import Iterable

DEGREES = re.compile(r"([+-]?\d{1,3}(?:[.,]\d+)?) ?(?:[°º]|deg(?:rees)?)? ?[C℃]?", re.IGNORECASE)

_APART, _SCATTER = 5, 1.5  # degrees: between set points, and of a measurement around one
_AT = re.compile(r"(.*\bat )(-?\d{1,4})")


def step_name(step: str | None, temperature: str | None) -> str | None:
    if degrees := DEGREES.fullmatch(temperature or ""):
        measured = float(degrees[1].replace(",", "."))
        set_point = _APART * round(measured / _APART)
        temperature = str(set_point if abs(measured - set_point) <= _SCATTER else round(measured))
    return f"{step or ''} at {temperature}".strip() if temperature else step or None


def has_temperature(step: str | None) -> bool:
    return _AT.fullmatch(step or "") is not None


def is_same_step(one: str, other: str) -> bool:
    """A measured 22.4 °C is named `at 22`, and its retest's 22.6 °C `at 23`."""
    (name, degrees), (other_name, other_degrees) = _parts(one), _parts(other)
    return name == other_name and abs(degrees - other_degrees) < _APART


def common_names(steps: Iterable[str | None]) -> dict[str, str]:
    """One name for all that are of the same step: the middle one of them."""
    groups: list[list[str]] = []
    for step in sorted(set(filter(None, steps)), key=_parts):
        if not (groups and is_same_step(groups[-1][-1], step)):
            groups.append([])
        groups[-1].append(step)
    return {step: group[len(group) // 2] for group in groups for step in group}


def _parts(step: str) -> tuple[str, int]:
    found = _AT.fullmatch(step)
    return (found[1], int(found[2])) if found else (step, 0)
