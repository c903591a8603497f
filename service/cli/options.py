"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from service.api.settings import Settings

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


def as_flag(name: str, value: str | None) -> str:
    """How the command line words a parameter that the library names."""
    others = {"regularization": "lambda", "dies": "die", "model": "name"}
    flag = f"--{others.get(name, name).replace('_', '-')}"
    return flag if value is None else f"{flag}{'=' if value.startswith('-') else ' '}{value}"
