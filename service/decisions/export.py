"""The log as a CSV or Parquet file, written as it is read."""

import codecs
import csv
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, BinaryIO

import orjson

from service.decisions.record import IDENTITY
from service.decisions.stored import Found
from service.tables.spreadsheet import as_text

COLUMNS = (
    *("time", *IDENTITY, "decision", "reason", "probability", "threshold"),
    *("model", "version", "scores", "failed_test"),
)
_ROWS_PER_GROUP = 50_000


def _rows(found: Iterable[Found]) -> Iterator[dict[str, Any]]:
    # The scores are one JSON column, as the tests differ from model to model and chip to chip.
    for record, positions in found:
        for row in record.rows(positions):
            row["scores"] = orjson.dumps(row["scores"]).decode()
            yield row


def write_csv(found: Iterable[Found], file: BinaryIO) -> int:
    """Returns the number of decisions."""
    writer = csv.writer(codecs.getwriter("utf-8")(file))
    writer.writerow(COLUMNS)
    count = 0
    for count, row in enumerate(_rows(found), start=1):  # noqa: B007
        row["time"] = row["time"].isoformat(timespec="microseconds")
        writer.writerow([as_text(cell) if type(cell) is str else cell for cell in row.values()])
    return count


def write_parquet(found: Iterable[Found], file: BinaryIO) -> int:
    """Returns the number of decisions."""
    import pyarrow as arrow  # here, so that the serving image, which lacks it, can export CSV
    import pyarrow.parquet as parquet

    types = dict.fromkeys(COLUMNS, arrow.string())
    types |= {"time": arrow.timestamp("us", "UTC"), "x": arrow.int32(), "y": arrow.int32()}
    types |= {"probability": arrow.float64(), "threshold": arrow.float64()}
    schema, rows, count = arrow.schema(types), _rows(found), 0
    with parquet.ParquetWriter(file, schema) as writer:
        while group := list(islice(rows, _ROWS_PER_GROUP)):
            writer.write_table(arrow.Table.from_pylist(group, schema))
            count += len(group)
    return count
