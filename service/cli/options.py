"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

from service.api.settings import Settings

MODELS_DIR = Settings.models_dir
NAME = Settings.model

ModelsDir = Annotated[
    Path, Option("--models", envvar="CHIPQA_MODELS_DIR", metavar="DIR", help="Folder of models.")
]
Name = Annotated[
    str, Option("--name", envvar="CHIPQA_MODEL", metavar="NAME", help="The model: one a product.")
]
Label = Annotated[
    str | None, Option(metavar="COLUMN", help="The column that says which chips were good.")
]
Accept = Annotated[str | None, Option(metavar="VALUE", help="The label's value that means good.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
