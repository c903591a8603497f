"""Health and metadata. Inference itself is among the deciding routes."""

from itertools import compress
from typing import Any

from fastapi import APIRouter

from chipqa import __version__
from service.api.registry import Served
from service.api.schemas import FIELD_COLUMNS
from service.api.state import StateOf
from service.api.v2.reply import OPTIONAL_OUTPUTS, OUTPUTS
from service.api.v2.schemas import InferenceError

router = APIRouter(
    prefix="/v2",
    tags=["Open Inference Protocol"],
    responses={status: {"model": InferenceError} for status in ("4XX", 503)},
)


@router.get("")
async def server_metadata() -> dict[str, Any]:
    return {"name": "chipqa", "version": __version__, "extensions": ["binary_tensor_data"]}


@router.get("/health/live")
async def server_live() -> dict[str, bool]:
    return {"live": True, "ready": True}  # clients differ on which of the two they read


@router.get("/health/ready")
async def server_ready(state: StateOf) -> dict[str, bool]:
    """Ready when any model can decide."""
    await state.ready(next(iter(state.registry.live), None), None)
    return {"live": True, "ready": True}


@router.get("/models/{name}/ready")
async def model_ready(state: StateOf, name: str) -> dict[str, Any]:
    await state.ready(name, None)
    return {"name": name, "ready": True}


@router.get("/models/{name}/versions/{version}/ready")
async def version_ready(state: StateOf, name: str, version: str) -> dict[str, Any]:
    await state.ready(name, version)
    return {"name": name, "ready": True}


@router.get("/models/{name}")
async def model_metadata(state: StateOf, name: str) -> dict[str, Any]:
    return _metadata(await state.registry.choose(name, None))


@router.get("/models/{name}/versions/{version}")
async def version_metadata(state: StateOf, name: str, version: str) -> dict[str, Any]:
    return _metadata(await state.registry.choose(name, version))


def _metadata(served: Served) -> dict[str, Any]:
    decider, required = served.decider, served.model.required
    optional = compress(decider.tests, ~served.model.limits.required)
    return {
        "name": decider.model,
        "versions": [decider.version],
        "platform": "chipqa",
        "inputs": [{"name": test, "datatype": "FP64", "shape": [-1]} for test in required],
        "outputs": [{"name": n, "datatype": kind, "shape": [-1]} for n, kind in OUTPUTS.items()],
        # Not among `inputs`, all of which a generic client would take to be required.
        "parameters": {
            "optional_inputs": ",".join([*FIELD_COLUMNS, *optional]),
            "optional_outputs": ",".join(OPTIONAL_OUTPUTS),
        },
    }
