"""From rows to a table, in two steps: propose a layout, and then read by it."""

from chipqa.files.layout.layout import Layout, WaferLayout
from chipqa.files.layout.reader import TableReader
from chipqa.files.layout.sheets import main_reader, page_readers, page_tables
from chipqa.files.layout.stated import as_stated, with_short_lots

__all__ = [
    "Layout",
    "TableReader",
    "WaferLayout",
    "as_stated",
    "main_reader",
    "page_readers",
    "page_tables",
    "with_short_lots",
]
