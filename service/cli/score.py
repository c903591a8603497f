"""`chipqa score`: decide the chips in files, without a server."""

import csv
import io
import sys
from collections.abc import Iterator, Sequence
from math import isnan
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from service.cli.options import MODELS_DIR, NAME, Accept, Label, ModelsDir, Name
from service.model.arrays import Flags
from service.model.decision import REASONS, VERDICTS, Decisions
from service.store.repository import Repository
from service.tables.chips import Labels
from service.tables.spreadsheet import as_text
from service.text import printable

_BLOCK_CHIPS = 20_000


def score(
    files: Annotated[
        list[Path], Argument(metavar="FILE...", help="Delimited text, xlsx, Parquet or STDF.")
    ],
    version: Annotated[
        str | None, Option(metavar="VERSION", help="A version other than the live one.")
    ] = None,
    label: Label = None,
    accept: Accept = None,
    models: ModelsDir = MODELS_DIR,
    name: Name = NAME,
) -> None:
    """Decide every chip in the files, and write CSV to standard output."""
    from service.tables.reading import read_chips_to_score

    artifact = Repository(models, name).load(version)
    chips = read_chips_to_score(
        files,
        artifact.feature_map.tests,
        label=label,
        accept=accept,
        units=[profile.unit for profile in artifact.profiles],
        trained_on=(artifact.training.label, artifact.training.accept),
    )
    decisions = artifact.model.decide(chips.scores)
    for block in _csv_blocks(chips.ids, decisions):
        sys.stdout.buffer.write(block.encode())  # UTF-8, whatever the locale
    sys.stdout.buffer.flush()

    accepted = decisions.accepted
    report = [
        *chips.notes,
        f"Model {name}, version {artifact.version}, accepted {accepted.sum():,} of "
        f"{len(accepted):,} chips.",
        *(_comparison(accepted, chips.labels) if chips.labels else ()),
    ]
    print(*report, sep="\n", file=sys.stderr)


def _csv_blocks(ids: Sequence[str], decisions: Decisions) -> Iterator[str]:
    yield "chip_id,decision,probability,reason\n"
    for start in range(0, len(ids), _BLOCK_CHIPS):
        block = slice(start, start + _BLOCK_CHIPS)
        reasons, probabilities = (values[block].tolist() for values in decisions[:2])
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(
            (as_text(printable(chip)), VERDICTS[reason], "" if isnan(p) else p, REASONS[reason])
            for chip, reason, p in zip(ids[block], reasons, probabilities, strict=True)
        )
        yield text.getvalue()


def _comparison(accepted: Flags, labels: Labels) -> Iterator[str]:
    yield f"Against the label {labels.column}, where {labels.accept} means good:"
    for mistake, wrong, chips, fate in (
        ("escapes", accepted, labels.bad, "bad chips accepted"),
        ("overkill", ~accepted, labels.good, "good chips rejected"),
    ):
        count, total = (wrong & chips).sum(), chips.sum()
        share = f" ({count / total:.2%})" if total else ""
        yield f"  {mistake:<9} {count:,} of {total:,} {fate}{share}"
    if unlabelled := (~(labels.good | labels.bad)).sum():
        yield f"  no label  {unlabelled:,}"
