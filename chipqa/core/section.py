"""How the parts of an artifact are stored: as plain values, which pydantic checks on loading.

A part that only describes is a `Section`. One that computes is a dataclass, marked as `stored`,
whose fields have the types below.
"""

from collections.abc import Callable, Sized
from math import inf
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetPydanticSchema,
    NonNegativeInt,
    WrapSerializer,
    with_config,
)
from pydantic_core import core_schema

from chipqa.core.arrays import Flags, Floats, Indices

Item = TypeVar("Item")


class Section(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True, extra="forbid", allow_inf_nan=False)


stored = with_config(ConfigDict(extra="forbid", allow_inf_nan=False, serialize_by_alias=True))


def stored_as(plain: Any, load: Callable[..., Any], dump: Callable[[Any], Any]) -> Any:
    """Annotates a field that is stored as a `plain` type. `load` also gets the earlier fields."""
    return GetPydanticSchema(
        lambda _, handler: core_schema.with_info_after_validator_function(
            lambda value, info: load(value, info.data),
            handler.generate_schema(plain),
            serialization=core_schema.plain_serializer_function_ser_schema(dump),
        )
    )


def _as_list(item: Any, dtype: type) -> Any:
    return stored_as(list[item], lambda values, _: np.array(values, dtype), np.ndarray.tolist)


def _open_at(end: float, item: Any) -> Any:
    """Annotates an array whose infinite values are stored as None."""
    return stored_as(
        list[item | None],
        lambda values, _: np.array([end if value is None else value for value in values]),
        lambda array: [None if value == end else value for value in array.tolist()],
    )


def as_bytes(shape: Callable[[dict[str, Any]], tuple[int, int]]) -> Any:
    """Annotates a matrix, whose shape follows from the earlier fields.

    Checking a pickle takes time for each number, so a matrix is stored as bytes.
    """

    def load(packed: bytes, fields: dict[str, Any]) -> Floats:
        try:
            matrix = np.frombuffer(packed, "<f8").astype(np.float64).reshape(shape(fields))
        except KeyError as error:
            raise ValueError(f"its shape follows from {error}, which is not valid") from None
        if not np.isfinite(matrix).all():
            raise ValueError("a matrix is not finite")
        return matrix

    return stored_as(bytes, load, lambda matrix: matrix.astype("<f8").tobytes())


def _to_columns(rows: list[dict[str, Any]]) -> dict[str, list[Any]]:
    return {key: [row[key] for row in rows] for key in rows[0]}


def _to_rows(part: Any, dump: Callable[[Any], dict[str, list[Any]]]) -> list[dict[str, Any]]:
    columns = dump(part)
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def check_lengths(count: int, *lists: Sized) -> None:
    if any(len(values) != count for values in lists):
        raise ValueError("a list does not have one value for each test")


Positive = Annotated[float, Field(gt=0)]
AS_LIST = WrapSerializer(lambda values, dump: list(dump(values)))
Listed = Annotated[tuple[Item, ...], AS_LIST]
ByRow = Annotated[Item, BeforeValidator(_to_columns), WrapSerializer(_to_rows)]  # a dict a test
Numbers = Annotated[Floats, _as_list(float, np.float64)]
Positives = Annotated[Floats, _as_list(Positive, np.float64)]
Positions = Annotated[Indices, _as_list(NonNegativeInt, np.intp)]
Booleans = Annotated[Flags, _as_list(bool, np.bool_)]
Lows = Annotated[Floats, _open_at(-inf, float)]
Highs = Annotated[Floats, _open_at(inf, float)]
Cuts = Annotated[Floats, _open_at(inf, Positive)]
