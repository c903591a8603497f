"""What the log answers, to a notebook and over HTTP alike."""

import csv
import io
from collections.abc import Iterable
from datetime import datetime
from enum import IntEnum
from typing import Annotated, Any, Literal, NamedTuple, NotRequired

from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from chipqa.core.identity import Geometry
from chipqa.core.text import csv_cell
from chipqa.wafer.holds import Cause

State = Literal["unscreened", "held", "released", "scrapped"]
Action = Literal["hold", "scrap", "ink", "withdraw", "undo"]
Screened = Annotated[int, Field(description="Rejected by the screens.")]
Account = Annotated[
    str | None, Field(description="The system's account, or a fingerprint of the key.")
]
Unscreened = Annotated[int, Field(description="Accepted, though no screen could judge them.")]


class StageOutcome(TypedDict):
    stage: str
    good: bool


class Why(TypedDict):
    """The score and the medians are in the test's own unit."""

    message: str
    cut: float | None
    test: str | None
    score: float | None
    wafer_median: float | None
    neighbours_median: float | None
    tests: Annotated[NotRequired[list[str]], Field(description="That made it a reject.")]


class Decision(TypedDict):
    time: datetime
    chip_id: str | None
    lot: str | None
    wafer: str | None
    x: int | None
    y: int | None
    site: str | None
    station: str | None
    decision: str
    reason: str
    failed_test: str | None
    probability: float | None
    threshold: float
    model: str
    version: str
    scores: dict[str, Any]
    outcome: Annotated[
        Literal["good", "bad"] | None, Field(description="Bad if it failed at any later stage.")
    ]
    outcomes: list[StageOutcome]
    passed: Annotated[bool | None, Field(description="The tester's own verdict.")]
    bin: str | None
    soft_bin: str | None
    file: Annotated[str | None, Field(description="The datalog, for a chip that was ingested.")]
    tested: Annotated[datetime | None, Field(description="Its start, by the tester's clock.")]
    program: str | None
    revision: str | None
    cursor: Annotated[str, Field(description="Of the page that starts with it.")]
    step: Literal["chip", "wafer"]
    overruled: Annotated[bool, Field(description="A reject of the wafer step stands over it.")]
    rule: Annotated[str | None, Field(description="By which the wafer step rejected it.")]
    distance: Annotated[float | None, Field(description="In sigmas; the regression's probability.")]
    why: Why | None
    withdrawn: Annotated[bool, Field(description="Its file was withdrawn, so it does not count.")]


class Page(TypedDict):
    decisions: list[Decision]
    next: str | None


class File(TypedDict):
    time: datetime
    model: str
    version: str
    path: str
    sha256: str | None
    chips: int | None
    accepted: int | None
    notes: list[str]
    cause: Annotated[str | None, Field(description="Why it could not be read.")]
    withdrawn: bool


LotYield = TypedDict(
    "LotYield",
    {
        "lot": str,
        "end": datetime,
        "chips": int,
        "accepted": int,
        "yield": float,
        "first_pass_yield": float,
        "screened": Screened,
        "holds": Annotated[int, Field(description="The open ones, on it and on its wafers.")],
        "inked": int,
        "states": Annotated[dict[State, int], Field(description="How many wafers are in each.")],
        "unmapped": Annotated[
            int, Field(description="Wafers that may ship, but whose maps failed.")
        ],
        "by_release": Annotated[int, Field(description="Wafers that a person released.")],
    },
)


class Wafer(TypedDict):
    lot: str
    wafer: str | None
    chips: int
    accepted: int
    screened: Screened
    unscreened: Unscreened
    state: Annotated[State, Field(description="`released` means that nothing holds it.")]
    no_map: Annotated[str | None, Field(description="Why its map cannot be downloaded.")]
    inked: int
    by_release: Annotated[bool, Field(description="It may ship because a person released it.")]
    map_fault: Annotated[str | None, Field(description="Why `ingest` could not write its map.")]
    dies: Annotated[int | None, Field(description="On its map, which is of all its steps.")]
    good: Annotated[int | None, Field(description="Of those.")]


class MapFile(NamedTuple):
    name: str
    content: bytes


class Dies(TypedDict):
    x: list[int]
    y: list[int]
    column: Annotated[list[int], Field(description="`x` in dies, from the lowest.")]
    row: Annotated[list[int], Field(description="`y` in dies, from the lowest.")]
    chip_id: list[str | None]
    reason: list[str]
    failed_test: list[str | None]
    score: list[float | None]
    cursor: Annotated[list[str], Field(description="For `/decisions`, whose page it then starts.")]
    bin: list[str | None]
    rule: list[str | None]
    blamed_test: Annotated[list[str | None], Field(description="The first of a screen's `tests`.")]
    map_bin: Annotated[list[str | None], Field(description="After all steps, once it is screened.")]
    map_good: Annotated[list[bool | None], Field(description="Whether that is a good bin.")]


class WaferDies(TypedDict):
    lot: str | None
    wafer: str | None
    file: Annotated[str | None, Field(description="Where the lot and wafer do not say which.")]
    dies: Dies
    geometry: Annotated[Geometry, Field(description="As the newest die's datalog states it.")]


class Hold(TypedDict):
    id: int
    time: datetime
    model: str
    lot: str | None
    wafer: str | None
    by_lot: Annotated[bool, Field(description="It is the lot's own, and holds all its wafers.")]
    file: Annotated[str | None, Field(description="Where the lot and wafer do not say which.")]
    cause: Cause
    subject: Annotated[str | None, Field(description="The bin, the test or the axis.")]
    message: str
    released: datetime | None
    reason: Annotated[str | None, Field(description="For its release.")]
    by: Annotated[str | None, Field(description="Who released it.")]
    account: Account
    release: Annotated[int | None, Field(description="The id of that disposition.")]
    lapsed: Annotated[datetime | None, Field(description="Since when it is no longer true.")]
    yield_now: Annotated[float | None, Field(description="Of its wafer or lot, with any retests.")]
    first_pass_yield: float | None


