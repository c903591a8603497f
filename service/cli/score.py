"""`chipqa score`: decide the chips in files, without a server."""

import csv
import io
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import repeat
from math import isnan
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option

from service.cli.options import (
    MODELS_DIR,
    NAME,
    Accept,
    Encoding,
    Label,
    LabelsFile,
    ModelsDir,
    Name,
    OutcomeAccept,
    OutcomeLabel,
    Unlisted,
    outcome_file,
)
from service.model.arrays import Flags
from service.model.decision import NO_TEST, REASONS, VERDICTS, Decisions
from service.store.artifact import Profile
from service.store.repository import Repository
from service.tables.chips import Identity, Labels, ScoringChips, has_any_score
from service.tables.spreadsheet import as_text
from service.text import counted, printable

_BLOCK_CHIPS = 20_000
_LISTED_TESTS = 20
_PLACE = ("lot", "wafer", "x", "y", "site")


def score(
    files: Annotated[
        list[Path], Argument(metavar="FILE...", help="Delimited text, xlsx, Parquet or STDF.")
    ],
    version: Annotated[
        str | None, Option(metavar="VERSION", help="A version other than the live one.")
    ] = None,
    label: Label = None,
    accept: Accept = None,
    labels: LabelsFile = None,
    outcome_label: OutcomeLabel = None,
    outcome_accept: OutcomeAccept = None,
    unlisted: Unlisted = None,
    encoding: Encoding = None,
    models: ModelsDir = MODELS_DIR,
    name: Name = NAME,
) -> None:
    """Decide every chip in the files, and write CSV to standard output."""
    from service.tables.reading import read_chips_to_score

    artifact = Repository(models, name).load(version)
    model = artifact.model
    chips = read_chips_to_score(
        files,
        artifact.profiles,
        frozenset(model.required),
        label=label,
        accept=accept,
        encoding=encoding,
        trained_on=artifact.training,
        outcomes=outcome_file(labels, outcome_label, outcome_accept, unlisted),
    )
    decisions = model.decide(chips.scores)
    for block in _csv_blocks(chips, decisions, model.tests):
        sys.stdout.buffer.write(block.encode())  # UTF-8, whatever the locale
    sys.stdout.buffer.flush()

    accepted, measured = decisions.accepted, has_any_score(chips.scores)
    report = [
        *chips.notes,
        f"Model {name}, version {artifact.version}, accepted {accepted.sum():,} of "
        f"{len(accepted):,} chips.",
        *_rejects(decisions.take(measured), artifact.profiles),
    ]
    if unmeasured := int(np.count_nonzero(~measured)):
        report.append(
            f"Rejected {counted(unmeasured, 'chip')} with no score at all, counted apart."
        )
    if chips.labels:
        report += _comparison(accepted, chips.labels, measured)
    print(*report, sep="\n", file=sys.stderr)


def _csv_blocks(chips: ScoringChips, decisions: Decisions, tests: Sequence[str]) -> Iterator[str]:
    yield ",".join(("chip_id", "decision", "probability", "reason", "failed_test", *_PLACE)) + "\n"
    names = dict(enumerate(map(_safe, tests))) | {NO_TEST: ""}
    for start in range(0, len(chips.ids), _BLOCK_CHIPS):
        block = slice(start, start + _BLOCK_CHIPS)
        reasons, probabilities, failed_tests = (values[block].tolist() for values in decisions)
        columns = [
            map(_safe, chips.ids[block]),
            map(VERDICTS.__getitem__, reasons),
            ("" if isnan(probability) else probability for probability in probabilities),
            map(REASONS.__getitem__, reasons),
            map(names.__getitem__, failed_tests),
            *(_cells(chips.identity, field, block) for field in _PLACE),
        ]
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(zip(*columns, strict=False))
        yield text.getvalue()


def _cells(identity: Identity, field: str, block: slice) -> Iterator[str]:
    if field not in identity:
        return repeat("")
    values = identity[field][block].to_pylist()
    cells = {value: "" if value is None else _safe(str(value)) for value in set(values)}
    return map(cells.__getitem__, values)


def _safe(text: str) -> str:
    return text if text.isalnum() else as_text(printable(text))


def _rejects(decisions: Decisions, tests: Sequence[Profile]) -> Iterator[str]:
    reasons = Counter(decisions.reasons[~decisions.accepted].tolist())
    if reasons:
        yield "Rejects by reason:"
        yield from (f"  {count:>7,}  {REASONS[reason]}" for reason, count in reasons.most_common())
    failed = Counter(decisions.failed_tests[decisions.failed_tests != NO_TEST].tolist())
    if failed:
        yield "Rejects by failed test:"
        ranked = failed.most_common()
        for test, count in ranked[:_LISTED_TESTS]:
            name, title = tests[test].name, tests[test].title
            yield printable(f"  {count:>7,}  {name}" + (f" ({title})" if title else ""))
        if rest := [count for _, count in ranked[_LISTED_TESTS:]]:
            yield f"  {sum(rest):>7,}  {counted(len(rest), 'other test')}"


def _comparison(accepted: Flags, labels: Labels, measured: Flags) -> Iterator[str]:
    yield f"Against the label {labels.column}, where {labels.accept} means good:"
    for mistake, wrong, chips, fate in (
        ("escapes", accepted, labels.bad & measured, "bad chips accepted"),
        ("overkill", ~accepted, labels.good & measured, "good chips rejected"),
    ):
        count, total = (wrong & chips).sum(), chips.sum()
        share = f" ({count / total:.2%})" if total else ""
        yield f"  {mistake:<9} {count:,} of {total:,} {fate}{share}"
    if unlabelled := (measured & ~(labels.good | labels.bad)).sum():
        yield f"  no label  {unlabelled:,}"
