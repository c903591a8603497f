"""`chipqa ingest`: decide testers' files, into the log that CHIPQA_DECISION_LOG names."""

import sys
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from chipqa.core.errors import InputError
from chipqa.core.text import counted, printable
from chipqa.files.options import ReadOptions, between_commas
from chipqa.store.products import LiveModels
from service.cli.decisions import open_log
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

if TYPE_CHECKING:
    from chipqa.log.ingest import Ingested, WaferEvent
    from chipqa.wafer.groups import Group
    from chipqa.wafer.screening import Screening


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
    maps: Annotated[
        Path | None, Option(metavar="DIR", help="Keep the maps of released wafers here.")
    ] = None,
    map_format: MapFormat = "sinf",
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
    """Decide and log every chip in the files, and screen their wafers.

    A file that is sent again changes nothing.
    """
    from threadpoolctl import threadpool_limits

    from chipqa.log.ingest import Intake, files_under, ingest_all, watch

    options = ReadOptions(label, between_commas(accept), encoding=encoding, layout=layout)
    live = LiveModels.load(models, name, version)
    try:
        found = files_under(paths)
    except OSError as error:
        raise InputError(f"cannot read {printable(error.filename)}: {error.strerror}") from error
    if maps and any(maps.resolve().is_relative_to(path.resolve()) for path in paths):
        raise InputError("the maps would be taken for datalogs; put --maps outside their folder")
    # On matrices this small, further threads only spin, and take a core from any server.
    with threadpool_limits(1), open_log(create=True) as database:
        intake = Intake(database, live, options, maps, map_format)
        tell = partial(_tell, names_models=len(live.wanted) > 1)
        if watching:
            for event in watch(intake, paths, settle):
                tell(event)
        unread = sum(
            not tell(intake.note(each)) for each in ingest_all(database, intake.router, found)
        )
        checks = (folder.check() for folder in intake.map_folders().values())
        unfinished = sum(not tell(event) for event in chain(intake.screen(), *checks))
    if not found:
        raise InputError("there is no file to take in")
    if unread:
        raise InputError(f"{unread:,} of {counted(len(found), 'file')} could not be read")
    if unfinished:
        raise InputError(f"{counted(unfinished, 'wafer')} could not be screened or mapped")


def _tell(event: "Ingested | WaferEvent | Exception", *, names_models: bool) -> bool:
    """Returns whether it went well. A hold is a result, and no failure."""
    from chipqa.log.ingest import Held, Ingested, NotScreened
    from chipqa.log.wafers.shipping import MapChange
    from chipqa.wafer.screening import Screening

    lines, fault = list[str](), None
    match event:
        case Ingested():
            for note in event.notes:
                print(note, file=sys.stderr)
            accepted = f"accepted {event.accepted:,} of {counted(event.chips, 'chip')}"
            accepted += f" by model {event.model}" if names_models else ""
            if event.model:
                lines = [f"{event.path}: {'in the log already' if event.is_copy else accepted}."]
            fault = event.cause and f"{event.path}: not logged: {event.cause}"
        case Screening() if event.runs.wafer_step.reads_scores:
            lines = [_screened(event, group) for group in event.runs.groups]
        case Held():
            lines = [f"Hold {hold['id']}. {hold['message']}" for hold in event.holds]
        case NotScreened():
            fault = f"Not screened, as {event.cause}."
        case MapChange():
            lines = [f"{event.path}: {'written' if event.written else 'withdrawn'}."]
            fault = event.fault and f"{event.path}: not written: {event.fault}"
        case Exception():
            fault = f"Waiting, as {event}"
    for line in [fault] if fault else lines:
        print(printable(line), file=sys.stderr if fault else sys.stdout, flush=True)
    return not fault


def _screened(screening: "Screening", group: "Group") -> str:
    rejected = int(screening.rules.given[group.rows].sum())
    line = f"Screened {group}: rejected {rejected:,} more of {counted(len(group), 'chip')}"
    left = int(screening.unscreened[group.rows].sum())
    return f"{line}, and could not screen {left:,}." if left else f"{line}."
