"""The files that a folder stands for."""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from chipqa.core.errors import InputError
from chipqa.core.text import printable

# What copying tools call a file until it is whole, and what file managers leave about.
_HIDDEN_STARTS = ".", "~"
_HIDDEN_ENDS = ".tmp", ".part", ".partial", ".filepart", ".crdownload", "thumbs.db", "desktop.ini"


def files_in(path: Path, outputs: Collection[Path] = ()) -> list[Path]:
    """The file itself, or all under a folder but for our own `outputs`, in order of their paths."""
    if not path.is_dir():
        return [path]
    found: list[Path] = []
    folders, seen = [path], {each.resolve() for each in outputs} - {path.resolve()}
    while folders:
        if (real := (folder := folders.pop()).resolve()) in seen:  # a link may lead back
            continue
        seen.add(real)
        try:
            with suppress(FileNotFoundError), os.scandir(folder) as entries:  # just renamed
                shown = [entry for entry in entries if not _is_hidden(entry.name.lower())]
                found += (Path(entry) for entry in shown if entry.is_file())
                folders += sorted(Path(entry) for entry in shown if entry.is_dir())
        except OSError as error:
            raise InputError(f"cannot read {printable(str(folder))}: {error.strerror}") from error
    return sorted(found)


def _is_hidden(name: str) -> bool:
    return name.startswith(_HIDDEN_STARTS) or name.endswith(_HIDDEN_ENDS)
