"""Every answer that is not a success."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import orjson
from pydantic import ValidationError

_MAX_FAULTS = 20
_IN_JSON_TERMS = {"dict_type": "Input should be an object", "list_type": "Input should be an array"}

Fields = Sequence[tuple[bytes, bytes]]  # a response's headers
Reply = tuple[bytes, Fields]
JSON: Fields = [(b"content-type", b"application/json")]
RETRY: Fields = [(b"retry-after", b"1")]
_EXTRA_FIELDS = {401: [(b"www-authenticate", b"Bearer")], 503: RETRY}


class ApiError(Exception):
    def __init__(
        self, status: int, detail: str | list[dict[str, Any]], *fields: tuple[bytes, bytes]
    ) -> None:
        super().__init__(status, detail, *fields)
        self.status = status
        self.detail = detail
        self._fields = fields

    def __str__(self) -> str:
        if isinstance(self.detail, str):
            return self.detail
        return "; ".join(f"{'.'.join(map(str, f['loc']))}: {f['msg']}" for f in self.detail)

    def reply(self, path: str) -> tuple[int, bytes, Fields]:
        """Status, body and headers. The V2 protocol has its own shape, and calls 422 400."""
        fields = [*JSON, *self._fields, *_EXTRA_FIELDS.get(self.status, ())]
        if path == "/v2" or path.startswith("/v2/"):
            status = 400 if self.status == 422 else self.status
            return status, orjson.dumps({"error": str(self)}), fields
        return self.status, orjson.dumps({"detail": self.detail}), fields


def invalid(message: str, *place: str | int) -> ApiError:
    return ApiError(422, [{"loc": place, "msg": message, "type": "value_error"}])


def missing(names: Iterable[str], *place: str | int) -> ApiError:
    detail = [{"loc": (*place, n), "msg": "Field required", "type": "missing"} for n in names]
    return ApiError(422, detail)


def from_faults(faults: Iterable[Mapping[str, Any]], *place: str | int) -> ApiError:
    # The rejected input is left out: it may be huge, or NaN, which JSON cannot hold.
    detail = [
        {
            "loc": (*place, *fault["loc"]),
            "msg": _IN_JSON_TERMS.get(fault["type"], fault["msg"]),
            "type": fault["type"],
        }
        for fault, _ in zip(faults, range(_MAX_FAULTS), strict=False)
    ]
    return ApiError(422, detail)


def from_validation(error: ValidationError, *place: str | int) -> ApiError:
    if error.error_count() > 10_000:
        return invalid(f"{error.error_count():,} values are not valid", *place)
    faults = error.errors(include_url=False, include_input=False, include_context=False)
    return from_faults(faults, *place)