class Disposition(TypedDict):
    id: int
    time: datetime
    action: Action | Literal["release"]
    message: str
    reason: str
    by: str | None
    account: Account
    lot: str | None
    wafer: str | None
    file: str | None
    dies: Annotated[list[list[int]], Field(description="The x and y of each that it inked.")]
    holds: Annotated[list[int], Field(description="The ids of those that it made or released.")]
    undoes: int | None
    undone: Annotated[int | None, Field(description="The id of its undo.")]


class Disposed(Disposition):
    warnings: Annotated[list[str], Field(description="Such as of maps that are now wrong.")]


class Entry(TypedDict):
    """An entry of a wafer's history."""

    time: datetime
    wafer: str | None
    message: str


class Run(Entry):
    """What one datalog had of the wafer, or all that stations sent."""

    model: str
    versions: Annotated[list[str], Field(description="That decided its chips.")]
    decisions: Annotated[int, Field(description="Of the chip step, that are not pruned.")]
    state: Literal["logged", "replaced", "withdrawn"]
    file: str | None
    path: str | None
    sha256: str | None
    step: str | None
    program: str | None
    revision: str | None
    tested: datetime | None


class Limit(TypedDict):
    """A dynamic limit, as `chipqa screen` exports it."""

    step: str | None
    site: str | None
    test: str
    source: str
    dies: int
    median: float | None
    sigma: float | None
    low: float | None
    high: float | None


class Screening(Entry):
    model: str
    version: str
    limits: Annotated[list[Limit] | None, Field(description="Null unless kept, and asked for.")]


class Handout(Entry):
    name: str
    sha256: Annotated[str | None, Field(description="Null where the map was taken back.")]
    folder: Annotated[str | None, Field(description="Null for a download.")]
    account: Account
    recalled: Annotated[datetime | None, Field(description="When it was found to be wrong.")]


class History(TypedDict):
    """Each list is oldest first."""

    lot: str | None
    wafer: str | None
    runs: list[Run]
    screenings: list[Screening]
    holds: list[Hold]
    dispositions: list[Disposition]
    maps: list[Handout]


class Reject(TypedDict):
    lot: str | None
    wafer: str | None
    chip_id: str | None
    x: int | None
    y: int | None
    reason: str
    rule: str | None
    failed_test: str | None
    distance: float | None


class ScreenResult(TypedDict):
    model: str
    version: str
    chips: int
    accepted: int
    screened: Screened
    unscreened: Unscreened
    rejects: Annotated[list[Reject], Field(description="The wafer step's.")]
    holds: Annotated[list[Hold], Field(description="The open ones.")]


class Screen(TypedDict):
    """A rule and a test on which a traced chip stands out."""

    rule: str
    test: Annotated[str | None, Field(description="Null for `gdbn`, and for all tests together.")]
    distance: Annotated[float, Field(description="In sigmas, negative for a low score.")]
    loss: Annotated[float, Field(description="The share of other good dies that are as far there.")]
    chance: Annotated[float, Field(description="That a good die is as far on any rule or test.")]
    cut: Annotated[float | None, Field(description="The live version's, if it has one.")]
    score: float | None
    wafer_median: float | None
    model: str
    step: str | None
    message: str


class Alike(TypedDict):
    lot: str | None
    wafer: str | None
    x: int | None
    y: int | None
    chip_id: str | None
    file: str | None
    likeness: Annotated[float, Field(description="The share of the traced chip's way, up to 1.")]
    state: Annotated[State | None, Field(description="Of its wafer.")]
    outcome: Literal["good", "bad"] | None
    cursor: Annotated[str, Field(description="For `/decisions`, whose page it then starts.")]


class Trace(TypedDict):
    model: str
    lot: str | None
    wafer: str | None
    x: int | None
    y: int | None
    chip_id: str | None
    message: str
    chance: Annotated[float | None, Field(description="Of where it stands out most.")]
    compared: Annotated[int, Field(description="The other good dies that the shares are of.")]
    screens: Annotated[list[Screen], Field(description="The cheapest first; none with no trace.")]
    searched: Annotated[int, Field(description="The accepted dies that were measured against it.")]
    found: Annotated[int, Field(description="Those that are alike, listed or not.")]
    alike: Annotated[list[Alike], Field(description="The likest first.")]


def alike_as_csv(alike: Iterable[Alike]) -> str:
    """Safe to open in a spreadsheet."""
    text, columns = io.StringIO(), [name for name in Alike.__annotations__ if name != "cursor"]
    rows = ([csv_cell(each.get(name)) for name in columns] for each in alike)
    csv.writer(text, lineterminator="\n").writerows([columns, *rows])
    return text.getvalue()


class Verdict(IntEnum):
    """What an outcome says of a chip. Of several, the greatest holds."""

    none = 0
    good = 1
    returned = 2  # bad, and found among all that were shipped
    bad = 3


class Examples(BaseModel):
    unmatched: list[str]
    ambiguous: list[str]


class Receipt(BaseModel):
    recorded: int = Field(description="The matched and the unmatched.")
    matched: int = Field(description="Of one logged chip.")
    unmatched: int = Field(description="Of no logged chip: kept, in case its decision follows.")
    ambiguous: int = Field(description="Could be of several chips, and so counts for none.")
    conflicting: int = Field(description="Matched and good, but of a chip that stays bad.")
    examples: Examples
