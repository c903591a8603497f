"""Reading an inference request."""

import re
from functools import partial
from typing import Any

import numpy as np

from chipqa.core.arrays import Flags, Floats
from chipqa.core.specs import ABSENT
from chipqa.core.text import listed
from chipqa.model.decision import AbsentScoresError, Model
from service.api.deciding.documents import validate
from service.api.deciding.many import Batch, Budget, OverBudgetError, Sent, Version
from service.api.deciding.scores import to_array
from service.api.errors import ApiError, invalid
from service.api.limits import MAX_CHIPS
from service.api.schemas import FIELD_COLUMNS
from service.api.v2.parsing import parse_request
from service.api.v2.reply import reply
from service.api.v2.tensors import Values, read_values

_MATRIX_NAME = re.compile(r"scores|input[-_]*\d*", re.IGNORECASE)
_LIKE_IDENTITY = re.compile(r"(chip|lot|wafer|x|y|site|station)[-_ ]?(id)?", re.IGNORECASE)

Inputs = dict[str, tuple[Any, Values]]


def read_inference(json_length: int, version: Version, body: bytes, budget: Budget) -> Batch:
    model, request = version.model, parse_request(body[:json_length], budget.json_bytes)
    tensors = request["inputs"]
    if budget.chips < max(tensor["shape"][0] for tensor in tensors) <= MAX_CHIPS:
        raise OverBudgetError
    values = read_values(tensors, memoryview(body)[json_length:])
    inputs: Inputs = {}
    for tensor, tensor_values in zip(tensors, values, strict=True):
        if tensor["name"] in inputs:
            raise invalid("two inputs have the same name", "inputs", tensor["name"])
        inputs[tensor["name"]] = tensor, tensor_values

    _refuse_stray_identity(tensors, model.tests)
    scores = _take_scores(inputs, model)
    identity, others = {}, {}
    for name in inputs:
        column = _column(inputs, name, len(scores))
        sent = column if isinstance(column, list) else column.tolist()
        if name == "passed" and set(sent) <= {0, 1}:  # many clients have no BOOL
            sent = list(map(bool, sent))
        if name in FIELD_COLUMNS:
            identity[name] = validate(FIELD_COLUMNS[name], sent, "inputs", name)
        else:
            others[name] = sent
    answer = partial(reply, request, version.decider)
    return Batch(Sent(scores, identity, others), answer, _name_absent)


def _name_absent(error: AbsentScoresError) -> ApiError:
    return invalid(f"there is no input for {', '.join(error.tests)}", "inputs")


def _refuse_stray_identity(tensors: list[Any], tests: tuple[str, ...]) -> None:
    """Taken for an unused test, a misspelt id would leave its chips untraceable."""
    for tensor in tensors:
        name = tensor["name"]
        looks_like_one = tensor["datatype"] == "BYTES" or _LIKE_IDENTITY.fullmatch(name)
        if looks_like_one and name not in FIELD_COLUMNS and name not in tests:
            raise invalid(
                f"the inputs besides scores are {', '.join(FIELD_COLUMNS)}", "inputs", name
            )


def _take_scores(inputs: Inputs, model: Model) -> Floats:
    """Removes the known tests from `inputs`."""
    chips = next(iter(inputs.values()))[0]["shape"][0]
    named, unknown, required_by_name = {}, [], 0
    for name in inputs:
        if (at := model.positions.get(name)) is not None:
            named[name] = at
            required_by_name += model.limits.required.item(at)
        elif name not in FIELD_COLUMNS:
            unknown.append(name)
    matrix = None
    if len(unknown) == 1 and not required_by_name:
        matrix = _take_matrix(inputs, unknown[0], model, alone=not named)
    if matrix is None:
        scores = np.full((chips, len(model.tests)), ABSENT)
    elif matrix.shape[1] == len(model.tests):
        return matrix
    else:
        scores = matrix.take(np.cumsum(model.limits.required) - 1, axis=1)
        scores[:, ~model.limits.required] = ABSENT
    for name, at in named.items():
        _require_numbers(inputs, name)
        scores[:, at] = _column(inputs, name, len(scores))
        if inputs.pop(name)[0]["datatype"] == "FP16":
            _round_to_limits(scores[:, at], model, at)
    return scores


def _take_matrix(inputs: Inputs, name: str, model: Model, alone: bool) -> Floats | None:
    """The one input that holds all the required tests, if the request is in that form."""
    width = len(model.required)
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
    flat = to_array(values) if isinstance(values, list) else np.asarray(values, np.float64)
    matrix = flat.reshape(tensor["shape"])
    if tensor["datatype"] == "FP16":
        _round_to_limits(matrix := matrix.copy(), model, model.limits.required)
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
