"""Tensors of the Open Inference Protocol, in JSON and in its binary extension."""

import struct
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from service.api.errors import ApiError, invalid
from service.api.limits import MAX_CHIPS, MAX_TENSOR_VALUES

_DTYPES = {
    "BOOL": np.dtype("?"),
    **{f"FP{bits}": np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)},
    **{f"INT{bits}": np.dtype(f"<i{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"UINT{bits}": np.dtype(f"<u{bits // 8}") for bits in (8, 16, 32, 64)},
}
_LENGTH = struct.Struct("<I")

Values = list[Any] | NDArray[Any]  # flat, in row order


def read_values(inputs: list[Any], binary: memoryview) -> list[Values]:
    """Each input's values, from its `data` or from its turn of the bytes after the JSON."""
    if sum(prod(tensor["shape"]) for tensor in inputs) > MAX_TENSOR_VALUES:
        raise too_many_values()
    found: list[Values] = []
    for tensor in inputs:
        name, shape = tensor["name"], tensor["shape"]
        if shape[0] > MAX_CHIPS:
            raise invalid(f"it holds over the limit of {MAX_CHIPS:,} chips", "inputs", name)
        size = (tensor.get("parameters") or {}).get("binary_data_size")
        if size is None:
            values: Values = _from_json(tensor)
        elif size > len(binary) or len(_from_json(tensor)):
            raise invalid(
                "binary_data_size needs that many bytes after the JSON, the "
                "Inference-Header-Content-Length header, and no `data`",
                *("inputs", name),
            )
        else:
            values, binary = _from_binary(tensor, binary[:size]), binary[size:]
        if len(values) != prod(shape):
            raise invalid(f"{len(values):,} values do not fill the shape {shape}", "inputs", name)
        found.append(values)
    if binary:
        raise invalid(f"{len(binary):,} bytes after the JSON belong to no input", "inputs")
    return found


def too_many_values() -> ApiError:
    return ApiError(413, f"the inputs hold over the limit of {MAX_TENSOR_VALUES:,} values")


def _from_json(tensor: Any) -> Values:
    data: Values = [] if tensor.get("data") is None else tensor["data"]
    if not len(data) or not isinstance(data[0], list):
        return data
    if [len(data), *set(map(len, data))] != tensor["shape"]:
        raise invalid(f"the rows do not have the shape {tensor['shape']}", "inputs", tensor["name"])
    return [value for row in data for value in row]


def _from_binary(tensor: Any, raw: memoryview) -> Values:
    try:
        if tensor["datatype"] == "BYTES":
            return _texts(bytes(raw), prod(tensor["shape"]))
        return np.frombuffer(raw, _DTYPES[tensor["datatype"]])
    except UnicodeDecodeError:
        raise invalid("the text is not UTF-8", "inputs", tensor["name"]) from None
    except (ValueError, struct.error):
        raise invalid(
            "the bytes do not fit its datatype and shape", "inputs", tensor["name"]
        ) from None


def _texts(raw: bytes, count: int) -> list[str]:
    """Each is a four-byte length, and then as many bytes."""
    texts, end, length_at = [], 0, _LENGTH.unpack_from
    for _ in range(count):
        start = end + 4
        end = start + length_at(raw, end)[0]
        texts.append(raw[start:end].decode())
    if end != len(raw):
        raise ValueError
    return texts


def encode_text(text: str) -> bytes:
    raw = text.encode()
    return _LENGTH.pack(len(raw)) + raw
