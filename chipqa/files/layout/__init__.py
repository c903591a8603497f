"""From rows to a table, in two steps: propose a layout, and then read by it."""

from chipqa.files.layout.layout import Layout, WaferLayout
from chipqa.files.layout.preamble import datalog_of as datalog_above
from chipqa.files.layout.preamble import stated as stated_above
from chipqa.files.layout.reader import TableReader, reader_of
from chipqa.files.layout.sheets import main_reader, page_readers, page_tables
from chipqa.files.layout.stated import as_stated, short_lot, with_short_lots

__all__ = [
    "Layout",
    "TableReader",
    "WaferLayout",
    "as_stated",
    "datalog_above",
    "main_reader",
    "page_readers",
    "page_tables",
    "reader_of",
    "short_lot",
    "stated_above",
    "with_short_lots",
]
