"""Rows that end early. A tester stops at a chip's first failure; any other short row is damaged."""

from service.errors import InputError
from service.tables.chips import Labels
from service.tables.table import Table


def check_short_rows(table: Table, labels: Labels) -> None:
    for chip in table.short_rows:
        if not labels.bad[chip]:
            raise InputError(table.short_row_error(chip))
