"""How much one file may hold. docs/files.md states the same figures."""

from chipqa.core.errors import InputError

MAX_BYTES = 2**30  # both on disk and unpacked
MAX_STDF_BYTES = 2**32
MAX_STDF_RESULTS = 300_000_000  # more than that size holds of the shortest PTRs
MAX_WORKBOOK_BYTES = 2**28  # unpacked
MAX_CHIPS = 20_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 200_000_000
MAX_SHEET_CELLS = 20_000_000
MAX_LINE_CHARACTERS = 2**20
MAX_HEADING_LINES = 1_000
MAX_BLANK_LINES = 2**20  # above the last row, besides two for each row
MAX_ARCHIVED_FILES = 10_000


def check_bytes(origin: str, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(
            f"{origin} holds more than the limit of {limit >> 20:,} MiB, unpacked; "
            "split it into several files"
        )


def check_shape(origin: str, chips: int, columns: int) -> None:
    for count, limit, things in (
        (chips, MAX_CHIPS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (chips * columns, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise InputError(
                f"{origin} holds more than the limit of {limit:,} {things}; "
                "split it, or export fewer columns"
            )


def check_results(origin: str, count: int) -> None:
    if count > MAX_STDF_RESULTS:
        raise InputError(
            f"{origin} holds more than the limit of {MAX_STDF_RESULTS:,} results; log fewer tests, "
            "or fewer parts in a file"
        )
