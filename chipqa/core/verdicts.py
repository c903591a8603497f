"""Who called a chip good or bad: a label, a later test, or the tester by its flags and bins."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from pydantic import PlainSerializer

from chipqa.core.arrays import Flags, Rows
from chipqa.core.identity import Coded, canonical_id
from chipqa.core.section import stored

_BIN = re.compile(
    r"(?:hard|soft|hw|sw|final|[hs])?(?:ware)?bin(?:s|ning|no|num|number|code|id)?\d*|[hs]b"
)


@dataclass(frozen=True, eq=False)
class Verdicts:
    """A chip that has none is neither good nor bad."""

    good: Flags
    bad: Flags
    column: str = ""  # that they were read from
    accept: str = ""  # its values that mean good, between commas

    @classmethod
    def unknown(cls, count: int) -> Self:
        return cls(np.zeros(count, np.bool_), np.zeros(count, np.bool_))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        named = next((part for part in parts if part.good.any()), None)
        named = named or next((part for part in parts if part.column), parts[0])
        good, bad = (
            np.concatenate(flags) for flags in zip(*((p.good, p.bad) for p in parts), strict=True)
        )
        return replace(named, good=good, bad=bad)

    @property
    def given(self) -> Flags:
        return self.good | self.bad

    def take(self, chips: Rows) -> Self:
        return replace(self, good=self.good[chips], bad=self.bad[chips])

    def __or__(self, other: Self) -> Self:
        """Both verdicts together. Where they disagree, the fail wins."""
        bad = self.bad | other.bad
        return replace(self, good=(self.good | other.good) & ~bad, bad=bad)


Bins = Annotated[frozenset[str], PlainSerializer(lambda bins: sorted(bins))]


@stored
@dataclass(frozen=True)
class KnownBins:
    """What training showed of the tester's bins."""

    column: str
    good: Bins
    failing: Bins | None  # None where the user named the good bin, so all others fail

    def judge(self, value: object, passed: bool | None) -> bool | None:
        """The tester's verdict on a chip in this bin, given what its flags say, if anything.

        A bin that training never saw fails, unless the flags pass the chip, as in a new grade.
        """
        name = None if value is None else bin_name(value)
        if name is None or passed is False:
            return passed
        is_new = self.failing is not None and name not in self.failing
        return name in self.good or (is_new and passed is True)

    def verdicts(self, bins: Coded, flags: Verdicts) -> Verdicts:
        passes, passes_if_flagged = (
            bins.where(lambda value, flag=flag: self.judge(value, flag))  # type: ignore[misc]
            for flag in (None, True)
        )
        good = np.where(flags.good, passes_if_flagged, passes)
        return flags | Verdicts(good, bins.where(bin_name) & ~good)


def good_values(accept: str) -> list[str]:
    """`1, 2, 3` lists three."""
    return [value.strip() for value in accept.split(",") if value.strip()]


def bin_name(value: object) -> str | None:
    """One spelling: `01`, `1.0` and 1 are the same bin."""
    return canonical_id(str(value).casefold())


def names_a_bin(column: str) -> bool:
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column).casefold())
    return bool(words) and (words[-1] == "bin" or _BIN.fullmatch("".join(words)) is not None)
