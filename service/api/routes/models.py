"""What is served, and whether it can decide."""

from math import isfinite
from typing import Annotated, Literal, NotRequired

from fastapi import APIRouter, Query, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from chipqa.core.arrays import Floats
from chipqa.store.artifact import Evaluation, PartAverageCost, Profile, Rank, Sample, Training
from service.api.errors import ApiError
from service.api.registry import Served
from service.api.schemas import ModelChoice
from service.api.state import State, StateOf

router = APIRouter(tags=["Models"])
Chosen = Annotated[ModelChoice, Query()]


class Health(TypedDict):
    status: Literal["ok", "unavailable"]
    model: str
    version: NotRequired[str]
    detail: NotRequired[Annotated[str, Field(description="Why it cannot decide.")]]
    problems: NotRequired[
        Annotated[dict[str, str], Field(description="By model: why its live version is not used.")]
    ]


Bounds = dict[str, tuple[float | None, float | None]]  # by test; null is an open side


class Name(BaseModel):
    model: str
    version: str
    live: bool


class Overview(Name):
    tests: list[str] = Field(description="The required ones, in the order of V2's one tensor.")
    units: dict[str, str | None]
    ranges: Bounds = Field(description="Beyond these, out_of_range.")
    degree: int | None = Field(description="Null unless the regression is a polynomial.")
    regularization: float = Field(serialization_alias="lambda")
    threshold: float
    retest_band: float
    evaluation: Evaluation | None
    training: Training
    profiles: list[Profile] = Field(description="Only `/model` gives their histograms.")


class Description(Overview):
    known_tests: list[str] = Field(description="The required and the optional, in their order.")
    fitted_tests: list[str] = Field(description="Those that the regression uses.")
    limits: Bounds = Field(description="Beyond these, out_of_spec.")
    typical: dict[str, float] = Field(description="The scores of a real, central good chip.")
    ranking: list[Rank] = Field(description="The most useful test first.")
    pat: PartAverageCost | None = Field(description="Static part average limits, and their cost.")


class Models(BaseModel):
    default: str
    models: list[Overview | Name]
    problems: dict[str, str]


@router.head("/health", include_in_schema=False)
@router.get("/health", response_model=Health, responses={503: {"model": Health}})
async def health(
    state: StateOf, model: Annotated[str | None, Query(max_length=64)] = None
) -> Response:
    """200 when the model can decide and its decisions can be recorded. Needs no key."""
    answer: Health = {"status": "ok", "model": state.registry.default if model is None else model}
    try:
        answer["version"] = (await state.ready(model, None)).decider.version
    except ApiError as error:
        if error.status != 503:
            raise
        answer |= {"status": "unavailable", "detail": str(error)}
    if problems := state.registry.problems:
        answer["problems"] = problems
    return JSONResponse(answer, 200 if answer["status"] == "ok" else 503)


@router.get("/model")
async def model(state: StateOf, choice: Chosen) -> Description:
    """The model's tests, units, limits, ranges, settings and measured risk."""
    served = await state.registry.choose(choice.model, choice.version)
    artifact, model = served.artifact, served.model
    typical = zip(model.tests, artifact.typical_scores.tolist(), strict=True)
    return Description(
        **vars(_overview(state, served, artifact.profiles)),
        known_tests=list(model.tests),
        fitted_tests=list(model.regression.tests),
        limits=_bounds(model.tests, model.limits.low, model.limits.high),
        typical={test: score for test, score in typical if isfinite(score)},
        ranking=artifact.ranking,
        pat=artifact.part_average,
    )


@router.get("/model/sample")
async def training_sample(state: StateOf, choice: Chosen) -> Sample:
    """Some of the training chips, with their scores in the order of the required tests."""
    return (await state.registry.choose(choice.model, choice.version)).artifact.sample


@router.get("/models")
def models(
    state: StateOf,
    brief: Annotated[bool, Query(description="Give only the names and versions.")] = False,
) -> Models:
    """Every live model, with less about each than `/model` gives."""
    registry = state.registry
    described = [
        _name(state, served) if brief else _overview(state, served, _without_histograms(served))
        for _, served in sorted(registry.live.items())
    ]
    return Models(default=registry.default, models=described, problems=registry.problems)


def _name(state: State, served: Served) -> Name:
    name = served.decider.model
    is_live = state.registry.live.get(name) is served
    return Name(model=name, version=served.decider.version, live=is_live)


def _without_histograms(served: Served) -> list[Profile]:
    return [profile.model_copy(update={"histogram": None}) for profile in served.artifact.profiles]


def _overview(state: State, served: Served, profiles: list[Profile]) -> Overview:
    artifact, limits = served.artifact, served.model.guarded_limits
    return Overview(
        **vars(_name(state, served)),
        tests=list(served.model.required),
        units={profile.name: profile.unit for profile in artifact.profiles},
        ranges=_bounds(limits.tests, limits.range_low, limits.range_high),
        degree=getattr(artifact.feature_map, "degree", None),
        regularization=artifact.training.regularization,
        threshold=artifact.threshold,
        retest_band=artifact.retest_band,
        evaluation=artifact.promised,
        training=artifact.training,
        profiles=profiles,
    )


def _bounds(tests: tuple[str, ...], low: Floats, high: Floats) -> Bounds:
    sides = ([x if isfinite(x) else None for x in side.tolist()] for side in (low, high))
    return {test: (below, above) for test, below, above in zip(tests, *sides, strict=True)}
