"""`chipqa ingest`: decide testers' files, into the log that CHIPQA_DECISION_LOG names."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from chipqa.core.errors import InputError
from chipqa.core.text import counted, printable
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
    open_log,
)

if TYPE_CHECKING:
    from chipqa.log.ingest import Event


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
        Path | None, Option(metavar="DIR", help="Keep the maps of the wafers that may ship here.")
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

    from chipqa.log.ingest import Ingested, Trouble

    live, failures = LiveModels.load(models, name, version), list["Event"]()
    options: Any = {"label": label, "accept": accept, "encoding": encoding, "layout": layout}
    options |= {"maps": maps, "map_format": map_format}

    def tell(event: "Event") -> None:
        if fault := _fault(event):
            failures.append(event)
        for note in [*(event.notes if isinstance(event, Ingested) else ()), *filter(None, [fault])]:
            print(printable(note), file=sys.stderr, flush=True)
        for line in () if fault else _lines(event, names_models=len(live.wanted) > 1):
            print(printable(line), flush=True)

    if absent := [path for path in paths if not path.exists()]:
        raise InputError(
            f"cannot read {printable(str(absent[0]))}: there is no such file or folder"
        )
    # On matrices this small, further threads only spin, and take a core from any server.
    with threadpool_limits(1), open_log(live, create=True) as log:
        if watching:
            for event in log.watch(paths, settle=settle, **options):
                tell(event)
                failures.clear()
        found = {e.path for e in log.ingest(paths, tell=tell, **options) if isinstance(e, Ingested)}
    if unread := {event.path for event in failures if isinstance(event, Ingested)}:
        raise InputError(f"{len(unread):,} of {counted(len(found), 'file')} could not be read")
    if folders := [event for event in failures if isinstance(event, Trouble)]:
        raise InputError(f"{counted(len(folders), 'folder')} could not be read")
    if not found:
        raise InputError("there is no file to take in")
    if failures:
        raise InputError(f"{counted(len(failures), 'wafer')} could not be screened or mapped")


def _fault(event: "Event") -> str | None:
    """A hold is a result, and no fault."""
    from chipqa.log.ingest import Ingested, MapChange, NotScreened, Trouble

    match event:
        case Ingested(cause=str(cause)):
            return f"{event.path}: not logged: {cause}"
        case NotScreened(error=error):
            return f"Not screened, as {error if isinstance(error, InputError) else repr(error)}."
        case MapChange(fault=str(fault)):
            return f"{event.path}: not {'written' if event.written else 'withdrawn'}: {fault}"
        case Trouble(error, is_waiting):
            return f"Waiting, as {error}" if is_waiting else f"Passed over a folder: {error}."
    return None


def _lines(event: "Event", *, names_models: bool) -> list[str]:
    from chipqa.log.ingest import Held, Ingested, MapChange, Screened

    match event:
        case Ingested(is_withdrawn=True):
            return [f"{event.path}: not taken in, as a person withdrew it."]
        case Ingested(model=str(model)):
            accepted = f"accepted {event.accepted:,} of {counted(event.chips, 'chip')}"
            accepted += f" by model {model}" if names_models else ""
            return [f"{event.path}: {'in the log already' if event.is_copy else accepted}."]
        case Screened(name, chips, rejected, unscreened):
            line = f"Screened {name}: rejected {rejected:,} more of {counted(chips, 'chip')}"
            return [f"{line}, and could not screen {unscreened:,}." if unscreened else f"{line}."]
        case Held(holds):
            return [f"Hold {hold['id']}. {hold['message']}" for hold in holds]
        case MapChange(path, written):
            return [f"{path}: {'written' if written else 'withdrawn'}."]
    return []
