"""`chipqa trace`: from a returned chip to its screens and its look-alikes."""

import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

from pydantic_core import to_json
from typer import Option

from chipqa.core.identity import describe
from chipqa.core.text import counted, percent, printable
from chipqa.log.query import ALIKE_BY_DEFAULT
from chipqa.log.results import Alike, Screen, Trace, alike_as_csv
from chipqa.store.atomic import write_atomically
from service.cli.options import MODELS_DIR, Json, ModelsDir, open_log

_COLUMNS = "lot", "wafer", "x", "y", "chip_id", "likeness", "state", "outcome"


def trace(
    chip_id: Annotated[str | None, Option(metavar="ID", help="The chip's id.")] = None,
    lot: Annotated[str | None, Option(help="Its lot.")] = None,
    wafer: Annotated[str | None, Option(help="Its wafer.")] = None,
    x: Annotated[int | None, Option("--x", metavar="X", help="Its place on the wafer.")] = None,
    y: Annotated[int | None, Option("--y", metavar="Y")] = None,
    file: Annotated[str | None, Option(help="Its datalog, if several have such a chip.")] = None,
    limit: Annotated[int, Option(metavar="N", help="List so many look-alikes.")] = ALIKE_BY_DEFAULT,
    csv: Annotated[
        Path | None, Option(metavar="FILE", help="Also write them here, to send out or to ink.")
    ] = None,
    as_json: Json = False,
    name: Annotated[str | None, Option(help="A model of its product, if several have it.")] = None,
    models: ModelsDir = MODELS_DIR,
) -> None:
    """Show which screens would have stopped a returned chip, and the accepted dies like it."""
    with open_log(models) as log:
        found = log.trace(
            chip_id, lot=lot, wafer=wafer, x=x, y=y, file=file, limit=limit, model=name
        )
    if csv:
        write_atomically(csv, alike_as_csv(found["alike"]).encode())
    print(to_json(found).decode() if as_json else "\n".join(map(printable, _lines(found))))


def _lines(found: Trace) -> Iterator[str]:
    yield f"The chip of {describe(found)}, under model {found['model']}."
    yield from textwrap.wrap(found["message"], 100)
    if not found["screens"]:
        return
    yield from ("", "A cut at each distance would lose this share of the other good dies:")
    yield from _table(
        ["rule", "loss", "chance", "cut now", ""], list(map(_screen, found["screens"]))
    )
    alike, count = found["alike"], found["found"]
    which = f"; these are the likest {len(alike):,}" if len(alike) < count else ""
    yield from ("", f"Alike: {count:,} of {counted(found['searched'], 'accepted die')}{which}.")
    if alike:
        columns = [name for name in (*_COLUMNS, "file") if _is_telling(name, alike)]
        rows = [["" if (c := each.get(n)) is None else str(c) for n in columns] for each in alike]
        yield from _table(columns, rows)


def _screen(screen: Screen) -> list[str]:
    cut, text = screen["cut"], screen["message"]
    if screen["score"] is not None:
        text += f" It reads {screen['score']:.6g}, and the median is {screen['wafer_median']:.6g}."
    shares = percent(screen["loss"]), percent(screen["chance"])
    return [screen["rule"], *shares, "none" if cut is None else f"{cut:.2f}", text]


def _is_telling(column: str, alike: Sequence[Alike]) -> bool:
    """A file says which wafer it is only where the lot and the wafer do not."""
    if column == "file" and all(each["lot"] and each["wafer"] for each in alike):
        return False
    return any(each.get(column) is not None for each in alike)


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    for row in (headings, *rows):
        yield ("  " + "  ".join(map(str.ljust, row, widths))).rstrip()
