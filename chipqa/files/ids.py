"""A column's cells as ids: each distinct text once, and a code for each chip."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from chipqa.core.identity import NONE, Coded
from chipqa.files.cells import PADDING

_MANY = 1_000


class _PlainIds(Sequence[str]):
    """Ids that stay in Arrow until one is asked for, as training asks for none of a million."""

    are_canonical = True

    def __init__(self, ids: pa.Array) -> None:
        self._ids = ids

    def __len__(self) -> int:
        return len(self._ids)

    def __getitem__(self, at: Any) -> Any:
        return self._listed[at]

    def __iter__(self) -> Iterator[str]:
        return iter(self._listed)

    @cached_property
    def _listed(self) -> list[str]:
        return _as_list(self._ids)


def coded(cells: pa.ChunkedArray) -> Coded:
    if _count_up(cells):
        return Coded(_PlainIds(cells), np.arange(len(cells)))
    return encoded(as_ids(cells))


def encoded(cells: pa.ChunkedArray) -> Coded:
    found = cells.combine_chunks().dictionary_encode()
    return Coded(_as_list(found.dictionary), np.asarray(found.indices.fill_null(NONE), np.intp))


def _as_list(values: pa.Array) -> list[Any]:
    listed: list[Any] = np.asarray(values).tolist()
    return listed


def _count_up(cells: pa.ChunkedArray) -> bool:
    """Whether they are running numbers or serials that rise, and so distinct and spelt plainly."""
    if cells.type != pa.string() or cells.null_count or len(cells[:_MANY].unique()) < _MANY:
        return False
    longer = np.diff(np.asarray(pc.binary_length(cells)))
    rises = (longer > 0) | ((longer == 0) & np.asarray(pc.less(cells[:-1], cells[1:])))
    is_odd = pc.or_(pc.starts_with(cells, "0"), pc.ascii_is_alpha(cells))  # as `007` and `nan` are
    return bool(rises.all() and pc.all(pc.and_not(pc.ascii_is_alnum(cells), is_odd)).as_py())


def as_ids(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text without its padding, and null for none."""
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
        with suppress(pa.ArrowInvalid):
            cells = cells.cast(pa.int64())  # or a long one would be written with an exponent
    text = pc.utf8_trim(cells.cast(pa.string()), PADDING)
    empty = pc.equal(text, "")
    return pc.if_else(empty, None, text) if pc.any(empty).as_py() else text
