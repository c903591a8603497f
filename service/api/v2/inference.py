"""From an inference request's bytes to its answer's."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import orjson

from service.api.deciding.answer import Answer, Version
from service.api.deciding.documents import parse, refuse_repeats, validate
from service.api.errors import JSON, invalid, too_many_scores
from service.api.limits import MAX_SCORES
from service.api.schemas import IDENTITY_COLUMNS
from service.api.v2.schemas import INFERENCE_REQUEST
from service.api.v2.tensors import Texts, Values, read_values
from service.decisions.record import ABSENT, Columns, is_absent, pack_columns
from service.model.arrays import Flags, Floats
from service.model.decision import REASONS, AbsentScoresError, Decisions, Model
from service.text import listed

JSON_LENGTH = b"inference-header-content-length"
OUTPUTS = {"accept": "BOOL", "probability": "FP64", "reason": "BYTES"}  # given unless told
OPTIONAL_OUTPUTS = {"failed_test": "BYTES"}
_DATATYPES = OUTPUTS | OPTIONAL_OUTPUTS
_USUAL_OUTPUTS: Any = [{"name": name} for name in OUTPUTS]
_REASONS = Texts(REASONS)
_MATRIX_NAME = re.compile(r"scores|input[-_]*\d*", re.IGNORECASE)
_LIKE_IDENTITY = re.compile(r"(chip|lot|wafer|x|y|site|station)[-_ ]?(id)?", re.IGNORECASE)

Inputs = dict[str, tuple[Any, Values]]


class Inference(NamedTuple):
    request: Any
    scores: Floats
    is_whole: bool  # no required test is absent
    identity: Columns
    others: Columns

    def decide(self, model: Model) -> Decisions:
        try:
            return model.decide(self.scores, None if self.is_whole else is_absent(self.scores))
        except AbsentScoresError as error:
            raise invalid(f"there is no input for {', '.join(error.tests)}", "inputs") from None

    def answer(self, version: Version, decisions: Decisions, logged: bool) -> Answer:
        request, scores, _, identity, others = self
        decider = version.decider
        records = pack_columns(decider, scores, decisions, identity, others) if logged else []
        head, tail = _reply(request, version, decisions)
        fields = JSON
        if tail:
            binary = (b"content-type", b"application/octet-stream")
            fields = [binary, (JSON_LENGTH, b"%d" % len(head))]
        return Answer(b"".join([head, *tail]), decisions.reasons.tobytes(), records, fields)


def answer_inference(
    version: Version, logged: bool, body: bytes, json_length: int | None
) -> Answer:
    inference = read_inference(version.model, body, json_length)
    return inference.answer(version, inference.decide(version.model), logged)


def read_inference(model: Model, body: bytes, json_length: int | None) -> Inference:
    split = len(body) if json_length is None else json_length
    request = parse(INFERENCE_REQUEST, head := body[:split])
    refuse_repeats(head, _count_keys(request))
    tensors = request.pop("inputs")  # freed while they are still in the processor's cache
    values = read_values(tensors, memoryview(body)[split:])
    inputs: Inputs = {}
    for tensor, tensor_values in zip(tensors, values, strict=True):
        if tensor["name"] in inputs:
            raise invalid("two inputs have the same name", "inputs", tensor["name"])
        inputs[tensor["name"]] = tensor, tensor_values

    _refuse_stray_identity(tensors, model.tests)
    scores, is_whole = _take_scores(inputs, model)
    identity, others = {}, {}
    for name in inputs:
        column = _column(inputs, name, len(scores))
        sent = column if isinstance(column, list) else column.tolist()
        if name in IDENTITY_COLUMNS:
            identity[name] = validate(IDENTITY_COLUMNS[name], sent, "inputs", name)
        else:
            others[name] = sent
    return Inference(request, scores, is_whole, identity, others)


def _count_keys(request: Any) -> int:
    parts = request, *request["inputs"], *(request.get("outputs") or ())
    return sum(len(part) + len(part.get("parameters") or ()) for part in parts)


def _refuse_stray_identity(tensors: list[Any], tests: tuple[str, ...]) -> None:
    """Taken for an unused test, a misspelt id would leave its chips untraceable."""
    for tensor in tensors:
        name = tensor["name"]
        looks_like_one = tensor["datatype"] == "BYTES" or _LIKE_IDENTITY.fullmatch(name)
        if looks_like_one and name not in IDENTITY_COLUMNS and name not in tests:
            raise invalid(f"the identity inputs are {', '.join(IDENTITY_COLUMNS)}", "inputs", name)


def _take_scores(inputs: Inputs, model: Model) -> tuple[Floats, bool]:
    """Removes the known tests from `inputs`. Also tells whether the required ones all came."""
    chips = next(iter(inputs.values()))[0]["shape"][0]
    named = {name: model.positions[name] for name in inputs if name in model.positions}
    required_by_name = sum(model.limits.required[at] for at in named.values())
    matrix = None if required_by_name else _take_matrix(inputs, model, alone=not named)
    if matrix is not None:
        if matrix.shape[1] == len(model.tests):
            return matrix, True
        chips = len(matrix)
    if chips * len(model.tests) > MAX_SCORES:
        raise too_many_scores(chips, len(model.tests))
    scores = np.full((chips, len(model.tests)), ABSENT)
    if matrix is not None:
        scores[:, model.limits.required] = matrix
    for name, at in named.items():
        _require_numbers(inputs, name)
        scores[:, at] = _column(inputs, name, chips)
        if inputs.pop(name)[0]["datatype"] == "FP16":
            _round_to_limits(scores[:, at], model, at)
    return scores, matrix is not None or required_by_name == len(model.required)


def _take_matrix(inputs: Inputs, model: Model, alone: bool) -> Floats | None:
    """The one input that holds all the required tests, if the request is in that form."""
    unknown = (
        inputs.keys() - IDENTITY_COLUMNS.keys() - {*filter(model.positions.__contains__, inputs)}
    )
    if len(unknown) != 1:
        return None
    (name,), width = unknown, len(model.required)
    tensor, values = inputs[name]
    # With one test, a column of some other test has the right shape too.
    is_another_test = width == 1 and not _MATRIX_NAME.fullmatch(name)
    if tensor["shape"][1:] != [width] or is_another_test:
        if not alone and tensor["shape"][1:] in ([], [1]):
            return None
        raise invalid(
            f"send one input for each of {listed(model.required)}, "
            f"or one named `scores` with the shape [chips, {width}]",
            *("inputs", name),
        )
    _require_numbers(inputs, name)
    del inputs[name]
    if isinstance(values, list):
        values = np.fromiter(values, np.float64, len(values))  # the quickest way from a list
    matrix = np.asarray(values, np.float64).reshape(tensor["shape"])
    if tensor["datatype"] == "FP16":
        _round_to_limits(matrix, model, model.limits.required)
    return matrix


def _round_to_limits(scores: Floats, model: Model, tests: int | Flags) -> None:
    """A limit, once in 16 bits, may lie beyond itself. `Limits` allows for 32 bits already."""
    for limit in (model.limits.low[tests], model.limits.high[tests]):
        half = np.finfo(np.float16)
        # Outside these, 16 bits do not hold the limit even to three digits.
        is_held = (abs(limit) >= half.smallest_normal) & (abs(limit) <= half.max)
        rounded = np.where(is_held, limit, np.nan).astype(np.float16)
        np.copyto(scores, limit, where=scores == rounded)


def _require_numbers(inputs: Inputs, name: str) -> None:
    if (datatype := inputs[name][0]["datatype"]) in ("BYTES", "BOOL"):
        raise invalid(f"scores must be numbers, not {datatype}", "inputs", name)


def _column(inputs: Inputs, name: str, chips: int) -> Values:
    tensor, values = inputs[name]
    if tensor["shape"] not in ([chips], [chips, 1]):
        raise invalid(f"the shape must be [{chips}], one value a chip", "inputs", name)
    return values


@lru_cache(maxsize=64)
def _test_names(tests: tuple[str, ...]) -> Texts:
    return Texts([*tests, ""])  # NO_TEST is the last


def _output(name: str, version: Version, decisions: Decisions, binary: bool) -> Any:
    """Its bytes, or its `data`."""
    if name == "reason":
        return _REASONS.pick(decisions.reasons, binary)
    if name == "failed_test":
        return _test_names(version.model.tests).pick(decisions.failed_tests, binary)
    values = decisions.accepted if name == "accept" else decisions.probabilities
    return values.tobytes() if binary else values


def _reply(request: Any, version: Version, decisions: Decisions) -> tuple[bytes, list[bytes]]:
    """The JSON, and the binary tensors that follow it."""
    decider, shape = version.decider, decisions.reasons.shape
    all_binary = (request.get("parameters") or {}).get("binary_data_output", False)
    outputs, tail = [], []
    for wanted in request.get("outputs") or _USUAL_OUTPUTS:
        name = wanted["name"]
        binary = (wanted.get("parameters") or {}).get("binary_data", all_binary)
        data = _output(name, version, decisions, binary)
        content = {"parameters": {"binary_data_size": len(data)}} if binary else {"data": data}
        outputs.append({"name": name, "datatype": _DATATYPES[name], "shape": shape, **content})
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
    return head, tail
