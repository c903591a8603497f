"""Holds, after AEC-Q002: wafers and lots that a person should look at before they ship."""

import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from enum import Enum
from typing import Literal

from chipqa.core.text import listed, percent, printable
from chipqa.wafer.groups import Unit

Cause = Literal[
    "yield",
    "bin",
    "test",
    "shift",
    "screen_loss",
    "program",
    "unjudged",
    "incomplete",
    "conflict",
    "manual",
]
_TEST_IN_A_CHANGE = re.compile(r"^(test |the \w+ limit of )(.+)(?= is \S+$)")


class Check(Enum):
    """What was found: its cause, and its sentence, whose fields are those of `Hold._words`."""

    low_yield = (
        "yield",
        "its yield is {rest}{before}, below the limit of {least} (usually {usual_rest})",
    )
    full_bin = ("bin", "bin {subject} has {excess}")
    full_grade = ("bin", "good bin {subject} has {excess}")
    failing_test = ("test", "test {title} fails {excess}")
    moved = (
        "shift",
        "the median of {title} is {median}, which is {count:,} sigma from training's {expected}; "
        "the limit is {limit:,}{likewise}",
    )
    partly_moved = (
        "shift",
        "a quarter of its dies have {title} at {median} or beyond, which is {count:,} sigma from "
        "training's {expected}{likewise}",
    )
    site_moved = (
        "shift",
        "the median of {title} is {median}{on_site}, and {expected} on the others{likewise}",
    )
    stuck = (
        "shift",
        "{title} is stuck at {median}{on_site}, and usually varies about {expected}{likewise}",
    )
    site_yield = (
        "shift",
        "the yield is {rest}{on_site}{before}, below the limit of {least} "
        "({usual_rest} on the others)",
    )
    screen_loss = ("screen_loss", "the screens reject {excess}")
    other_program = ("program", "its test program is not the model's: {names}")
    no_scores = (
        "unjudged",
        "the tester passed {count:,} of its {of:,} dies without the scores that this model "
        "needs, so they are rejected unjudged",
    )
    few_datalogged = (
        "unjudged",
        "only {count:,} of its {of:,} passing dies have scores, against {usual} in training",
    )
    too_few = (
        "unjudged",
        "it has {count:,} passing die{s} with scores, and a screen needs {limit}",
    )
    unknown_bins = (
        "unjudged",
        "nothing says that the bins of its accepted dies are good: {names}",
    )
    no_places = ("unjudged", "its dies have no x and y, so none has neighbours")
    off_the_map = ("unjudged", "its map cannot show {count:,} reject{s} with no x and y{which}")
    pruned = ("unjudged", "its older results were pruned, so its map may lack failures")
    untested = ("incomplete", "there is no result yet for {count:,} of its {of:,} dies{which}")
    cut_file = ("incomplete", "its datalog has no closing record{which}, so more may come")
    second_pass = (
        "conflict",
        "{count:,} of its {of:,} dies were probed twice{which}, and not as a marked retest, so "
        "these may be two wafers",
    )
    unnamed_retest = (
        "conflict",
        "{count:,} of its good dies failed in a file that names no wafer, and may be its "
        "retest{which}",
    )
    other_axes = ("conflict", "its datalogs and the model disagree on `{subject}`{which}")
    other_places = (
        "conflict",
        "{count:,} of its {of:,} dies are where training's wafers had none, so it may be of "
        "another product, or count x and y otherwise",
    )
    left_out = ("conflict", "it also has results that no model of its product takes{which}")
    unreadable = ("conflict", "it may have results in a file that cannot be read{which}")
    manual = ("manual", "{names}")

    def __init__(self, cause: Cause, sentence: str) -> None:
        self.cause, self.sentence = cause, sentence


@dataclass(frozen=True, repr=False)
class Hold:
    """A hold, as only figures. Its sentence is made from them."""

    unit: Unit
    step: str | None
    check: Check
    _: KW_ONLY
    subject: str | None = None  # the bin, the test or the axis
    site: str | None = None
    count: int = 0  # dies; for a median that has shifted, sigmas
    of: int = 0
    limit: int = 0  # that the count is beyond
    usual: float | None = None  # the share in training, or None for hardly any
    medians: tuple[float, float] = (0.0, 0.0)  # its own on the test, and the expected one
    names: tuple[str, ...] = ()  # of the files, the dies, the changes or further tests
    before: Literal["the screens", "retests"] | None = None
    by_lot: bool = False  # for the counts of the lot's wafers together; it holds them all
    titles: Mapping[str, str] = field(default_factory=dict, compare=False)  # as a product has them

    @property
    def lot(self) -> str | None:
        return self.unit.lot

    @property
    def wafer(self) -> str | None:
        return self.unit.wafer

    @property
    def file(self) -> str | None:
        return self.unit.file

    @property
    def cause(self) -> Cause:
        return self.check.cause

    @property
    def message(self) -> str:
        name, clause = self.unit.name(self.step), self.check.sentence.format(**self._words())
        return printable(f"{name[0].upper()}{name[1:]}: {clause}.")

    def __repr__(self) -> str:
        return f"<Hold {self.cause}: {self.message}>"

    def _titled(self, name: str) -> str:
        """Models store a program's changes as they are worded, so the title is added only here."""
        if self.cause == "shift":
            return self.titles.get(name, name)
        return _TEST_IN_A_CHANGE.sub(lambda m: m[1] + self.titles.get(m[2], m[2]), name)

    def _words(self) -> dict[str, object]:
        share, names = self.count / max(self.of, 1), listed(map(self._titled, self.names), 5)
        usual = "hardly any" if self.usual is None else percent(self.usual)
        before = f" before {self.before}" if self.before else ""
        return vars(self) | {
            "title": self.titles.get(self.subject or "", self.subject),
            "s": "" if self.count == 1 else "s",
            "names": names,
            "which": f" ({names})" if names else "",
            "likewise": f". The like holds for {names}" if names else "",
            "on_site": "" if self.site is None else f" on site {self.site}",
            "median": f"{self.medians[0]:z.5g}",
            "expected": f"{self.medians[1]:z.5g}",
            "before": before,
            "usual": usual,
            "rest": percent(1 - share),
            "least": percent(1 - self.limit / max(self.of, 1)),
            "usual_rest": percent(1 - (self.usual or 0)),
            "excess": f"{self.count:,} of {self.of:,} dies ({percent(share)}){before}, above the "
            f"limit of {self.limit:,} (usually {usual})",
        }
