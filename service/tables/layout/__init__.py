"""From rows to a table: its header, units, limits and footer."""
