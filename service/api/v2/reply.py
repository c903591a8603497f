"""From decisions to an inference's answer."""

from functools import lru_cache
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from chipqa.log.record import Decider
from chipqa.model.decision import REASONS, Decisions
from service.api.errors import JSON, Reply
from service.api.v2.tensors import encode_text

JSON_LENGTH = b"inference-header-content-length"
OUTPUTS = {"accept": "BOOL", "probability": "FP64", "reason": "BYTES"}
OPTIONAL_OUTPUTS = {"failed_test": "BYTES"}  # given only when asked for

_DATATYPES = OUTPUTS | OPTIONAL_OUTPUTS
_USUAL_OUTPUTS: Any = [{"name": name} for name in OUTPUTS]
_REASONS = np.array(REASONS, object)
# Padded to one width with a byte that they do not hold, so that NumPy can look them up.
_WIDTH = len(encode_text(max(REASONS, key=len)))
_PADDED_REASONS = np.array([encode_text(r).ljust(_WIDTH, b"\xff") for r in REASONS], f"V{_WIDTH}")
_BINARY = b"content-type", b"application/octet-stream"


def reply(request: Any, decider: Decider, decisions: Decisions) -> Reply:
    all_binary = (request.get("parameters") or {}).get("binary_data_output", False)
    outputs, tail, shape = [], [], decisions.reasons.shape
    for wanted in request.get("outputs") or _USUAL_OUTPUTS:
        name = wanted["name"]
        binary = (wanted.get("parameters") or {}).get("binary_data", all_binary)
        data = _output(name, decider, decisions, binary)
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
    if not tail:
        return head, JSON
    return b"".join([head, *tail]), [_BINARY, (JSON_LENGTH, b"%d" % len(head))]


def _output(name: str, decider: Decider, decisions: Decisions, binary: bool) -> Any:
    """An output's bytes, or its `data`."""
    if name == "reason":
        if binary:
            return _PADDED_REASONS.take(decisions.reasons).tobytes().replace(b"\xff", b"")
        return _REASONS.take(decisions.reasons).tolist()
    if name == "failed_test":
        names = _test_names(decider.tests, binary).take(decisions.failed_tests).tolist()
        return b"".join(names) if binary else names
    values = decisions.accepted if name == "accept" else decisions.probabilities
    return values.tobytes() if binary else values


@lru_cache(maxsize=64)
def _test_names(tests: tuple[str, ...], binary: bool) -> NDArray[np.object_]:
    names = [*tests, ""]  # NO_TEST is the last
    return np.array([*map(encode_text, names)] if binary else names, object)
