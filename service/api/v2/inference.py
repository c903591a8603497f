"""From an inference request's bytes to its answer's. No input or output here."""

import re
from typing import Any, NamedTuple

import numpy as np
import orjson
from pydantic import ValidationError

from service.api.deciding.chip import BulkAnswer, parse
from service.api.errors import from_validation, invalid
from service.api.schemas import IDENTITY_COLUMNS
from service.api.v2.schemas import INFERENCE_REQUEST
from service.api.v2.tensors import Values, read_values, write_values
from service.decisions.record import Columns, Decider, pack_columns
from service.model.arrays import Floats
from service.model.decision import Decisions, Model

OUTPUTS = {"accept": "BOOL", "probability": "FP64", "reason": "BYTES"}
_ALL_OUTPUTS: Any = [{"name": name} for name in OUTPUTS]
_MATRIX_NAME = re.compile(r"scores|input[-_]*\d*", re.IGNORECASE)
_LIKE_IDENTITY = re.compile(r"(chip|lot|wafer|x|y|site|station)[-_ ]?(id)?", re.IGNORECASE)

Inputs = dict[str, tuple[Any, Values]]


class Inference(NamedTuple):
    request: Any
    scores: Floats
    identity: Columns
    others: Columns

    def answer(self, decider: Decider, decisions: Decisions, logged: bool) -> BulkAnswer:
        request, scores, identity, others = self
        records = pack_columns(decider, scores, decisions, identity, others) if logged else []
        reply, json_length = _reply(request, decider, decisions)
        return BulkAnswer(reply, decisions.reasons.tobytes(), records, json_length)


def answer_inference(
    json_length: int | None, decider: Decider, model: Model, logged: bool, body: bytes
) -> BulkAnswer:
    inference = read_inference(json_length, decider.tests, body)
    return inference.answer(decider, model.decide(inference.scores), logged)


def read_inference(json_length: int | None, tests: tuple[str, ...], body: bytes) -> Inference:
    split = len(body) if json_length is None else json_length
    request = parse(INFERENCE_REQUEST, body[:split])
    tensors = request.pop("inputs")  # freed while they are still in the processor's cache
    values = read_values(tensors, memoryview(body)[split:])
    inputs: Inputs = {t["name"]: (t, v) for t, v in zip(tensors, values, strict=True)}
    if len(inputs) < len(tensors):
        raise invalid("two inputs have the same name", "inputs")

    _refuse_stray_identity(tensors, tests)
    scores = _take_scores(inputs, tests)
    identity, others = {}, {}
    for name in inputs:
        column = _column(inputs, name, len(scores))
        sent = column if isinstance(column, list) else column.tolist()
        if name in IDENTITY_COLUMNS:
            identity[name] = _checked_identity(name, sent)
        else:
            others[name] = sent
    return Inference(request, scores, identity, others)


def _refuse_stray_identity(tensors: list[Any], tests: tuple[str, ...]) -> None:
    """Taken for an unused test, a misspelt id would leave its chips untraceable."""
    for tensor in tensors:
        name = tensor["name"]
        looks_like_one = tensor["datatype"] == "BYTES" or _LIKE_IDENTITY.fullmatch(name)
        if looks_like_one and name not in IDENTITY_COLUMNS and name not in tests:
            raise invalid(f"the identity inputs are {', '.join(IDENTITY_COLUMNS)}", "inputs", name)


def _take_scores(inputs: Inputs, tests: tuple[str, ...]) -> Floats:
    """Removes from `inputs` the model's tests, or else the one tensor that holds them all."""
    unknown = [name for name in inputs if name not in IDENTITY_COLUMNS]
    if len(unknown) == 1 and not any(test in inputs for test in tests):
        return _take_matrix(inputs, unknown[0], tests)
    if missing := [test for test in tests if test not in inputs]:
        raise invalid(f"there is no input for {', '.join(missing)}", "inputs")
    chips = inputs[tests[0]][0]["shape"][0]
    scores = np.empty((len(tests), chips))
    for row, test in zip(scores, tests, strict=True):
        _require_numbers(inputs, test)
        row[:] = _column(inputs, test, chips)
        del inputs[test]
    return scores.T


def _take_matrix(inputs: Inputs, name: str, tests: tuple[str, ...]) -> Floats:
    _require_numbers(inputs, name)
    tensor, values = inputs.pop(name)
    # With one test, a column of some other test has the right shape too.
    is_another_test = len(tests) == 1 and not _MATRIX_NAME.fullmatch(name)
    if tensor["shape"][1:] != [len(tests)] or is_another_test:
        raise invalid(
            f"send one input for each of {', '.join(tests)}, "
            f"or one named `scores` with the shape [chips, {len(tests)}]",
            *("inputs", name),
        )
    if isinstance(values, list):
        values = np.fromiter(values, np.float64, len(values))  # the quickest way from a list
    return np.asarray(values, np.float64).reshape(-1, len(tests))


def _require_numbers(inputs: Inputs, name: str) -> None:
    if (datatype := inputs[name][0]["datatype"]) in ("BYTES", "BOOL"):
        raise invalid(f"scores must be numbers, not {datatype}", "inputs", name)


def _column(inputs: Inputs, name: str, chips: int) -> Values:
    tensor, values = inputs[name]
    if tensor["shape"] not in ([chips], [chips, 1]):
        raise invalid(f"the shape must be [{chips}], one value a chip", "inputs", name)
    return values


def _checked_identity(name: str, values: list[Any]) -> Any:
    try:
        return IDENTITY_COLUMNS[name].validate_python(values)
    except ValidationError as error:
        raise from_validation(error, "inputs", name) from None


def _reply(request: Any, decider: Decider, decisions: Decisions) -> tuple[bytes, int | None]:
    results = {
        "accept": decisions.accepted,
        "probability": decisions.probabilities,
        "reason": decisions.reasons,
    }
    all_binary = (request.get("parameters") or {}).get("binary_data_output", False)
    outputs, tail = [], []
    for wanted in request.get("outputs") or _ALL_OUTPUTS:
        name = wanted["name"]
        binary = (wanted.get("parameters") or {}).get("binary_data", all_binary)
        data = write_values(OUTPUTS[name], results[name], binary)
        content = {"parameters": {"binary_data_size": len(data)}} if binary else {"data": data}
        outputs.append(
            {"name": name, "datatype": OUTPUTS[name], "shape": [len(results[name])], **content}
        )
        if binary:
            tail.append(data)
    head = orjson.dumps(
        {
            "model_name": decider.model,
            "model_version": decider.version,
            "id": request.get("id") or "",
            "outputs": outputs,
        },
        option=orjson.OPT_SERIALIZE_NUMPY,
    )
    return b"".join([head, *tail]), len(head) if tail else None
