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
    if name in ("accept", "probability"):
        values = decisions.accepted if name == "accept" else decisions.probabilities
        return values.tobytes() if binary else values
    if name == "reason":
        texts = _texts(REASONS, binary).take(decisions.reasons).tolist()
    else:
        texts = _texts(decider.tests, binary).take(decisions.failed_tests).tolist()
    return b"".join(texts) if binary else texts


@lru_cache(maxsize=64)
def _texts(words: tuple[str, ...], binary: bool) -> NDArray[np.object_]:
    texts = [*words, ""]  # NO_TEST is the last
    return np.array([*map(encode_text, texts)] if binary else texts, object)
