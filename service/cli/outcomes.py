"""`chipqa outcomes`: what became of chips, into the log that CHIPQA_DECISION_LOG names."""

import sys
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from chipqa.core.chips import Chips
from chipqa.core.errors import InputError
from chipqa.core.identity import canonical_id
from chipqa.core.text import counted, printable
from chipqa.log.chips import MAX_STAGE, Chip
from chipqa.log.query import DecisionQuery
from chipqa.log.receipt import Receipt
from chipqa.model.decision import ACCEPTS
from service.api.limits import MAX_IDENTIFIER
from service.cli.decisions import open_log
from service.cli.options import Encoding, Json, LayoutFile

if TYPE_CHECKING:
    from chipqa.log.database import Database
    from chipqa.log.outcomes import Outcome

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
        str | None,
        Option("--outcome-accept", "--accept", metavar="VALUE", help="The one that means good."),
    ] = None,
    returns: Annotated[
        bool, Option("--returns", help="A file with no verdicts is a list of bad chips.")
    ] = False,
    unlisted: Annotated[
        Literal["good"] | None,
        Option(help="As --returns, and the other accepted chips of --lot are good."),
    ] = None,
    encoding: Encoding = None,
    layout: LayoutFile = None,
    as_json: Json = False,
    _models: Annotated[Path | None, Option("--models", hidden=True)] = None,  # as every command
    _name: Annotated[str | None, Option("--name", hidden=True)] = None,
) -> None:
    """Record later verdicts, as from final test or burn-in. Adding a file again changes nothing."""
    from chipqa.files.reading import read_outcomes
    from chipqa.log.outcomes import add_outcomes

    if unlisted and lot is None:
        raise InputError(
            "--unlisted good needs --lot, to say which chips it speaks for; "
            "to record only the listed chips, as bad, use --returns"
        )
    new: list[Outcome] = []
    for file in files:
        read = read_outcomes(
            file,
            label=label,
            accept=accept,
            returns=returns or bool(unlisted),
            encoding=encoding,
            layout=layout,
        )
        new += _outcomes(file, read, stage, lot, wafer)
        for note in read.reading.notes:
            print(printable(note), file=sys.stderr)
    with open_log() as database:
        receipt = add_outcomes(database, new)
        print(receipt.model_dump_json() if as_json else _as_text(receipt))
        if receipt.unmatched:
            print(printable(_of_unmatched(receipt, database)), file=sys.stderr)
        if unlisted and not receipt.ambiguous:
            if receipt.unmatched:
                raise InputError("no unlisted chip was made good, as one may be such a listed chip")
            count = _add_unlisted(database, new, stage, DecisionQuery(lot=lot, wafer=wafer))
            print(f"Recorded {counted(count, 'unlisted chip')} as good.", file=sys.stderr)
    if receipt.ambiguous:
        raise InputError(
            f"{counted(receipt.ambiguous, 'outcome')} could be of more than one chip, and "
            f"went unrecorded, such as {printable(receipt.examples.ambiguous[0])}; "
            "give the lot and the wafer, in columns or with --lot and --wafer"
        )


def _outcomes(
    file: Path, read: Chips, stage: str | None, lot: str | None, wafer: str | None
) -> list["Outcome"]:
    from chipqa.log.outcomes import Outcome

    given = {"lot": lot, "wafer": wafer, "stage": stage}
    columns: dict[str, Sequence[Any]] = {}
    for field in (*Chip._fields, "stage"):
        values = read.identity[field].tolist()
        columns[field] = _filled(file, field, values, given.get(field))
    *identity, stages = columns.values()
    chips = list(map(Chip, *identity))
    if unnamed := sum(chip.key is None for chip in chips):
        raise InputError(
            f"{file} has {counted(unnamed, 'row')} with no chip id, and x and y name a chip only "
            "on a known wafer; give the lot or the wafer, in a column or with --lot or --wafer"
        )
    return list(map(Outcome, chips, (stage or "" for stage in stages), read.good.tolist()))


def _filled(file: Path, field: str, values: list[Any], given: str | None) -> list[Any]:
    """With the option's value where a row has none."""
    longest = MAX_STAGE if field == "stage" else MAX_IDENTIFIER
    for value in {*values, given}:
        if isinstance(value, str) and (len(value) > longest or "\0" in value):
            raise InputError(f"{value[:20]!r}... is no {field}: at most {longest} plain characters")
        if given and value and canonical_id(value.casefold()) != canonical_id(given.casefold()):
            raise InputError(f"{file} names the {field} {value!r}, and --{field} says {given!r}")
    return [value or given for value in values] if given else values


def _add_unlisted(
    database: "Database", listed: Sequence["Outcome"], stage: str | None, query: DecisionQuery
) -> int:
    """Only accepted chips with no outcome yet: one that an earlier list named stays bad."""
    from chipqa.log.latest import latest_chips
    from chipqa.log.outcomes import Outcome, add_outcomes

    stage = stage or (listed[-1].stage if listed else "")
    new = []
    for block in latest_chips(database, query):
        chips = map(Chip, *map(block.identity, Chip._fields))
        unknown = compress(chips, ~(block.good | block.bad) & ACCEPTS[block.reasons])
        new += [Outcome(key, stage, good=True) for chip in unknown if (key := chip.key)]
    return add_outcomes(database, new).recorded


def _as_text(receipt: Receipt) -> str:
    return (
        f"Recorded {counted(receipt.recorded, 'outcome')}: {receipt.matched:,} matched a logged "
        f"chip, and {receipt.unmatched:,} matched none."
    )


def _of_unmatched(receipt: Receipt, database: "Database") -> str:
    """With an example from each side, which shows how they name chips differently."""
    from chipqa.log.search import page

    rows, _ = page(database, DecisionQuery(), 1, None)
    logged = rows and (str(Chip(*map(rows[0].get, Chip._fields))) or "unnamed")
    return (
        f"No logged chip is {receipt.examples.unmatched[0]}. "
        + (f"The newest one is {logged}. " if logged else "The log is empty. ")
        + "An unmatched outcome is kept, in case its decision comes later."
    )
