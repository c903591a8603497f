"""From rows to a table: its preamble, header, units, limits, chips and footer."""

from chipqa.files.layout.layout import Layout
from chipqa.files.layout.sheets import sheet_tables
from chipqa.files.layout.text_table import text_table

__all__ = ["Layout", "sheet_tables", "text_table"]
