"""`chipqa outcomes`: what became of chips, into the log that CHIPQA_DECISION_LOG names."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from chipqa.core.errors import InputError
from chipqa.core.identity import describe
from chipqa.core.text import counted, printable
from chipqa.log.results import Decision, Receipt
from service.cli.options import Encoding, Json, LayoutFile, UnusedModels, open_log

app = typer.Typer(help="Record what became of chips after their decision.", no_args_is_help=True)


@app.command()
def add(
    files: Annotated[
        list[Path], Argument(metavar="FILE...", help="Verdicts, a row for each chip.")
    ],
    stage: Annotated[
        str | None, Option(metavar="NAME", help="Such as burn-in, for rows that name none.")
    ] = None,
    lot: Annotated[str | None, Option(help="The lot of rows that name none.")] = None,
    wafer: Annotated[str | None, Option(help="The wafer of rows that name none.")] = None,
    label: Annotated[
        str | None,
        Option("--outcome-label", "--label", metavar="COLUMN", help="The column of verdicts."),
    ] = None,
    accept: Annotated[
        list[str] | None,
        Option("--outcome-accept", "--accept", metavar="VALUE,...", help="Those that mean good."),
    ] = None,
    returns: Annotated[
        bool, Option("--returns", help="A file with no verdicts is a list of bad chips.")
    ] = False,
    unlisted: Annotated[
        Literal["good"] | None,
        Option(help="As --returns, and the other accepted chips of --lot are good."),
    ] = None,
    correct: Annotated[
        bool, Option("--correct", help="A good outcome undoes a bad one of the same stage.")
    ] = False,
    encoding: Encoding = None,
    layout: LayoutFile = None,
    as_json: Json = False,
    _models: UnusedModels = None,
    _name: Annotated[str | None, Option("--name", hidden=True)] = None,
) -> None:
    """Record later verdicts, as from final test or burn-in. Adding a file again changes nothing."""
    with open_log() as log:
        receipt, of_files, made_good = log.add_outcomes(
            files,
            stage=stage,
            lot=lot,
            wafer=wafer,
            label=label,
            accept=accept,
            returns=returns,
            unlisted=unlisted,
            correct=correct,
            encoding=encoding,
            layout=layout,
        )
        notes = [_of_conflicts(receipt, correct)] if receipt.conflicting else []
        if receipt.unmatched:
            notes.append(_of_unmatched(receipt, log.decisions(limit=1)["decisions"]))
    if made_good is not None:
        notes.append(f"Recorded {counted(made_good, 'unlisted chip')} as good.")
    for note in of_files:
        print(note, file=sys.stderr)
    print(receipt.model_dump_json() if as_json else _as_text(receipt))
    for note in notes:
        print(printable(note), file=sys.stderr)
    if receipt.ambiguous:
        raise InputError(
            f"{counted(receipt.ambiguous, 'outcome')} could be of more than one chip, and "
            f"count for none, such as {printable(receipt.examples.ambiguous[0])}; "
            "give the lot and the wafer, in columns or with --lot and --wafer"
        )
    if unlisted and made_good is None:
        raise InputError("no unlisted chip was made good, as one may be such a listed chip")


def _of_conflicts(receipt: Receipt, correct: bool) -> str:
    mend = "give the stage at which it failed" if correct else "add --correct"
    return (
        f"Conflicting: {counted(receipt.conflicting, 'outcome')} of good, for a chip that another "
        f"calls bad. Such a chip stays bad; where the bad outcome was a mistake, {mend}."
    )


def _as_text(receipt: Receipt) -> str:
    return (
        f"Recorded {counted(receipt.recorded, 'outcome')}: {receipt.matched:,} matched a logged "
        f"chip, and {receipt.unmatched:,} matched none."
    )


def _of_unmatched(receipt: Receipt, newest: list[Decision]) -> str:
    """A note with an example from each side, which shows how they name chips differently."""
    logged = newest and describe(newest[0])
    return (
        f"No logged chip is {receipt.examples.unmatched[0]}. "
        + (f"The newest one is {logged}. " if logged else "The log is empty. ")
        + "An unmatched outcome is kept, in case its decision comes later."
    )
