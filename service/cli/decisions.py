"""`chipqa decisions`: the log that CHIPQA_DECISION_LOG names."""

import sys
from contextlib import nullcontext
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from chipqa.core.errors import InputError
from chipqa.core.text import counted
from chipqa.log.query import as_time
from chipqa.store.atomic import replacing
from service.cli.options import Lot, OnlyName, Since, Until, UnusedModels, open_log

app = typer.Typer(help="Export, prune, back up or restore the decision log.", no_args_is_help=True)

Format = Literal["csv", "parquet"]
_FORMAT_OF_ENDING: dict[str, Format] = {".csv": "csv", ".parquet": "parquet", ".pq": "parquet"}


@app.command()
def prune(
    before: Annotated[str, Option(metavar="DATE", help="An ISO date or time (UTC).")],
    name: OnlyName = None,
    _models: UnusedModels = None,
) -> None:
    """Delete the decisions made before a date, with their outcomes. Servers may run meanwhile."""
    moment = as_time(before) or datetime.min
    moment = moment.replace(tzinfo=moment.tzinfo or UTC)
    with open_log() as log:
        count = log.prune(moment, name)
    print(f"Deleted {counted(count, 'decision')} made before {moment.isoformat()}.")


@app.command()
def backup(file: Path, _models: UnusedModels = None) -> None:
    """Copy the log to a new SQLite file. Servers may run meanwhile."""
    with open_log() as log:
        print(f"Backed up {counted(log.back_up(file), 'decision')} to {file}.")


@app.command()
def restore(file: Path, _models: UnusedModels = None) -> None:
    """Fill a new or empty log from a backup."""
    with open_log(create=True) as log:
        print(f"Restored {counted(log.restore(file), 'decision')} from {file}.")


@app.command()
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
    name: OnlyName = None,
    _models: UnusedModels = None,
) -> None:
    """Write decisions as CSV or Parquet, oldest first."""
    file_format = _format(output, file_format)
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
            since=since,
            until=until,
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
