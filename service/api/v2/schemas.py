"""The Open Inference Protocol's request and response."""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import ConfigDict, Field, TypeAdapter, with_config
from typing_extensions import TypedDict

from service.api.limits import MAX_IDENTIFIER, MAX_TENSORS
from service.api.schemas import or_else

_strict = with_config(ConfigDict(strict=True, extra="allow", cache_strings="keys"))


def _flat_or_nested(item: Any, what: str) -> Any:
    flat = Annotated[list[item], Field(fail_fast=True)]
    nested = Annotated[list[flat], Field(fail_fast=True)]
    message = f"Input should be a list of {what}, flat or in rows"
    return Annotated[flat | nested | None, or_else(message)]


_Numbers = _flat_or_nested(float | None, "numbers")
_Integers = _flat_or_nested(Annotated[int, Field(ge=-(2**63), lt=2**64)] | None, "whole numbers")
_Texts = _flat_or_nested(str | None, "strings")
_Booleans = _flat_or_nested(bool, "booleans")


@_strict
class InputParameters(TypedDict, total=False):
    binary_data_size: Annotated[int, Field(ge=0)]


@_strict
class _Tensor(TypedDict):
    name: str
    shape: Annotated[list[Annotated[int, Field(ge=0)]], Field(min_length=1, max_length=2)]
    parameters: NotRequired[InputParameters | None]


@_strict
class FloatTensor(_Tensor):
    datatype: Literal["FP64", "FP32", "FP16"]
    data: NotRequired[_Numbers]  # type: ignore[valid-type]


@_strict
class IntegerTensor(_Tensor):
    datatype: Literal["INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16", "UINT32", "UINT64"]
    data: NotRequired[_Integers]  # type: ignore[valid-type]


@_strict
class TextTensor(_Tensor):
    datatype: Literal["BYTES"]
    data: NotRequired[_Texts]  # type: ignore[valid-type]


@_strict
class BooleanTensor(_Tensor):
    datatype: Literal["BOOL"]
    data: NotRequired[_Booleans]  # type: ignore[valid-type]


Tensor = Annotated[
    FloatTensor | IntegerTensor | TextTensor | BooleanTensor, Field(discriminator="datatype")
]


@_strict
class OutputParameters(TypedDict, total=False):
    binary_data: bool


@_strict
class RequestedOutput(TypedDict):
    name: Literal["accept", "probability", "reason", "failed_test"]
    parameters: NotRequired[OutputParameters | None]


@_strict
class RequestParameters(TypedDict, total=False):
    binary_data_output: bool


@_strict
class InferenceRequest(TypedDict):
    id: NotRequired[Annotated[str, Field(max_length=MAX_IDENTIFIER)] | None]
    parameters: NotRequired[RequestParameters | None]
    inputs: Annotated[list[Tensor], Field(fail_fast=True, min_length=1, max_length=MAX_TENSORS)]
    outputs: NotRequired[Annotated[list[RequestedOutput], Field(max_length=4)] | None]


class OutputTensor(TypedDict):
    name: str
    datatype: str
    shape: list[int]
    data: NotRequired[list[Any]]
    parameters: NotRequired[InputParameters]


class InferenceResponse(TypedDict):
    model_name: str
    model_version: str
    id: str
    outputs: list[OutputTensor]


class InferenceError(TypedDict):
    error: str


INFERENCE_REQUEST = TypeAdapter(InferenceRequest)
