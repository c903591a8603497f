"""`chipqa screen`: both steps on the wafers in files, with their holds and maps."""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from chipqa.core.errors import InputError
from chipqa.core.text import counted, printable
from chipqa.files.options import Expected, ReadOptions, between_commas, files_in
from chipqa.model.datalogs import differences
from chipqa.store.atomic import write_atomically
from chipqa.store.repository import Repository
from service.cli.options import (
    MODELS_DIR,
    NAME,
    Accept,
    Encoding,
    Label,
    LayoutFile,
    MapFormat,
    ModelsDir,
    Name,
)
from service.cli.score import reject_counts, unmeasured_counts

if TYPE_CHECKING:
    from chipqa.wafer.screening import Screening


def screen(
    files: Annotated[
        list[Path], Argument(metavar="FILE_OR_FOLDER...", help="Datalogs of whole wafers or lots.")
    ],
    maps: Annotated[
        Path | None, Option(metavar="DIR", help="Write a map of each wafer here.")
    ] = None,
    map_format: MapFormat = "sinf",
    force: Annotated[
        bool, Option("--force", help="Release the holds: write their maps, and exit with 0.")
    ] = False,
    export_limits: Annotated[
        Path | None, Option(metavar="FILE", help="Write each wafer's dynamic PAT limits, as CSV.")
    ] = None,
    version: Annotated[
        str | None,
        Option("--version", metavar="VERSION", help="A version other than the live one."),
    ] = None,
    label: Label = None,
    accept: Accept = None,
    encoding: Encoding = None,
    layout: LayoutFile = None,
    models: ModelsDir = MODELS_DIR,
    name: Name = NAME,
) -> None:
    """Decide every die beside its wafer, and write CSV to standard output. A hold exits with 1."""
    from chipqa.files.output import as_csv
    from chipqa.files.reading import read_to_decide
    from chipqa.files.screened import limit_columns, screened_columns
    from chipqa.store.map_folder import write_maps
    from chipqa.wafer.screening import screen_chips

    files = [file for path in files for file in files_in(path)]
    if export_limits and export_limits.resolve() in [file.resolve() for file in files]:
        raise InputError(f"--export-limits would overwrite the datalog {export_limits}")
    artifact = Repository(models, name).load(version)
    options = ReadOptions(label, between_commas(accept), encoding=encoding, layout=layout)
    chips = read_to_decide(files, Expected.by(artifact), options)
    screening = screen_chips(artifact.model, artifact.wafer_step, chips)
    written = write_maps(screening, maps, map_format, name, force=force) if maps else []
    if export_limits:
        write_atomically(export_limits, "".join(as_csv(limit_columns(screening))).encode())
    for block in as_csv(screened_columns(screening)):
        sys.stdout.buffer.write(block.encode())  # UTF-8, whatever the locale
    sys.stdout.buffer.flush()

    decisions, holds = screening.decisions, screening.holds
    report = [
        *chips.reading.notes,
        *differences(artifact.model, chips),
        f"Model {name}, version {artifact.version}, accepted {decisions.accepted.sum():,} of "
        f"{len(chips):,} chips.",
        *reject_counts(decisions.take(chips.measured), chips.tests),
        *unmeasured_counts(artifact.model, screening.chips, decisions),
        *_wafer_step(screening),
        *([f"{counted(len(holds), 'hold')}{', released by --force' * force}:"] if holds else []),
        *(f"  {hold.message}" for hold in holds),
    ]
    if maps:
        report.append(f"Wrote {counted(len(written), 'map')} to {maps}.")
        report += ["A held wafer has no map until --force releases it."] * bool(holds and not force)
    print(*map(printable, report), sep="\n", file=sys.stderr)
    if holds and not force:
        raise Exit(1)


def _wafer_step(screening: "Screening") -> Iterator[str]:
    if not screening.step.reads_scores:
        yield "This model has no screen, so the wafer step rejects nothing more."
        return
    rules = Counter(screening.rules.take(screening.rules.given).tolist())
    yield f"The wafer step rejected {counted(rules.total(), 'die')}" + (":" if rules else ".")
    yield from (f"  {count:>7,}  {rule}" for rule, count in rules.most_common())
    if count := int(screening.unscreened.sum()):
        yield f"{counted(count, 'accepted die')} could not be screened."
