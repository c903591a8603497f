"""What is served, and whether it can decide."""

from typing import Annotated, Literal, NotRequired

from fastapi import APIRouter, Query, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from service.api.errors import ApiError
from service.api.registry import Served
from service.api.schemas import ModelChoice
from service.api.state import State, StateOf
from service.store.artifact import Evaluation, Profile, Sample, Training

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


class Description(BaseModel):
    model: str
    version: str
    live: bool
    tests: list[str]
    units: dict[str, str | None]
    ranges: dict[str, tuple[float, float]] = Field(description="Beyond these, out_of_range.")
    profiles: list[Profile]
    degree: int
    regularization: float = Field(serialization_alias="lambda")
    threshold: float
    retest_band: float
    evaluation: Evaluation | None
    training: Training


class Models(BaseModel):
    default: str
    models: list[Description]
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
    except ApiError as refusal:
        if refusal.status != 503:
            raise
        answer |= {"status": "unavailable", "detail": str(refusal)}
    if problems := state.registry.problems:
        answer["problems"] = problems
    return JSONResponse(answer, 200 if answer["status"] == "ok" else 503)


@router.get("/model")
async def model(state: StateOf, choice: Chosen) -> Description:
    """The model's tests, units, ranges, settings and measured risk."""
    return _describe(state, await state.registry.choose(choice.model, choice.version))


@router.get("/model/sample")
async def training_sample(state: StateOf, choice: Chosen) -> Sample:
    """Some of the training chips, with their scores in the order of the model's tests."""
    return (await state.registry.choose(choice.model, choice.version)).artifact.sample


@router.get("/models")
async def models(state: StateOf) -> Models:
    """Every live model."""
    registry = state.registry
    described = [_describe(state, served) for _, served in sorted(registry.live.items())]
    return Models(default=registry.default, models=described, problems=registry.problems)


def _describe(state: State, served: Served) -> Description:
    artifact, decider, guard = served.artifact, served.decider, served.model.regression.guard
    return Description(
        model=decider.model,
        version=decider.version,
        live=state.registry.live.get(decider.model) is served,
        tests=list(decider.tests),
        units={profile.name: profile.unit for profile in artifact.profiles},
        ranges=dict(zip(decider.tests, zip(guard.low, guard.high, strict=True), strict=True)),
        profiles=artifact.profiles,
        degree=artifact.feature_map.degree,
        regularization=artifact.training.regularization,
        threshold=artifact.threshold,
        retest_band=artifact.retest_band,
        evaluation=artifact.evaluation,
        training=artifact.training,
    )
