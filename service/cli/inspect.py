"""`chipqa inspect`: show how a file is read, as a layout to correct and pass back."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from chipqa.files.options import ReadOptions, between_commas
from service.cli.options import Accept, Encoding, Label, LayoutFile


def inspect(
    file: Annotated[Path, Argument(metavar="FILE", help="Delimited text, xlsx, Parquet or STDF.")],
    label: Label = None,
    accept: Accept = None,
    encoding: Encoding = None,
    layout: LayoutFile = None,
) -> None:
    """Show how a file is read, as TOML that --layout takes back."""
    from chipqa.files.inspection import inspection

    options = ReadOptions(label, between_commas(accept), encoding=encoding, layout=layout)
    print(inspection(file, options), end="")
