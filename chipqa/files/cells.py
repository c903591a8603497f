"""What the text of one cell can mean."""

import re
import unicodedata
from functools import lru_cache

from chipqa.core.text import printable

PADDING = " \t\r\n\x00\x1a\xa0\u2009\u200b\u202f\u3000\ufeff"
MISSING = ("", "-", "--", "---", "\u2013", "\u2014", "na", "n/a", "#n/a", "nan", "null", "none")
OVER_RANGE_WORDS = r"(?:over|under)(?:[ _-]?(?:range|flow|load))?|ovf|ofl|ovr|ovld|ol"

# These patterns suit both Python's engine and Arrow's.
PLAIN_NUMBER = r"[+-]?(?:(?:[0-9]+(?:\.[0-9]*|,[0-9]+)?|[.,][0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity)"
GROUPED_BY_COMMAS = r"[+-]?[0-9]{1,3}(?:(?:,[0-9]{3})+\.[0-9]+|(?:,[0-9]{3}){2,})"
GROUPED_BY_POINTS = r"[+-]?[0-9]{1,3}(?:(?:\.[0-9]{3})+,[0-9]+|(?:\.[0-9]{3}){2,})"
GROUPED_BY_GAPS = r"[+-]?[0-9]{1,3}(?:[ '][0-9]{3})+(?:[.,][0-9]+)?"
DOUBTFUL_NUMBER = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"  # 1,234: about one, or about a thousand
PREFIX = "[pnuµμmkKMG]"  # as in `820.8m`. A tester's `P` and `F` are verdicts

_NUMBER = re.compile(f"{PLAIN_NUMBER}|{GROUPED_BY_COMMAS}|{GROUPED_BY_POINTS}|{GROUPED_BY_GAPS}")
_AS_WRITTEN = re.compile(f"{_NUMBER.pattern}|[+-]?[0-9]+[.,][0-9]+{PREFIX}")

_SYNONYMS = {
    "pass": "pass|passed|passing|p|good|ok|okay|accept|accepted|go|gut|io|i.o|bestanden|合格|良品",
    "fail": "fail|failed|failing|failure|f|bad|ng|nok|not ok|reject|rejected|nogo|no go|no-go"
    "|scrap|defective|schlecht|nio|n.i.o|nicht bestanden|不合格|不良",
    "true": "true|1|yes|y|t|wahr|ja|vrai|oui",
    "false": "false|0|no|n|falsch|nein|faux|non",
}
_MEANINGS = {word: meaning for meaning, words in _SYNONYMS.items() for word in words.split("|")}


def fold(text: str) -> str:
    """One spelling for text that differs only in case, width, padding or Unicode form."""
    if text.isascii():
        return text.strip(PADDING).lower()
    return unicodedata.normalize("NFKC", text).strip(PADDING).casefold().replace("\u2212", "-")


def is_missing(cell: str) -> bool:
    return fold(cell) in MISSING


@lru_cache(maxsize=2**12)  # the rules for rows ask about the same cells many times
def is_number(cell: str) -> bool:
    return bool(cell and (_AS_WRITTEN.fullmatch(cell) or _NUMBER.fullmatch(fold(cell))))


def is_over_range(cell: str) -> bool:
    return re.fullmatch(f"[+-]?(?:{OVER_RANGE_WORDS})", fold(cell)) is not None


def is_word(cell: str) -> bool:
    return bool(cell) and not (is_number(cell) or is_missing(cell))


def decimal_mark(cell: str) -> str | None:
    """The mark that this cell proves to be decimal, if any."""
    if is_number(cell) and not re.fullmatch(DOUBTFUL_NUMBER, cell):
        marks = re.findall("[.,]", cell)
        if marks and marks.count(marks[-1]) == 1:
            return str(marks[-1])
    return None


def label_value(cell: str) -> str:
    """One spelling for a label's value: `PASS.` is `pass`, and `+1.0` is `1`."""
    value = fold(cell)
    if re.fullmatch(PLAIN_NUMBER, value):
        return f"{float(value.replace(',', '.')) + 0.0:.15g}"
    return "" if value in MISSING else value.rstrip(".")


def meaning(value: str) -> str:
    """`pass`, `fail`, `true` or `false` for their synonyms. Other label values mean themselves."""
    return _MEANINGS.get(value, value)


def is_verdict(cell: str) -> bool:
    return is_word(cell) and label_value(cell) in _MEANINGS


def tidy(text: str) -> str:
    """A name or a unit, on one line and in one Unicode form."""
    if text.isascii() and text.isalnum():
        return text
    return printable(unicodedata.normalize("NFC", " ".join(text.strip(PADDING).split())))
