"""`chipqa decisions export`: the log as a file."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from chipqa.core.errors import InputError
from chipqa.core.text import counted
from chipqa.store.atomic import replacing
from service.cli.decisions import Lot, Since, Until, open_log, parse_time

Format = Literal["csv", "parquet"]
_FORMAT_OF_ENDING: dict[str, Format] = {".csv": "csv", ".parquet": "parquet", ".pq": "parquet"}


def export(
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Standard output by default.")
    ] = None,
    file_format: Annotated[
        Format | None, Option("--format", help="By the file's ending; else csv.")
    ] = None,
    wide: Annotated[
        bool, Option("--wide", help="A column for each test, in place of `scores`.")
    ] = False,
    chip_id: Annotated[str | None, Option(help="Only this chip.")] = None,
    lot: Lot = None,
    wafer: Annotated[str | None, Option(help="Only this wafer.")] = None,
    since: Since = None,
    until: Until = None,
    name: Annotated[str | None, Option(help="Only this model.")] = None,
    _models: Annotated[Path | None, Option("--models", hidden=True)] = None,  # as every command
) -> None:
    """Write decisions as CSV or Parquet, oldest first."""
    start, end, file_format = parse_time(since), parse_time(until), _format(output, file_format)
    if output and output.exists():
        # It may be all that is left of pruned decisions.
        raise InputError(f"{output} exists already; name another file")
    with open_log() as log, replacing(output) if output else nullcontext(sys.stdout.buffer) as file:
        count = log.export(
            file,
            file_format,
            wide=wide,
            model=name,
            lot=lot,
            wafer=wafer,
            chip_id=chip_id,
            since=start,
            until=end,
        )
    print(f"Exported {counted(count, 'decision')}.", file=sys.stderr)


def _format(output: Path | None, asked: Format | None) -> Format:
    if output is None and asked == "parquet":
        raise InputError("Parquet needs a file; add --output FILE")
    if output is None or not output.suffix:
        return asked or "csv"
    by_ending = _FORMAT_OF_ENDING.get(output.suffix.lower())
    if by_ending is None:
        raise InputError(f"export cannot write {output.suffix} files; name a .csv or .parquet file")
    if asked not in (None, by_ending):
        raise InputError(f"{output} is not named as a {asked} file; end its name in .{asked}")
    return by_ending
