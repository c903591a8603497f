"""The OpenAPI document, with the deciding routes described for the model being served."""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel, TypeAdapter

from service.api.registry import Served
from service.api.schemas import (
    BatchPrediction,
    Error,
    ModelChoice,
    Prediction,
    PredictQuery,
    requests_for,
)
from service.api.v2.schemas import INFERENCE_REQUEST, InferenceError, InferenceResponse


def document(app: FastAPI, served: Served | None) -> dict[str, Any]:
    """With no model, or for a caller who may not see it, the tests have placeholder names."""
    spec = get_openapi(
        title=app.title, version=app.version, description=app.description, routes=app.routes
    )
    components = spec["components"]
    scores = {"test1": 0.25, "test2": 0.5}
    if served:
        scores = {profile.name: profile.good_median for profile in served.artifact.profiles}
    requests = requests_for(tuple(scores) if served else ())

    def content(schema: TypeAdapter[Any], **extra: Any) -> dict[str, Any]:
        described = schema.json_schema(ref_template="#/components/schemas/{model}")
        components["schemas"] |= described.pop("$defs", {})
        return {"content": {"application/json": {"schema": described, **extra}}}

    def post(
        summary: str, parameters: Any, body: TypeAdapter[Any], example: Any, answer: Any, error: Any
    ) -> dict[str, Any]:
        refused = content(TypeAdapter(error))
        responses: dict[str, Any] = {
            "200": {"description": "Decided", **content(TypeAdapter(answer))},
            "4XX": {"description": "The request is at fault", **refused},
            "503": {"description": "No model, or the decision cannot be recorded", **refused},
        }
        if answer is InferenceResponse:
            responses["200"]["content"]["application/octet-stream"] = {}
        operation = {
            "summary": summary,
            "tags": ["Decisions" if error is Error else "Open Inference Protocol"],
            "parameters": parameters,
            "requestBody": {"required": True, **content(body, example=example)},
            "responses": responses,
        }
        return {"post": operation}

    chip = {"scores": scores, "chip_id": "A17", "lot": "L4471"}
    inputs = [{"name": t, "datatype": "FP64", "shape": [1], "data": [x]} for t, x in scores.items()]
    inference = INFERENCE_REQUEST, {"inputs": inputs}, InferenceResponse, InferenceError
    name = _in_path("name", served.decider.model if served else "default")
    version = _in_path("version", served.decider.version if served else "3f9c1a7be204")
    choice = _in_query(ModelChoice)
    spec["paths"] = {
        "/predict": post(
            "Decide one chip", _in_query(PredictQuery), requests.chip, chip, Prediction, Error
        ),
        "/predict/batch": post(
            "Decide many chips", choice, requests.batch, {"chips": [chip]}, BatchPrediction, Error
        ),
        "/trial": post(
            "Try scores out, unlogged",
            choice,
            requests.trial,
            {"scores": scores},
            Prediction,
            Error,
        ),
        **spec["paths"],
        "/v2/models/{name}/infer": post("Infer", [name], *inference),
        "/v2/models/{name}/versions/{version}/infer": post("Infer", [name, version], *inference),
    }
    components["securitySchemes"] = {
        "bearer": {"type": "http", "scheme": "bearer"},
        "key": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
    }
    spec["security"] = [{"bearer": []}, {"key": []}, {}]
    return spec


def _in_query(model: type[BaseModel]) -> list[dict[str, Any]]:
    return [
        {"name": name, "in": "query", "description": schema["description"], "schema": schema}
        for name, schema in model.model_json_schema()["properties"].items()
    ]


def _in_path(name: str, example: str) -> dict[str, Any]:
    schema = {"type": "string"}
    return {"name": name, "in": "path", "required": True, "schema": schema, "example": example}
