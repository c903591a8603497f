"""Holds, after AEC-Q002: wafers and lots that a person should look at before they ship."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

from chipqa.core.text import listed, percent, printable
from chipqa.wafer.groups import Unit

Cause = Literal[
    "yield", "bin", "test", "screen_loss", "program", "unjudged", "incomplete", "conflict"
]


class Check(Enum):
    """What was found. Several may be of one cause."""

    low_yield = auto()
    full_bin = auto()
    failing_test = auto()
    screen_loss = auto()
    other_program = auto()
    no_scores = auto()
    few_datalogged = auto()
    too_few = auto()
    no_places = auto()
    off_the_map = auto()
    pruned = auto()
    untested = auto()
    cut_file = auto()
    second_pass = auto()
    other_axes = auto()
    other_places = auto()
    left_out = auto()


# A hold's cause and its sentence, in which each field is one of its figures as `_words` has it.
_SAID: dict[Check, tuple[Cause, str]] = {
    Check.low_yield: (
        "yield",
        "its yield is {rest}{before}, below the limit of {least} (usually {usual_rest})",
    ),
    Check.full_bin: ("bin", "bin {subject} has {excess}"),
    Check.failing_test: ("test", "test {subject} fails {excess}"),
    Check.screen_loss: ("screen_loss", "the screens reject {excess}"),
    Check.other_program: ("program", "its test program is not the model's: {names}"),
    Check.no_scores: (
        "unjudged",
        "the tester passed {count:,} of its {of:,} dies without the scores that this model needs, "
        "so they are rejected unjudged",
    ),
    Check.few_datalogged: (
        "unjudged",
        "only {count:,} of its {of:,} passing dies have scores, against {usual} in training",
    ),
    Check.too_few: (
        "unjudged",
        "it has {count:,} passing die{s} with scores, and a screen needs {limit}",
    ),
    Check.no_places: ("unjudged", "its dies have no x and y, so none has neighbours"),
    Check.off_the_map: (
        "unjudged",
        "its map cannot show {count:,} reject{s} with no x and y{which}",
    ),
    Check.pruned: ("unjudged", "its older results were pruned, so its map may lack failures"),
    Check.untested: (
        "incomplete",
        "there is no result yet for {count:,} of its {of:,} dies{which}",
    ),
    Check.cut_file: ("incomplete", "its datalog has no closing record{which}, so more may come"),
    Check.second_pass: (
        "conflict",
        "{count:,} of its {of:,} dies were probed twice{which}, and not as a marked retest, so "
        "these may be two wafers. The fails of both files stand",
    ),
    Check.other_axes: ("conflict", "its datalogs and the model disagree on `{subject}`{which}"),
    Check.other_places: (
        "conflict",
        "{count:,} of its {of:,} dies are where training's wafers had none, so it may be of "
        "another product, or count x and y otherwise",
    ),
    Check.left_out: ("conflict", "it also has results that no model of its product takes{which}"),
}


@dataclass(frozen=True)
class Hold:
    """Only figures. Its sentence is made from them."""

    unit: Unit
    step: str | None
    check: Check
    subject: str | None = None  # the bin, the test or the axis
    count: int = 0  # dies
    of: int = 0
    limit: int = 0  # that the count is beyond
    usual: float | None = None  # the share in training, or None for hardly any
    names: tuple[str, ...] = ()  # of the files, the dies or the changes
    before: Literal["the screens", "retests"] | None = None
    by_lot: bool = False  # for the counts of the lot's wafers together; it holds them all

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
        return _SAID[self.check][0]

    @property
    def message(self) -> str:
        name, clause = self.unit.name(self.step), _SAID[self.check][1].format(**self._words())
        return printable(f"{name[0].upper()}{name[1:]}: {clause}.")

    def _words(self) -> dict[str, object]:
        share, names = self.count / max(self.of, 1), listed(self.names, 5)
        usual = "hardly any" if self.usual is None else percent(self.usual)
        before = f" before {self.before}" if self.before else ""
        return vars(self) | {
            "s": "" if self.count == 1 else "s",
            "names": names,
            "which": f" ({names})" if names else "",
            "before": before,
            "usual": usual,
            "rest": percent(1 - share),
            "least": percent(1 - self.limit / max(self.of, 1)),
            "usual_rest": percent(1 - (self.usual or 0)),
            "excess": f"{self.count:,} of {self.of:,} dies ({percent(share)}){before}, above the "
            f"limit of {self.limit:,} (usually {usual})",
        }
