"""`chipqa screen`: both steps on the wafers in files, with their holds and maps."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from chipqa.core.errors import InputError
from chipqa.core.options import between_commas
from chipqa.core.text import counted, listed, printable
from chipqa.files.options import ReadOptions
from chipqa.library import check_map_folder
from chipqa.monitoring import sentences
from chipqa.store.atomic import write_atomically
from chipqa.store.products import LiveModels
from service.cli.options import (
    MODELS_DIR,
    Accept,
    AnyName,
    Encoding,
    Label,
    LayoutFile,
    MapFormat,
    ModelsDir,
)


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
    name: AnyName = None,
) -> None:
    """Decide every die beside its wafer, and write CSV to standard output. A hold exits with 1."""
    from chipqa.files.folders import files_in
    from chipqa.files.output import as_csv
    from chipqa.files.screened import Screened

    files = [file for path in files for file in files_in(path, [models, *filter(None, [maps])])]
    if export_limits and export_limits.resolve() in [file.resolve() for file in files]:
        raise InputError(f"--export-limits would overwrite the datalog {export_limits}")
    if maps:
        check_map_folder(maps)
    live = LiveModels.load(models, name, version)
    options = ReadOptions(
        label=label, accept=between_commas(accept), encoding=encoding, layout=layout
    )
    screened = Screened.of_files(files, live, options)
    written = screened.write_maps(maps, map_format, force=force) if maps else []
    if export_limits:
        write_atomically(export_limits, "".join(as_csv(screened.limit_columns())).encode())
    for block in as_csv(screened.columns()):
        sys.stdout.buffer.write(block.encode())  # UTF-8, whatever the locale
    sys.stdout.buffer.flush()

    report, holds = [], screened.holds
    for model, screening in screened.screenings.items():
        title, runs = f"Model {model}, version {live.artifacts[model].version}", screening.runs
        report += sentences.of_decisions(title, runs.model, runs.chips, screening.decisions)
        report += sentences.of_wafer_step(screening)
    report += (each.message for each in screened.passed_over)
    if holds:
        report.append(counted(len(holds), "hold") + (", released by --force:" if force else ":"))
        report += (f"  {hold.message}" for hold in holds)
    if maps:
        report.append(f"Wrote {counted(len(written), 'map')} to {maps}.")
        if holds and not force:
            report.append("A held wafer has no map until --force releases it.")
    print(*map(printable, report), sep="\n", file=sys.stderr)
    if unclaimed := [each.file for each in screened.passed_over if each.is_unclaimed]:
        raise InputError(f"no model took {listed(unclaimed, 5)}")
    if holds and not force:
        raise Exit(1)
