"""Files that readers, and a crash at any moment, find either as they were or whole."""

import errno
import glob
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

_PARTIAL_FILES = f".*.{'[0-9a-f]' * 8}.partial"


@contextmanager
def partial_file(path: Path) -> Iterator[Path]:
    """An empty file to fill, which takes the place of `path` unless an exception is raised."""
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    path.parent.stat()  # names a missing folder, which the lock would make
    for stale in path.parent.glob(_PARTIAL_FILES):
        # Its lock is free only if its writer was killed.
        with suppress(OSError), _owning(stale):
            pass
    partial = path.with_name(f".{path.name[:48]}.{secrets.token_hex(4)}.partial")
    with _owning(partial):
        partial.touch(exist_ok=False)
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    _sync_folder(path.parent)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    with partial_file(path) as partial, partial.open("wb") as file:
        yield file


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


@contextmanager
def _owning(partial: Path) -> Iterator[None]:
    """Holds a partial file's lock, and then removes it with its lock and any journal."""
    lock = FileLock(f"{partial}.lock", timeout=0)
    lock.acquire()
    try:
        yield
    finally:
        lock.release()
        for leftover in partial.parent.glob(f"{glob.escape(partial.name)}*"):
            leftover.unlink(missing_ok=True)


def _sync_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows and some shares cannot, and the file is in place by now
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
