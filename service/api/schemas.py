"""What `/predict` and its kin take and give: the one source of validation and of OpenAPI."""

from functools import lru_cache
from typing import Annotated, Any, Literal, NamedTuple, NotRequired
from urllib.parse import parse_qsl

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    GetPydanticSchema,
    InstanceOf,
    TypeAdapter,
    ValidationError,
    with_config,
)
from pydantic_core import core_schema
from typing_extensions import TypedDict

from chipqa.model.decision import REASONS, Reason
from service.api.errors import from_validation, invalid
from service.api.limits import MAX_CHIPS, MAX_IDENTIFIER


def or_else(message: str) -> GetPydanticSchema:
    """One plain error for a union, in place of one for each of its members."""
    return GetPydanticSchema(
        lambda source, handler: core_schema.custom_error_schema(
            handler(source), "value_type", custom_error_message=message
        )
    )


Identifier = Annotated[
    Annotated[str, Field(max_length=MAX_IDENTIFIER)] | Annotated[int, Field(ge=-(2**63), lt=2**63)],
    or_else(f"Input should be text of at most {MAX_IDENTIFIER} characters, or a whole number"),
]
Score = float | None
Coordinate = Annotated[int, Field(ge=-(2**31), lt=2**31)]
UnusedScore = Annotated[float | str | bool | None, or_else("Input should be a single value")]

# Strict, or `true` would pass as 1.0. A misspelt field is refused, or a chip_id would be lost.
STRICT = ConfigDict(strict=True, extra="forbid")


class Identity(TypedDict, total=False):
    chip_id: Identifier | None
    lot: Identifier | None
    wafer: Identifier | None
    x: Coordinate | None
    y: Coordinate | None
    site: Identifier | None
    station: Identifier | None


class TesterVerdict(TypedDict, total=False):
    passed: Annotated[bool | None, Field(description="The tester's own verdict.")]
    bin: Annotated[Identifier | None, Field(description="The tester's bin.")]


def _column_of(kind: Any) -> TypeAdapter[Any]:
    column: Any = Annotated[list[kind], Field(fail_fast=True)]
    return TypeAdapter(column, config=ConfigDict(strict=True))


SCORE_COLUMN = _column_of(Score)
SCORES = TypeAdapter(dict[str, Score], config=ConfigDict(strict=True))
UNUSED_SCORES = TypeAdapter(dict[str, UnusedScore], config=ConfigDict(strict=True))
_FIELDS = Identity.__annotations__ | TesterVerdict.__annotations__  # of a chip, besides its scores
FIELD_COLUMNS = {name: _column_of(kind) for name, kind in _FIELDS.items()}


class Requests(NamedTuple):
    chip: TypeAdapter[Any]
    batch: TypeAdapter[Any]
    trial: TypeAdapter[Any]


def _typed_dict(name: str, fields: dict[str, Any], **options: Any) -> Any:
    """Dicts, as pydantic makes them much faster than models."""
    make: Any = TypedDict
    return with_config(ConfigDict(strict=True) if options else STRICT)(
        make(name, fields, **options)
    )


def _requests(scores: Any) -> Requests:
    fields = {name: NotRequired[kind] for name, kind in _FIELDS.items()}
    verdict = {name: fields[name] for name in TesterVerdict.__annotations__}
    chip = _typed_dict("Chip", {"scores": scores, **fields})
    chips = Annotated[list[chip], Field(fail_fast=True, max_length=MAX_CHIPS)]  # type: ignore[valid-type]
    return Requests(
        TypeAdapter(chip),
        TypeAdapter(_typed_dict("Batch", {"chips": chips})),
        TypeAdapter(_typed_dict("Trial", {"scores": scores, **verdict})),
    )


@lru_cache(maxsize=64)
def requests_for(tests: tuple[str, ...]) -> Requests:
    """The request bodies of a model with these tests. A chip that has failed may lack any."""
    fields = dict.fromkeys(tests, NotRequired[Score])
    return _requests(_typed_dict("Scores", fields, extra_items=UnusedScore))


# Of any model. They leave the scores to `ScoreReader`, which checks hundreds much faster.
CHIP, BATCH, TRIAL = _requests(
    Annotated[InstanceOf[dict[str, Any]], or_else("Input should be an object")]
)


class ModelQuery(BaseModel):
    # A misspelt `model` must not fall back on another product's model.
    model_config = ConfigDict(extra="forbid", frozen=True)

    model: Annotated[str, Field(max_length=64)] | None = Field(
        None, description="The model's name; CHIPQA_MODEL by default."
    )


class ModelChoice(ModelQuery):
    version: Annotated[str, Field(max_length=64)] | None = Field(
        None, description="One of its versions; the live one by default."
    )


class PredictQuery(ModelChoice):
    explain: bool = Field(False, description="Add `interval` and `contributions`.")


class Result(TypedDict):
    decision: Literal["accept", "reject"]
    probability: Annotated[float | None, Field(description="That the chip is good.")]
    reason: Literal[REASONS[: Reason.outlier]]  # type: ignore[valid-type]
    failed_test: Annotated[str | None, Field(description="The test that rejected it, if one did.")]
    threshold: float
    chip_id: str | int | None


class Prediction(Result):
    model: str
    version: str
    interval: NotRequired[
        Annotated[list[float] | None, Field(description="95%, for the probability: low, high.")]
    ]
    contributions: NotRequired[
        Annotated[
            dict[str, float] | None,
            Field(description="Log-odds against a typical good chip; below 0 pushes to reject."),
        ]
    ]
    offending_tests: NotRequired[
        Annotated[list[str], Field(description="Those out of spec or range, or unmeasured.")]
    ]


class BatchPrediction(TypedDict):
    model: str
    version: str
    results: list[Result]


class Fault(TypedDict):
    loc: list[str | int]
    msg: str
    type: str


class Error(TypedDict):
    detail: str | list[Fault]


@lru_cache(maxsize=256)
def parse_query(schema: type[BaseModel], raw: bytes) -> Any:
    pairs = parse_qsl(raw.decode(errors="replace"), keep_blank_values=True)
    if len(dict(pairs)) < len(pairs):
        raise invalid("a parameter is given twice", "query")
    try:
        return schema.model_validate(dict(pairs))
    except ValidationError as error:
        raise from_validation(error, "query") from None
