"""`chipqa outcomes`: what became of chips, into the log that CHIPQA_DECISION_LOG names."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
import typer
from typer import Argument, Option

from chipqa.core.chips import Chips
from chipqa.core.errors import InputError
from chipqa.core.identity import Coded, canonical_id
from chipqa.core.text import counted, printable
from chipqa.files.options import between_commas
from chipqa.log.query import DecisionQuery
from chipqa.log.receipt import Receipt
from chipqa.log.record import IDENTITY, MAX_NAME, MAX_STAGE
from service.cli.decisions import open_log
from service.cli.options import Encoding, Json, LayoutFile

if TYPE_CHECKING:
    from chipqa.log.database import Database
    from chipqa.log.sql.bulk import Rows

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
    _models: Annotated[Path | None, Option("--models", hidden=True)] = None,  # as every command
    _name: Annotated[str | None, Option("--name", hidden=True)] = None,
) -> None:
    """Record later verdicts, as from final test or burn-in. Adding a file again changes nothing."""
    from chipqa.files.reading import read_outcomes
    from chipqa.log.outcomes import add_outcomes
    from chipqa.log.sql.bulk import joined

    if unlisted and lot is None:
        raise InputError(
            "--unlisted good needs --lot, to say which chips it speaks for; "
            "to record only the listed chips, as bad, use --returns"
        )
    parts = []
    for file in files:
        read = read_outcomes(
            file,
            label=label,
            accept=between_commas(accept),
            returns=returns or bool(unlisted),
            encoding=encoding,
            layout=layout,
        )
        if returns and not (label or accept or read.label.bad.any()):
            raise InputError(
                f"{printable(file.name)} is to list returns, but its {read.label.column} calls "
                "them all good; remove that column"
            )
        given = {"lot": lot, "wafer": wafer, "stage": stage}
        parts.append(_rows(file, read, given, returns or bool(unlisted)))
        for note in read.reading.notes:
            print(printable(note), file=sys.stderr)
    with open_log() as database:
        receipt = add_outcomes(database, rows := joined(parts), correct=correct)
        print(receipt.model_dump_json() if as_json else _as_text(receipt))
        if receipt.conflicting:
            print(_of_conflicts(receipt, correct), file=sys.stderr)
        if receipt.unmatched:
            print(printable(_of_unmatched(receipt, database)), file=sys.stderr)
        if unlisted and not receipt.ambiguous:
            if receipt.unmatched:
                raise InputError("no unlisted chip was made good, as one may be such a listed chip")
            stage = stage or next(reversed(rows["stage"]), None)
            count = _add_unlisted(database, stage, DecisionQuery(lot=lot, wafer=wafer))
            print(f"Recorded {counted(count, 'unlisted chip')} as good.", file=sys.stderr)
    if receipt.ambiguous:
        raise InputError(
            f"{counted(receipt.ambiguous, 'outcome')} could be of more than one chip, and "
            f"count for none, such as {printable(receipt.examples.ambiguous[0])}; "
            "give the lot and the wafer, in columns or with --lot and --wafer"
        )


def _rows(file: Path, read: Chips, given: dict[str, str | None], returns: bool) -> "Rows":
    from chipqa.log.outcomes import NamelessError, as_rows

    fields = "chip_id", *given
    filled = {f: _filled(file, f, read.identity[f], given.get(f)) for f in fields}
    try:
        return as_rows(read.identity.with_fields(**filled), read.good, returns=returns)
    except NamelessError as error:
        raise InputError(
            f"{file} has {counted(len(error.rows), 'row')} with no chip id, and x and y name a "
            "chip only on a known wafer; give the lot or the wafer, in a column or with --lot or "
            "--wafer"
        ) from None


def _filled(file: Path, field: str, values: Coded, given: str | None) -> Coded:
    """With the option's value where a row has none."""
    longest = MAX_STAGE if field == "stage" else MAX_NAME
    for value in filter(None, [*values.values, given]):
        if len(value) > longest or "\0" in value:
            raise InputError(f"{value[:20]!r}... is no {field}: at most {longest} plain characters")
        if given and canonical_id(value.casefold()) != canonical_id(given.casefold()):
            raise InputError(f"{file} names the {field} {value!r}, and --{field} says {given!r}")
    return Coded.of(value or given for value in values.tolist()) if given else values


def _add_unlisted(database: "Database", stage: str | None, query: DecisionQuery) -> int:
    """Only accepted chips with no outcome yet: one that an earlier list named stays bad."""
    from chipqa.log.outcomes import add_outcomes, as_rows
    from chipqa.log.search import unlisted

    with database.reading() as connection:
        chips = unlisted(connection, query)
    chips = chips.with_fields(stage=Coded.repeated(stage, len(chips)))
    return add_outcomes(database, as_rows(chips, np.ones(len(chips), np.bool_))).matched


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


def _of_unmatched(receipt: Receipt, database: "Database") -> str:
    """With an example from each side, which shows how they name chips differently."""
    from chipqa.log.names import describe
    from chipqa.log.search import Chosen

    with database.reading() as connection:
        rows = Chosen.decisions(connection, DecisionQuery()).some(connection, IDENTITY, 1)
    logged = rows["id"] and describe(rows, 0)
    return (
        f"No logged chip is {receipt.examples.unmatched[0]}. "
        + (f"The newest one is {logged}. " if logged else "The log is empty. ")
        + "An unmatched outcome is kept, in case its decision comes later."
    )
