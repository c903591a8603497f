"""What the log answers, to a notebook and over HTTP alike."""

from datetime import datetime
from enum import IntEnum
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from chipqa.core.identity import Geometry
from chipqa.wafer.holds import Cause

State = Literal["unscreened", "held", "released"]
Screened = Annotated[int, Field(description="Rejected by the wafer step.")]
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
    },
)


class Wafer(TypedDict):
    lot: str
    wafer: str | None
    chips: int
    accepted: int
    screened: Screened
    unscreened: Unscreened
    state: State
    no_map: Annotated[str | None, Field(description="Why its map cannot be downloaded.")]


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


class WaferDies(TypedDict):
    lot: str | None
    wafer: str | None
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
