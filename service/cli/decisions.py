"""`chipqa decisions`: the log that CHIPQA_DECISION_LOG names."""

import sys
from contextlib import closing, nullcontext
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from service.api.settings import Settings
from service.decisions.query import DecisionQuery
from service.decisions.stored import to_nanoseconds
from service.errors import InputError
from service.store.atomic import replacing

if TYPE_CHECKING:
    from service.decisions.database import Database

app = typer.Typer(help="Export or prune the decision log.", no_args_is_help=True)

Lot = Annotated[str | None, Option(help="Only this lot.")]
Since = Annotated[str | None, Option(metavar="DATE", help="From this ISO date or time (UTC).")]
Until = Annotated[str | None, Option(metavar="DATE", help="Before this ISO date or time (UTC).")]
# Taken as by every command, though the log is not kept there.
_Models = Annotated[Path | None, Option("--models", hidden=True)]


class Format(StrEnum):
    csv = "csv"
    parquet = "parquet"


@app.command()
def export(
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Standard output by default.")
    ] = None,
    file_format: Annotated[
        Format | None, Option("--format", help="By the file's ending; else csv.")
    ] = None,
    chip_id: Annotated[str | None, Option(help="Only this chip.")] = None,
    lot: Lot = None,
    since: Since = None,
    until: Until = None,
    name: Annotated[str | None, Option(help="Only this model.")] = None,
    _models: _Models = None,
) -> None:
    """Write decisions as CSV or Parquet, oldest first."""
    from service.decisions.export import write_csv, write_parquet
    from service.decisions.search import find

    selection = DecisionQuery.of(parse_time(since), parse_time(until), name, lot, chip_id)
    is_parquet = (file_format or (output and output.suffix[1:].lower())) in ("parquet", "pq")
    if output is None and is_parquet:
        raise InputError("Parquet needs a file; add --output FILE")
    if output and output.exists():
        # It may be all that is left of pruned decisions.
        raise InputError(f"{output} exists already; name another file")
    with open_log() as database:
        found = find(database, selection, newest_first=False)
        with replacing(output) if output else nullcontext(sys.stdout.buffer) as file:
            count = (write_parquet if is_parquet else write_csv)(found, file)
    print(f"Exported {count:,} decisions.", file=sys.stderr)


@app.command()
def prune(
    before: Annotated[str, Option(metavar="DATE", help="An ISO date or time (UTC).")],
    name: Annotated[str | None, Option(help="Only this model's; all by default.")] = None,
    _models: _Models = None,
) -> None:
    """Delete the decisions made before a date. Servers may run meanwhile."""
    from service.decisions import pruning

    moment = parse_time(before) or datetime.min
    if moment > datetime.now(UTC) and sys.stdin.isatty():
        typer.confirm(f"{before} is in the future. Delete every decision?", abort=True)
    with open_log() as database:
        count = pruning.prune(database, to_nanoseconds(moment), name)
    print(f"Deleted {count:,} decisions made before {moment.isoformat()}.")


def parse_time(text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"{text!r} is not a date; write 2026-03-31 or 2026-03-31T14:00") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC)


def open_log() -> "closing[Database]":
    from service.decisions.database import Database

    url = Settings.from_environment().decision_log
    if url is None:
        raise InputError("CHIPQA_DECISION_LOG is off; set it to the log that the server writes")
    return closing(Database(url, create=False))
