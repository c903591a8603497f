"""`chipqa decisions`: the log that CHIPQA_DECISION_LOG names."""

import sys
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

import chipqa
from chipqa.core.errors import InputError
from chipqa.core.text import counted
from chipqa.store.products import LiveModels
from service.cli.options import MODELS_DIR

if TYPE_CHECKING:
    from chipqa.decision_log import DecisionLog

app = typer.Typer(help="Export, prune, back up or restore the decision log.", no_args_is_help=True)

_PROGRESS_SECONDS = 2

Lot = Annotated[str | None, Option(help="Only this lot.")]
Since = Annotated[str | None, Option(metavar="DATE", help="From this ISO date or time (UTC).")]
Until = Annotated[str | None, Option(metavar="DATE", help="Before this ISO date or time (UTC).")]
# Taken as by every command, though the log is not kept there.
UnusedModels = Annotated[Path | None, Option("--models", hidden=True)]


@app.command()
def prune(
    before: Annotated[str, Option(metavar="DATE", help="An ISO date or time (UTC).")],
    name: Annotated[str | None, Option(help="Only this model's; all by default.")] = None,
    _models: UnusedModels = None,
) -> None:
    """Delete the decisions made before a date, with their outcomes. Servers may run meanwhile."""
    moment = parse_time(before) or datetime.min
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


def parse_time(text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"{text!r} is not a date; write 2026-03-31 or 2026-03-31T14:00") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC)


def open_log(models: LiveModels | Path = MODELS_DIR, *, create: bool = False) -> "DecisionLog":
    return chipqa.open_log(models=models, create=create, progress=_Progress())


class _Progress:
    """A line on standard error, once in a while, until a migration is done."""

    def __init__(self) -> None:
        self._told: float | None = None

    def __call__(self, done: float) -> None:
        is_due = self._told is None or time.monotonic() > self._told + _PROGRESS_SECONDS
        if is_due if done < 1 else self._told is not None:
            print(f"The decision log is being migrated: {int(100 * done)}% done.", file=sys.stderr)
            self._told = time.monotonic()
