"""The OpenAPI document, with examples that work on the model being served."""

from math import isfinite
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel, TypeAdapter

from chipqa.log.query import EXAMPLE_CHIP
from chipqa.log.results import Disposed, Receipt, ScreenResult
from service.api.registry import Served
from service.api.routes.dispositions import DISPOSE
from service.api.routes.outcomes import OutcomeBatch
from service.api.routes.screening import RELEASE, SCREEN, Released
from service.api.schemas import (
    FIELD_COLUMNS,
    BatchPrediction,
    Error,
    ModelChoice,
    ModelQuery,
    Prediction,
    PredictQuery,
    requests_for,
)
from service.api.v2.schemas import INFERENCE_REQUEST, InferenceError, InferenceResponse

_ON_EXAMPLES = (
    "The examples are of the chip `{chip_id}` of the lot `{lot}`. It is logged like any other, "
    "and left out of every summary. Give a real chip its own id and lot."
).format(**EXAMPLE_CHIP)
_ON_TENSORS = (
    "Send an input for each test, or one of the shape [chips, tests]. The optional inputs are "
    + ", ".join(f"`{field}`" for field in FIELD_COLUMNS)
    + ". The last two are the tester's verdict."
)
_ON_PLACEHOLDERS = (
    "**The examples get the model's tests once one is live, and you have authorized.**"
)


def document(app: FastAPI, served: Served | None, default_model: str) -> dict[str, Any]:
    """The OpenAPI document. For a caller who may see no model, tests have placeholder names."""
    description = "\n\n".join([app.description, _ON_EXAMPLES if served else _ON_PLACEHOLDERS])
    spec = get_openapi(
        title=app.title, version=app.version, description=description, routes=app.routes
    )
    components = spec["components"]
    scores = {"test1": 0.25, "test2": 0.5}
    parameters = {"name": default_model, "version": "3f9c1a7be204"}
    if served:
        typical = zip(served.model.tests, served.artifact.typical_scores.tolist(), strict=True)
        scores = {test: score for test, score in typical if isfinite(score)}
        parameters = {"name": served.decider.model, "version": served.decider.version}
    requests = requests_for(served.model.tests if served else ())

    def content(schema: TypeAdapter[Any], **extra: Any) -> dict[str, Any]:
        described = schema.json_schema(ref_template="#/components/schemas/{model}")
        components["schemas"] |= described.pop("$defs", {})
        return {"content": {"application/json": {"schema": described, **extra}}}

    def post(
        summary: str, parameters: Any, body: TypeAdapter[Any], example: Any, answer: Any, error: Any
    ) -> dict[str, Any]:
        refused = content(TypeAdapter(error))
        responses: dict[str, Any] = {
            "200": {"description": "Done", **content(TypeAdapter(answer))},
            "4XX": {"description": "The request is at fault", **refused},
            "503": {"description": "No model, or the decision log cannot be written", **refused},
        }
        if answer is InferenceResponse:
            responses["200"]["content"]["application/octet-stream"] = {}
        operation = {
            "summary": summary,
            "description": _ON_TENSORS if answer is InferenceResponse else "",
            "operationId": summary.lower().replace(",", "").replace(" ", "_"),
            "tags": ["Decisions" if error is Error else "Open Inference Protocol"],
            "parameters": parameters,
            "requestBody": {"required": True, **content(body, example=example)},
            "responses": responses,
        }
        return {"post": operation}

    verdict = {"passed": True, "bin": None}  # no one bin is good on every product
    chip = {**EXAMPLE_CHIP, **verdict, "scores": scores}
    inputs = [_tensor(name, "BYTES", text) for name, text in EXAMPLE_CHIP.items()]
    inputs += [_tensor("passed", "BOOL", True)]
    inputs += [_tensor(test, "FP64", score) for test, score in scores.items()]
    inference = INFERENCE_REQUEST, {"inputs": inputs}, InferenceResponse, InferenceError
    name, version = _in_path("name"), _in_path("version")
    outcomes = {"outcomes": [{**EXAMPLE_CHIP, "good": True, "stage": "burn-in"}]}
    choice, lot = _in_query(ModelChoice), {"lot": EXAMPLE_CHIP["lot"], "wafer": "1"}
    model = _in_query(ModelQuery)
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
            {**verdict, "scores": scores},
            Prediction,
            Error,
        ),
        "/screen": post("Screen a logged wafer or lot", model, SCREEN, lot, ScreenResult, Error),
        **spec["paths"],
        "/holds/release": post(
            "Release holds",
            model,
            RELEASE,
            {**lot, "reason": "Reviewed with the product engineer"},
            Released,
            Error,
        ),
        "/dispositions": post(
            "Hold, scrap, ink, withdraw or undo",
            model,
            DISPOSE,
            {"action": "hold", **lot, "reason": "This example is of no wafer", "by": "Quality"},
            Disposed,
            Error,
        ),
        "/outcomes": post(
            "Record what became of chips", [], TypeAdapter(OutcomeBatch), outcomes, Receipt, Error
        ),
        "/v2/models/{name}/infer": post("Infer", [name], *inference),
        "/v2/models/{name}/versions/{version}/infer": post(
            "Infer by version", [name, version], *inference
        ),
    }
    _add_examples(
        spec, default_model, parameters | EXAMPLE_CHIP | lot | {"test": next(iter(scores), "")}
    )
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


def _in_path(name: str) -> dict[str, Any]:
    return {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}


def _tensor(name: str, datatype: str, value: str | float) -> dict[str, Any]:
    return {"name": name, "datatype": datatype, "shape": [1], "data": [value]}


def _add_examples(spec: dict[str, Any], default_model: str, required: dict[str, str]) -> None:
    """Adds an example to every parameter that a route cannot be run without."""
    for operations in spec["paths"].values():
        for operation in operations.values():
            for parameter in operation.get("parameters", ()):
                if parameter.get("required") or "examples" in parameter["schema"]:
                    parameter["example"] = required[parameter["name"]]
                elif parameter["name"] == "model" and required["name"] != default_model:
                    parameter["example"] = required["name"]
