"""What several commands share: options, and the way to the log."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

import chipqa
from chipqa.store.products import LiveModels
from service.api.settings import Settings

if TYPE_CHECKING:
    from chipqa.decision_log import DecisionLog

MODELS_DIR = Settings.models_dir
NAME = Settings.model
MAPS_FOLLOW = (
    "Unless `chipqa ingest --watch --maps` is running, ingest the files again for the maps."
)

ModelsDir = Annotated[
    Path, Option("--models", envvar="CHIPQA_MODELS_DIR", metavar="DIR", help="Folder of models.")
]
Name = Annotated[
    str, Option("--name", envvar="CHIPQA_MODEL", metavar="NAME", help="The model's name.")
]
AnyName = Annotated[
    str | None,
    Option(
        "--name",
        envvar="CHIPQA_MODEL",
        metavar="NAME",
        help="Only this model's product. By default, each file goes to the live model that fits.",
    ),
]
OnlyName = Annotated[str | None, Option(help="Only this model's; all by default.")]
Label = Annotated[
    str | None, Option(metavar="COLUMN", help="The column that says which chips were good.")
]
Accept = Annotated[
    list[str] | None, Option(metavar="VALUE,...", help="The label's values that mean good.")
]
By = Annotated[
    str | None, Option(metavar="NAME", help="Who decided. Your account is recorded in any case.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="Of text files, such as big5. By default, detected.")
]
MapFormat = Annotated[Literal["sinf", "g85"], Option(help="Of the maps.")]
LayoutFile = Annotated[
    Path | None,
    Option("--layout", metavar="FILE", help="The files' layout, as `chipqa inspect` prints it."),
]
LabelsFile = Annotated[
    list[Path] | None,
    Option("--labels", metavar="FILE", help="Later verdicts, as from burn-in, to join to chips."),
]
OutcomeLabel = Annotated[
    str | None, Option(metavar="COLUMN", help="The column that holds the later verdict.")
]
OutcomeAccept = Annotated[
    list[str] | None,
    Option(metavar="VALUE,...", help="The later verdict's values that mean good."),
]
Unlisted = Annotated[
    Literal["good"] | None,
    Option(help="Chips with no later verdict are good, as beside a list of returns."),
]


_PROGRESS_SECONDS = 2

Lot = Annotated[str | None, Option(help="Only this lot.")]
Since = Annotated[str | None, Option(metavar="DATE", help="From this ISO date or time (UTC).")]
Until = Annotated[str | None, Option(metavar="DATE", help="Before this ISO date or time (UTC).")]
# Taken as by every command, though the log is not kept there.
UnusedModels = Annotated[Path | None, Option("--models", hidden=True)]


def as_flag(name: str, value: str | None) -> str:
    """How the command line words a parameter that the library names."""
    others = {"regularization": "lambda", "dies": "die", "model": "name"}
    flag = f"--{others.get(name, name).replace('_', '-')}"
    return flag if value is None else f"{flag}{'=' if value.startswith('-') else ' '}{value}"


def open_log(models: LiveModels | Path = MODELS_DIR, *, create: bool = False) -> "DecisionLog":
    return chipqa.open_log(models=models, create=create, progress=_Progress())


class _Progress:
    """A line on standard error, once in a while, until a migration is done."""

    def __init__(self) -> None:
        self._told: float | None = None

    def __call__(self, done: float) -> None:
        is_due = self._told is None or time.monotonic() > self._told + _PROGRESS_SECONDS
        if is_due if done < 1 else self._told is not None:
            print(f"The decision log is being migrated: {int(100 * done)}% done.", file=sys.stderr)
            self._told = time.monotonic()
