"""The files that a folder stands for."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path

from chipqa.core.errors import InputError
from chipqa.core.text import printable

# What copying tools call a file until it is whole, and what file managers and systems leave.
_HIDDEN_STARTS = ".", "~", "lost+found"
_HIDDEN_ENDS = ".tmp", ".part", ".partial", ".filepart", ".crdownload", "thumbs.db", "desktop.ini"


def files_in(path: Path, outputs: Collection[Path] = ()) -> list[Path]:
    """The file itself, or all under a folder but for our own `outputs`, in order of their paths."""
    if not path.is_dir():
        return [path]
    return sorted(map(Path, entries_under(path, _refuse, outputs)))


def entries_under(
    path: Path, on_error: Callable[[InputError], None], outputs: Collection[Path] = ()
) -> Iterator[os.DirEntry[str]]:
    """The files under a folder. `on_error` is told of each folder that cannot be read."""
    folders, seen = [path], {each.resolve() for each in outputs} - {path.resolve()}
    while folders:
        if (real := (folder := folders.pop()).resolve()) in seen:  # a link may lead back
            continue
        seen.add(real)
        try:
            with suppress(FileNotFoundError), os.scandir(folder) as entries:  # just renamed
                shown = [entry for entry in entries if not _is_hidden(entry.name.lower())]
                yield from (entry for entry in shown if entry.is_file())
                folders += sorted(Path(entry) for entry in shown if entry.is_dir())
        except OSError as error:
            on_error(InputError(f"cannot read {printable(str(folder))}: {error.strerror}"))


def _refuse(error: InputError) -> None:
    raise error


def _is_hidden(name: str) -> bool:
    return name.startswith(_HIDDEN_STARTS) or name.endswith(_HIDDEN_ENDS)
