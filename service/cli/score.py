"""`chipqa score`, which decides the chips in files, and `chipqa inspect`, which only reads one."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from chipqa.core.options import between_commas
from chipqa.core.text import printable
from chipqa.files.options import Expected, ReadOptions
from chipqa.model.datalogs import decide_chips
from chipqa.monitoring import sentences
from chipqa.store.repository import Repository
from service.cli.options import (
    MODELS_DIR,
    NAME,
    Accept,
    Encoding,
    Label,
    LabelsFile,
    LayoutFile,
    ModelsDir,
    Name,
    OutcomeAccept,
    OutcomeLabel,
    Unlisted,
)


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
    layout: LayoutFile = None,
    models: ModelsDir = MODELS_DIR,
    name: Name = NAME,
) -> None:
    """Decide every chip in the files, and write CSV to standard output."""
    from chipqa.files.output import as_csv, decision_columns
    from chipqa.files.reading import read_to_decide

    artifact = Repository(models, name).load(version)
    options = ReadOptions(
        label=label,
        accept=between_commas(accept),
        encoding=encoding,
        layout=layout,
        labels=labels,
        outcome_label=outcome_label,
        outcome_accept=between_commas(outcome_accept),
        unlisted=unlisted,
    )
    chips = read_to_decide(files, Expected.by(artifact), options)
    decisions = decide_chips(artifact.model, chips)
    for block in as_csv(decision_columns(chips, decisions)):
        sys.stdout.buffer.write(block.encode())  # UTF-8, whatever the locale
    sys.stdout.buffer.flush()

    title = f"Model {name}, version {artifact.version}"
    report = sentences.of_decisions(title, artifact.model, chips, decisions)
    if chips.truth.given.any():
        report += sentences.against_labels(artifact.model, chips, decisions)
    print(*map(printable, report), sep="\n", file=sys.stderr)


def inspect(
    file: Annotated[Path, Argument(metavar="FILE", help="Delimited text, xlsx, Parquet or STDF.")],
    label: Label = None,
    accept: Accept = None,
    encoding: Encoding = None,
    layout: LayoutFile = None,
) -> None:
    """Show how a file is read, as TOML that --layout takes back."""
    from chipqa.files.inspection import inspection

    options = ReadOptions(
        label=label, accept=between_commas(accept), encoding=encoding, layout=layout
    )
    print(inspection(file, options), end="")
