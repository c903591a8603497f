"""The log as a CSV or Parquet file, written as it is read."""

import codecs
import csv
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import islice
from typing import Any, BinaryIO

import orjson
import sqlalchemy as sql

from chipqa.core.text import as_text
from chipqa.log.blocks import INFINITIES
from chipqa.log.database import Database
from chipqa.log.entries import in_full, rows_of
from chipqa.log.logged import blocks_of
from chipqa.log.query import DecisionQuery
from chipqa.log.record import IDENTITY
from chipqa.log.search import Chosen

_FIRST = "time", *IDENTITY, "decision", "reason", "probability", "threshold", "model", "version"
_LAST = "failed_test", "outcome"
_OF_TESTER = "passed", "bin", "soft_bin", "file", "tested", "program", "revision"
_ADDED = *_OF_TESTER, "step", "overruled", "rule", "distance", "withdrawn"
_MAX_TESTS = 16_000  # a spreadsheet holds 16,384 columns
_ROWS_AT_ONCE, _CELLS_PER_GROUP = 4_000, 1_000_000  # the second is of Parquet's row groups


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
        for row in self._rows():
            writer.writerow([cell if type(cell) is float else _in_csv(cell) for cell in row])
            count += 1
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
        schema, rows, count = arrow.schema(types), self._rows(), 0
        with parquet.ParquetWriter(file, schema) as writer:
            while group := list(islice(rows, _CELLS_PER_GROUP // len(self.columns))):
                writer.write_table(arrow.table(list(zip(*group, strict=True)), schema=schema))
                count += len(group)
        return count

    def _find_tests(self) -> None:
        """A first pass, as the header comes first."""
        for connection, rows in self._parts():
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

    def _parts(self) -> Iterator[tuple[sql.Connection, Sequence[Any]]]:
        """Oldest first, in short transactions, so that a slow reader holds nothing up."""
        rest = self._chosen
        while True:
            with self._database.reading() as connection:
                if not (rows := rows_of(connection, rest, rest.order, _ROWS_AT_ONCE)):
                    return
                yield connection, rows
            rest = self._chosen.where(self._chosen.order > rows[-1].id)

    def _rows(self) -> Iterator[list[Any]]:
        for connection, rows in self._parts():
            yield from [self._cells(row) for row in in_full(connection, rows)]

    def _cells(self, row: Mapping[str, Any]) -> list[Any]:
        first, last, added = ([row[name] for name in names] for names in (_FIRST, _LAST, _ADDED))
        scores = row["scores"]
        if not self._wide:
            return [*first, orjson.dumps(scores).decode(), *last, *added]
        cells = [
            None if (score := scores.pop(test, None)) is None else (str if text else float)(score)
            for test, text in self._holds_text.items()
        ]
        more = [orjson.dumps(scores).decode() if scores else None] if self._has_more else []
        return [*first, *last, *cells, *added, *more]


def _in_csv(cell: Any) -> Any:
    if isinstance(cell, datetime):
        return cell.isoformat(timespec="microseconds")
    if isinstance(cell, bool):
        return str(cell).lower()
    return as_text(cell) if isinstance(cell, str) else cell


def _is_text(score: Any) -> bool:
    return type(score) in (str, bool) and score not in INFINITIES
