"""From bytes to rows of text (delimited text, workbooks) or to typed columns (Parquet, STDF)."""

from service.tables.formats.archives import is_zip, unpacked
from service.tables.formats.delimited import Text
from service.tables.formats.parquet import is_parquet, read_parquet
from service.tables.formats.rows import Body, Row
from service.tables.formats.stdf import Datalog, datalog_tables, is_stdf, read_stdf
from service.tables.formats.workbook import Sheet, visible_sheets

__all__ = [
    "Body",
    "Datalog",
    "Row",
    "Sheet",
    "Text",
    "datalog_tables",
    "is_parquet",
    "is_stdf",
    "is_zip",
    "read_parquet",
    "read_stdf",
    "unpacked",
    "visible_sheets",
]
