"""`chipqa dispose` and `chipqa history`: what people decide, and the record of it."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic_core import to_json
from typer import Argument, Option

from chipqa.core.errors import InputError
from chipqa.core.text import printable
from chipqa.log.results import Action
from service.cli.options import MAPS_FOLLOW, MODELS_DIR, By, Json, ModelsDir, UnusedModels, open_log

_Lot = Annotated[str | None, Option(help="The lot. With no wafer, all of it.")]
_Wafer = Annotated[str | None, Option(help="One wafer of the lot.")]
_Name = Annotated[str | None, Option(help="A model of the product, if several have such a lot.")]
_DETAILS = "path", "folder", "sha256", "account"


def dispose(
    action: Annotated[Action, Argument(metavar="hold|scrap|ink|withdraw|undo")],
    reason: Annotated[str, Option(metavar="TEXT", help="Why. It is recorded.")],
    lot: _Lot = None,
    wafer: _Wafer = None,
    dies: Annotated[
        list[str] | None, Option("--die", metavar="X,Y", help="For ink: a die; repeatable.")
    ] = None,
    listed: Annotated[
        Path | None,
        Option(
            "--list", metavar="FILE", help="For ink: dies of any wafers, as `trace` writes them."
        ),
    ] = None,
    file: Annotated[
        str | None,
        Option(
            help="The path, name or checksum of the file to withdraw, or of an unnamed wafer's."
        ),
    ] = None,
    number: Annotated[
        int | None,
        Option("--id", metavar="N", help="For undo: the disposition, as in its history."),
    ] = None,
    by: By = None,
    name: _Name = None,
    models: ModelsDir = MODELS_DIR,
) -> None:
    """Hold or scrap a wafer or lot, ink dies, withdraw a file, or undo any such or a release."""
    named = {"lot": lot, "wafer": wafer, "file": file, "id": number}
    wanted: list[Any] = [named | {"dies": list(map(_place, dies or ()))}]
    if listed:
        from chipqa.files.reading import read_dies

        if action != "ink" or dies or any(name is not None for name in named.values()):
            raise InputError("--list is only for ink, and names the lots, wafers and dies itself")
        wanted = [
            {"lot": own_lot, "wafer": own_wafer, "file": own_file, "dies": places}
            for (own_lot, own_wafer, own_file), places in read_dies(listed).items()
        ]
    with open_log(models) as log:
        for each in wanted:
            done = log.dispose(action, reason, by=by, model=name, **each)
            # At once, as closing the log waits for the webhook.
            lines = f"Disposition {done['id']}. {done['message']}", *done["warnings"]
            print(*map(printable, lines), sep="\n", flush=True)
    if action not in ("hold", "scrap"):
        print(MAPS_FOLLOW)


def _place(text: str) -> tuple[int, int]:
    if not (place := re.fullmatch(r"\s*([+-]?[0-9]{1,10})\s*,\s*([+-]?[0-9]{1,10})\s*", text)):
        raise InputError(f"--die takes a die's x and y, as in --die=-3,12, and not {text!r}")
    return int(place[1]), int(place[2])


def history(
    lot: _Lot = None,
    wafer: _Wafer = None,
    file: Annotated[str | None, Option(help="Only the wafers in this file.")] = None,
    as_json: Json = False,
    name: Annotated[str | None, Option(help="Only this model's product; all by default.")] = None,
    _models: UnusedModels = None,
) -> None:
    """Show a lot's or a wafer's files, screenings, holds, dispositions and maps, oldest first."""
    from chipqa.monitoring.history import timeline

    with open_log() as log:
        found: Any = log.history(
            lot, wafer, file=file, model=name, limits=as_json or wafer is not None
        )
    if as_json:
        print(to_json(found, inf_nan_mode="null").decode())
        return
    for time, message, event in timeline(found):
        details = [f"{key}: {event[key]}" for key in ("reason", "by", *_DETAILS) if event.get(key)]
        details += map(_limit, event.get("limits") or ())
        print(f"{time:%Y-%m-%dT%H:%M:%SZ}  {printable(message)}")
        print(*(f"{'':24}{printable(line)}\n" for line in details), sep="", end="")


def _limit(limit: dict[str, Any]) -> str:
    of = ", ".join(f"{key} {limit[key]}" for key in ("step", "site", "test") if limit[key])
    low, high = (
        "none" if limit[side] is None else f"{limit[side]:.6g}" for side in ("low", "high")
    )
    return f"{of}: {low} to {high} ({limit['source']})"
