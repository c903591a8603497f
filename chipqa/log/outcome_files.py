"""Outcomes from files or frames, read as training reads later verdicts."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic.dataclasses import dataclass

from chipqa.core.errors import InputError, parameter
from chipqa.core.identity import Coded, Identity, canonical_id
from chipqa.core.options import Checked, Text, Values
from chipqa.core.text import counted, printable
from chipqa.files.options import FilePath, Frame, Source
from chipqa.files.reading import read_outcomes
from chipqa.log import outcomes
from chipqa.log.database import Database
from chipqa.log.errors import NamelessError
from chipqa.log.logged import Logged
from chipqa.log.outcomes import Sent
from chipqa.log.query import DecisionQuery
from chipqa.log.record import MAX_NAME, MAX_STAGE
from chipqa.log.results import Receipt, Verdict
from chipqa.log.search import COLUMNS, Chosen


class Added(NamedTuple):
    receipt: Receipt
    notes: list[str]  # on how the files were read
    unlisted: int | None = None  # made good; None unless that was asked, and every row matched


@dataclass(frozen=True, kw_only=True)
class OutcomeOptions(Checked):
    stage: Text = None  # this and the next two are for the rows that name none
    lot: Text = None
    wafer: Text = None
    label: Text = None
    accept: Values = None
    returns: bool = False  # a file with no verdicts lists bad chips
    unlisted: Literal["good"] | None = None  # the same, and the lot's other accepted chips are good
    correct: bool = False
    encoding: str | None = None
    layout: FilePath | None = None


def add(database: Database, source: Source, options: OutcomeOptions) -> Added:
    if options.unlisted and options.lot is None:
        raise InputError(
            f"{parameter('unlisted', 'good')} needs {parameter('lot')}, to say which chips it "
            f"speaks for; to record only the listed chips, as bad, use {parameter('returns')}"
        )
    notes = list[str]()
    each: Any = source if isinstance(source, Sequence) and not isinstance(source, str) else [source]
    sent = Sent.joined([_read(one, options, notes) for one in each])
    receipt = outcomes.add(database, sent, correct=options.correct)
    # A row that matched none may be of one of the chips that seem unlisted.
    if not options.unlisted or receipt.ambiguous or receipt.unmatched:
        return Added(receipt, notes)
    stage = options.stage or next(reversed(sent.stages), None)
    chips = unlisted(database, DecisionQuery(lot=options.lot, wafer=options.wafer))
    chips = chips.with_fields(stage=Coded.repeated(stage, len(chips)))
    good = outcomes.add(database, Sent.of(chips, np.ones(len(chips), np.bool_)))
    return Added(receipt, notes, good.matched)


def _read(source: FilePath | Frame, options: OutcomeOptions, notes: list[str]) -> Sent:
    name = printable(Path(source).name) if isinstance(source, str | PathLike) else "the table"
    accept, returns = options.accept, options.returns or bool(options.unlisted)
    read = read_outcomes(
        source,
        label=options.label,
        accept=accept,
        returns=returns,
        encoding=options.encoding,
        layout=options.layout,
    )
    if options.returns and not (options.label or accept or read.label.bad.any()):
        raise InputError(
            f"{name} is to list returns, but its {read.label.column} calls them all good; "
            "remove that column"
        )
    notes += map(printable, read.reading.notes)
    given = {"chip_id": None, "lot": options.lot, "wafer": options.wafer, "stage": options.stage}
    filled = {field: _filled(name, field, read.identity[field], given[field]) for field in given}
    try:
        return Sent.of(read.identity.with_fields(**filled), read.good, returns=returns)
    except NamelessError as error:
        raise InputError(
            f"{name} has {counted(len(error.rows), 'row')} with no chip id, and x and y name a "
            "chip only on a known wafer; give the lot or the wafer, in a column or with "
            f"{parameter('lot')} or {parameter('wafer')}"
        ) from None


def _filled(file: str, field: str, values: Coded, text: str | None) -> Coded:
    """A field's values, with the option's value where a row has none."""
    longest = MAX_STAGE if field == "stage" else MAX_NAME
    for value in filter(None, [*values.values, text]):
        if len(value) > longest or "\0" in value:
            raise InputError(f"{value[:20]!r}... is no {field}: at most {longest} plain characters")
        if text and canonical_id(value.casefold()) != canonical_id(text.casefold()):
            raise InputError(
                f"{file} names the {field} {value!r}, and {parameter(field)} says {text!r}"
            )
    return Coded.of(value or text for value in values.tolist()) if text else values


def unlisted(database: Database, query: DecisionQuery) -> Identity:
    """The chips that both steps accepted, which have a name and no outcome."""
    with database.reading() as connection:
        chosen = Chosen.chips(connection, replace(query, decision="accept"))
        has_name = (COLUMNS["id_key"] != "") | COLUMNS["placed"]
        is_unlisted = COLUMNS["verdict"] == Verdict.none, COLUMNS["overruled"].is_(None)
        (ids,) = chosen.where(has_name, *is_unlisted).read(connection, "id")
        logged = Logged.of_ids(connection, ids)
        identity = logged.without_placeholders(connection)
    return identity.with_fields(datalog=Coded.repeated(None, len(identity)))
