"""From rows to a table: its preamble, header, units, limits, chips and footer."""

from service.tables.layout.sheets import sheet_tables
from service.tables.layout.text_table import text_table

__all__ = ["sheet_tables", "text_table"]
