"""`chipqa holds`: the wafers and lots that wait for a person, in the log."""

import csv
import sys
from datetime import datetime
from typing import Annotated, Any

import typer
from typer import Option

from chipqa.core.text import counted, csv_cell, printable
from service.cli.options import MAPS_FOLLOW, By, Lot, OnlyName, UnusedModels, open_log

app = typer.Typer(help="List and release the holds on wafers and lots.", no_args_is_help=True)

_LISTED = "id", "time", "model", "lot", "wafer", "file", "cause", "subject", "message"


@app.command("list")
def list_holds(
    lot: Lot = None,
    released: Annotated[
        bool, Option("--released", help="Those that were released, with the reasons.")
    ] = False,
    name: OnlyName = None,
    _models: UnusedModels = None,
) -> None:
    """Write the open holds to standard output as CSV, newest first."""
    with open_log() as log:
        found: list[Any] = log.holds(model=name, lot=lot, released=released)
    columns = [*_LISTED, *(("released", "reason", "by", "account", "release") if released else ())]
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerows([columns, *([_cell(hold[column]) for column in columns] for hold in found)])


def _cell(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    return csv_cell(value)


@app.command()
def release(
    reason: Annotated[str, Option(metavar="TEXT", help="Why they may ship. It is recorded.")],
    lot: Annotated[str | None, Option(help="Alone: the lot's own holds.")] = None,
    wafer: Annotated[str | None, Option(help="The holds on this wafer of the lot.")] = None,
    every_wafer: Annotated[
        bool, Option("--every-wafer", help="The holds on the lot and on all its wafers.")
    ] = False,
    ids: Annotated[
        list[int] | None, Option("--id", min=1, max=2**63 - 1, help="A hold's id; repeatable.")
    ] = None,
    by: By = None,
    name: OnlyName = None,
    _models: UnusedModels = None,
) -> None:
    """Release holds, so that their wafers get maps."""
    with open_log() as log:
        found = log.release(
            reason, by=by, model=name, ids=ids or (), lot=lot, wafer=wafer, every_wafer=every_wafer
        )
    print(f"Released {counted(len(found), 'hold')}:")
    print(*(printable(f"  {hold['message']}") for hold in found), sep="\n")
    print(f"That is disposition {found[0]['release']}.")
    print(MAPS_FOLLOW)
