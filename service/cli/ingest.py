"""`chipqa ingest`: decide testers' files, into the log that CHIPQA_DECISION_LOG names."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from chipqa.core.errors import InputError
from chipqa.core.text import counted, printable
from chipqa.files.options import ReadOptions
from chipqa.store.repository import Repository
from service.cli.decisions import open_log
from service.cli.options import (
    MODELS_DIR,
    NAME,
    Accept,
    Encoding,
    Label,
    LayoutFile,
    ModelsDir,
    Name,
)

if TYPE_CHECKING:
    from chipqa.log.ingest import Ingested


def ingest(
    paths: Annotated[
        list[Path], Argument(metavar="FILE_OR_FOLDER...", help="Datalogs, as `score` takes them.")
    ],
    watching: Annotated[
        bool, Option("--watch", help="Go on, and take in each file that turns up.")
    ] = False,
    settle: Annotated[
        float,
        Option(min=0, metavar="SECONDS", help="With --watch: how long a file must stay unchanged."),
    ] = 5,
    version: Annotated[
        str | None, Option(metavar="VERSION", help="A version other than the live one.")
    ] = None,
    label: Label = None,
    accept: Accept = None,
    encoding: Encoding = None,
    layout: LayoutFile = None,
    models: ModelsDir = MODELS_DIR,
    name: Name = NAME,
) -> None:
    """Decide every chip in the files, and log it. A file that is sent again changes nothing."""
    from chipqa.log.ingest import files_under, ingest, watch

    repository = Repository(models, name)
    options = ReadOptions(label, accept, encoding=encoding, layout=layout)
    artifact = repository.load(version)
    try:
        found = files_under(paths)
    except OSError as error:
        raise InputError(f"cannot read {printable(error.filename)}: {error.strerror}") from error
    failures = 0
    with open_log(create=True) as database:
        if watching:
            for event in watch(database, repository, version, paths, options, settle):
                _tell(event)
        for path in found:
            _tell(result := ingest(database, name, artifact, path, options))
            failures += result.cause is not None
    if failures or not found:
        raise InputError(
            f"{failures:,} of {counted(len(found), 'file')} could not be read"
            if found
            else "there is no file to take in"
        )


def _tell(event: "Ingested | Exception") -> None:
    if isinstance(event, Exception):
        print(printable(f"Waiting, as {event}"), file=sys.stderr)
        return
    path = printable(str(event.path))
    for note in event.notes:
        print(note, file=sys.stderr)
    if event.cause:
        print(f"{path}: not logged: {event.cause}", file=sys.stderr)
    elif event.is_copy:
        print(f"{path}: in the log already.", flush=True)
    else:
        print(f"{path}: accepted {event.accepted:,} of {counted(event.chips, 'chip')}.", flush=True)
