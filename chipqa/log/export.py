"""The log as a CSV or Parquet file, written as it is read."""

import codecs
import csv
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, BinaryIO

import orjson

from chipqa.core.errors import InputError, parameter
from chipqa.core.text import as_text
from chipqa.log.database import Database
from chipqa.log.outcomes import with_outcomes
from chipqa.log.query import DecisionQuery
from chipqa.log.record import IDENTITY
from chipqa.log.search import find

_FIRST = "time", *IDENTITY, "decision", "reason", "probability", "threshold", "model", "version"
_LAST = "failed_test", "outcome"
_MAX_TESTS = 16_000  # a spreadsheet holds 16,384 columns
_ROWS_AT_ONCE, _CELLS_PER_GROUP = 1_000, 1_000_000  # the second is of Parquet's row groups
_INFINITIES = "Infinity", "-Infinity"  # as JSON holds them


class Export:
    """The scores are one JSON column or, if wide, a column for each test that any chip has."""

    def __init__(self, database: Database, query: DecisionQuery, *, wide: bool) -> None:
        self._database, self._query, self._wide = database, query, wide
        self._holds_text: dict[str, bool] = {}  # by test
        self.columns = [*_FIRST, *_LAST] if wide else [*_FIRST, "scores", *_LAST]
        if wide:
            self._find_tests()

    def write_csv(self, file: BinaryIO) -> int:
        """Returns the number of decisions."""
        writer = csv.writer(codecs.getwriter("utf-8")(file))
        writer.writerow(map(as_text, self.columns))
        count = 0
        for row in self._rows():
            row[0] = row[0].isoformat(timespec="microseconds")
            writer.writerow([as_text(cell) if type(cell) is str else cell for cell in row])
            count += 1
        return count

    def write_parquet(self, file: BinaryIO) -> int:
        """Returns the number of decisions."""
        import pyarrow as arrow  # here, so that the serving image, which lacks it, can export CSV
        import pyarrow.parquet as parquet

        types = dict.fromkeys(self.columns, arrow.string())
        types |= {"time": arrow.timestamp("us", "UTC"), "x": arrow.int32(), "y": arrow.int32()}
        types |= {"probability": arrow.float64(), "threshold": arrow.float64()}
        tests = zip(self.columns[len(_FIRST + _LAST) :], self._holds_text.values(), strict=False)
        types |= {column: arrow.float64() for column, holds_text in tests if not holds_text}
        schema, rows, count = arrow.schema(types), self._rows(), 0
        with parquet.ParquetWriter(file, schema) as writer:
            while group := list(islice(rows, _CELLS_PER_GROUP // len(self.columns))):
                writer.write_table(arrow.table(list(zip(*group, strict=True)), schema=schema))
                count += len(group)
        return count

    def _find_tests(self) -> None:
        """A first pass, as the header comes first. Decisions made after it are left out."""
        end = 0
        for record, positions in find(self._database, self._query, newest_first=False):
            end = max(end, record.time + 1)
            for test in record.tests:
                self._holds_text.setdefault(test, False)
            for at in positions:
                for test, score in record.other_scores(at).items():
                    is_text = type(score) in (str, bool) and score not in _INFINITIES
                    self._holds_text[test] = is_text or self._holds_text.get(test, False)
            if len(self._holds_text) > _MAX_TESTS:
                raise InputError(
                    f"{parameter('wide')} takes at most {_MAX_TESTS:,} tests; choose a "
                    f"{parameter('name')}"
                )
        self._query = replace(self._query, end=end)
        own = set(self.columns)
        for test in self._holds_text:
            column = test
            while column.casefold() in own or (column != test and column in self._holds_text):
                column = f"scores.{column}"
            self.columns.append(column)

    def _rows(self) -> Iterator[list[Any]]:
        found = find(self._database, self._query, newest_first=False)
        decisions = (row for record, positions in found for row in record.rows(positions))
        while some := list(islice(decisions, _ROWS_AT_ONCE)):
            for row in with_outcomes(self._database, some):
                first, last = [row[name] for name in _FIRST], [row[name] for name in _LAST]
                if self._wide:
                    yield [*first, *last, *self._cells(row["scores"])]
                else:
                    yield [*first, orjson.dumps(row["scores"]).decode(), *last]

    def _cells(self, scores: dict[str, Any]) -> Iterator[float | str | None]:
        for test, holds_text in self._holds_text.items():
            score = scores.get(test)
            yield None if score is None else str(score) if holds_text else float(score)
