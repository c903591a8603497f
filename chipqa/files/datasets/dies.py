"""A list of dies, such as a trace's look-alikes, to their places on each wafer."""

from collections import defaultdict
from collections.abc import Sequence

from chipqa.core.errors import InputError
from chipqa.core.text import from_text
from chipqa.files.columns import identity_in
from chipqa.files.ids import coded
from chipqa.files.table import Table


def dies_by_wafer(tables: Sequence[Table]) -> dict[tuple[str | None, ...], list[tuple[int, int]]]:
    """The dies' places by lot and wafer, and by `file` where those do not say which it is."""
    found = defaultdict[tuple[str | None, ...], list[tuple[int, int]]](list)
    for table in tables:
        identity, column = identity_in(table), table.find("file")
        files = coded(column.cells) if column else identity["file"]
        for row, line in enumerate(table.lines):
            lot, wafer, x, y = (identity[field][row] for field in ("lot", "wafer", "x", "y"))
            file = None if lot and wafer else files[row]
            if x is None or y is None or not (wafer or file):
                raise InputError(
                    f"{table.origin}, {table.line_word} {line} has no wafer, x and y, so it cannot "
                    "be inked; mend or remove that row"
                )
            found[*(name and from_text(name) for name in (lot, wafer, file))].append((x, y))
    return found
