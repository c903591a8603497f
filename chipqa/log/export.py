"""The log as a CSV or Parquet file, written as it is read."""

import codecs
import csv
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, BinaryIO

import numpy as np
import orjson
import sqlalchemy as sql

from chipqa.core.arrays import Floats
from chipqa.core.text import as_text
from chipqa.log.blocks import INFINITIES
from chipqa.log.database import Database
from chipqa.log.entries import in_full, rows_of
from chipqa.log.logged import blocks_of, scores_of
from chipqa.log.query import DecisionQuery
from chipqa.log.record import IDENTITY, column_of
from chipqa.log.search import Chosen

_FIRST = "time", *IDENTITY, "decision", "reason", "probability", "threshold", "model", "version"
_LAST = "failed_test", "outcome"
_OF_TESTER = "passed", "bin", "soft_bin", "file", "tested", "program", "revision"
_ADDED = *_OF_TESTER, "step", "overruled", "rule", "distance", "withdrawn"
_MAX_TESTS = 16_000  # a spreadsheet holds 16,384 columns
_CELLS_AT_ONCE, _NARROW_ROWS = 1_000_000, 4_000  # each part is a row group in Parquet

Column = list[Any] | Floats


class Export:
    """The scores are one JSON column or, if wide, a column for each test that any chip has."""

    def __init__(self, database: Database, query: DecisionQuery, *, wide: bool) -> None:
        self._database, self._wide = database, wide
        with database.reading() as connection:
            self._chosen = Chosen.decisions(connection, query)
        self._has_more = False  # tests than there are columns for
        self._holds_text: dict[str, bool] = {}  # by test
        self.columns = [*_FIRST, *_LAST] if wide else [*_FIRST, "scores", *_LAST]
        if wide:
            self._find_tests()
        self.columns += [*_ADDED, "scores"] if self._has_more else _ADDED

    def write_csv(self, file: BinaryIO) -> int:
        """Returns the number of decisions."""
        writer = csv.writer(codecs.getwriter("utf-8")(file))
        writer.writerow(map(as_text, self.columns))
        count = 0
        for columns in self._columns_in_parts():
            writer.writerows(zip(*map(_column_in_csv, columns), strict=True))
            count += len(columns[0])
        return count

    def write_parquet(self, file: BinaryIO) -> int:
        """Returns the number of decisions."""
        import pyarrow as arrow  # here, so that the serving image, which lacks it, can export CSV
        import pyarrow.parquet as parquet

        types = dict.fromkeys(self.columns, arrow.string())
        types |= dict.fromkeys(("time", "tested"), arrow.timestamp("us", "UTC"))
        types |= dict.fromkeys(("x", "y"), arrow.int32())
        types |= dict.fromkeys(("passed", "overruled", "withdrawn"), arrow.bool_())
        types |= dict.fromkeys(("probability", "threshold", "distance"), arrow.float64())
        tests = zip(self.columns[len(_FIRST + _LAST) :], self._holds_text.values(), strict=False)
        types |= {column: arrow.float64() for column, holds_text in tests if not holds_text}
        schema, count = arrow.schema(types), 0
        with parquet.ParquetWriter(file, schema) as writer:
            for columns in self._columns_in_parts():
                typed = zip(columns, schema.types, strict=True)
                arrays = [arrow.array(cells, kind, from_pandas=True) for cells, kind in typed]
                writer.write_table(arrow.table(arrays, schema=schema))
                count += len(columns[0])
        return count

    def _find_tests(self) -> None:
        """A first pass, as the header comes first."""
        for connection, rows in self._parts("id", "block"):
            positions = defaultdict(list)
            for row in rows:
                positions[row.block].append(row.id - row.block)
            for number, block in zip(
                positions, blocks_of(connection, list(positions)), strict=True
            ):
                self._add_tests(dict.fromkeys(block.tests, False))
                for at in positions[number] if block.details["other_scores"] else ():
                    self._add_tests({t: _is_text(v) for t, v in block.other_scores(at).items()})
        own = {*self.columns, *_ADDED, "scores"}
        for test in self._holds_text:
            column = test
            while column.casefold() in own or (column != test and column in self._holds_text):
                column = f"scores.{column}"
            self.columns.append(column)

    def _add_tests(self, holds_text: dict[str, bool]) -> None:
        """All or none, so that one chip with a myriad of tests takes no column from the others."""
        if len(self._holds_text) + len(holds_text.keys() - self._holds_text.keys()) > _MAX_TESTS:
            self._has_more = True
            holds_text = {t: is_text for t, is_text in holds_text.items() if t in self._holds_text}
        for test, is_text in holds_text.items():
            self._holds_text[test] = is_text or self._holds_text.get(test, False)

    def _parts(self, *columns: str) -> Iterator[tuple[sql.Connection, Sequence[Any]]]:
        """Oldest first, in short transactions, so that a slow reader holds nothing up."""
        rest, wide_rows = self._chosen, _CELLS_AT_ONCE // len(self.columns)
        most = wide_rows if self._wide else _NARROW_ROWS
        while True:
            with self._database.reading() as connection:
                if not (rows := rows_of(connection, rest, rest.order, most, columns)):
                    return
                yield connection, rows
            rest = self._chosen.where(self._chosen.order > rows[-1].id)

    def _columns_in_parts(self) -> Iterator[list[Column]]:
        numeric = [test for test, is_text in self._holds_text.items() if not is_text]
        as_sent = not self._wide or self._has_more or len(numeric) < len(self._holds_text)
        for connection, rows in self._parts():
            full: list[Any] = list(in_full(connection, rows, with_scores=as_sent))
            first, last, added = (
                [column_of(full, name) for name in names] for names in (_FIRST, _LAST, _ADDED)
            )
            sent = column_of(full, "scores")
            if not self._wide:
                yield [*first, [orjson.dumps(own).decode() for own in sent], *last, *added]
                continue
            ids, in_blocks = [row.id for row in rows], [row.block for row in rows]
            numbers = iter(scores_of(connection, ids, in_blocks, numeric).T.copy())
            tests = [
                _as_texts(column_of(sent, test)) if is_text else next(numbers)
                for test, is_text in self._holds_text.items()
            ]
            more = [list(map(self._without_columns, sent))] if self._has_more else []
            yield [*first, *last, *tests, *added, *more]

    def _without_columns(self, scores: dict[str, Any]) -> str | None:
        rest = {test: score for test, score in scores.items() if test not in self._holds_text}
        return orjson.dumps(rest).decode() if rest else None


def _as_texts(cells: list[Any]) -> list[str | None]:
    return [None if cell is None else str(cell) for cell in cells]


def _column_in_csv(cells: Column) -> list[Any]:
    if isinstance(cells, list):
        return list(map(_in_csv, cells))
    # orjson writes numbers ten times as fast as Python does, but infinity and NaN both as null.
    numbers = orjson.dumps(cells, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]
    texts = numbers.decode().replace("null", "").split(",")
    for at in np.flatnonzero(np.isinf(cells)):
        texts[at] = str(cells[at])
    return texts


def _in_csv(cell: Any) -> Any:
    if isinstance(cell, datetime):
        return cell.isoformat(timespec="microseconds")
    if isinstance(cell, bool):
        return str(cell).lower()
    return as_text(cell) if isinstance(cell, str) else cell


def _is_text(score: Any) -> bool:
    return type(score) in (str, bool) and score not in INFINITIES
