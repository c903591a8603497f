"""Users' text and counts, as messages and spreadsheets may safely hold them."""

import re
from collections.abc import Iterable

# C0 and C1 controls, line separators, bidirectional overrides, and lone surrogates.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Text with escapes for the characters that would steer a terminal or break an SVG file."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def storable(text: str) -> str:
    """A shell may pass any bytes, which Python holds as surrogates that UTF-8 cannot."""
    return text.encode(errors="replace").decode()


def listed(names: Iterable[str], most: int = 12) -> str:
    every = list(names)
    rest = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(every[:most]) + rest


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.01 or not share else f"{100 * share:#.2g}%"


# Spreadsheets skip leading white space before they look for a formula.
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_SIGNED_NUMBER = re.compile(r"[+-][0-9]+(\.[0-9]+)?")


def as_text(value: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if _FORMULA.match(value) and not _SIGNED_NUMBER.fullmatch(value):
        return f"'{value}"
    return value


def csv_cell(value: object) -> object:
    """Text is made safe for a spreadsheet and a terminal, and a number is left as it is."""
    return as_text(printable(value)) if isinstance(value, str) else value


def from_text(value: str) -> str:
    """The inverse of `as_text`."""
    return value[1:] if value.startswith("'") and _FORMULA.match(value, 1) else value


def natural_order(name: str | None) -> tuple[bool, str]:
    """Wafer 2 before wafer 10, and the chips that have none last."""
    return name is None, re.sub(r"\d+", lambda digits: digits[0].zfill(20), name or "")
