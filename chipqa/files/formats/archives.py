"""Compressed files and zip archives, unpacked into the temporary folder within the limits."""

import bz2
import gzip
import io
import re
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from chipqa.core.errors import InputError
from chipqa.core.text import printable
from chipqa.files import size_limits
from chipqa.files.formats.stdf import is_stdf

_BZIP2 = re.compile(rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)")  # then a block, or the stream's end
_WORKBOOK_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "mimetype"}
_DESKTOP_FILES = re.compile(r"(?:^|/)(?:__MACOSX/|\.[^./]|Thumbs\.db$|desktop\.ini$)")
_OPENERS: dict[str, Callable[[Any], Any]] = {"gzip": gzip.open, "bzip2": bz2.open}
_BLOCK_BYTES = 2**20
_MOST_DAMAGED_BYTES, _DAMAGED_BLOCK_BYTES = 2**28, 2**10
_ZIP_MEMBER = struct.Struct("<4xH16xHH")  # after its signature: its method, and two fields' lengths
_GZIP_HEADER = b"\x1f\x8b\x08" + bytes(7)

# What zipfile raises for a damaged archive, besides its own error.
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OSError)


def is_zip(start: bytes) -> bool:
    return start.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def _compression(start: bytes) -> str | None:
    return "gzip" if start.startswith(b"\x1f\x8b") else "bzip2" if _BZIP2.match(start) else None


def first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(16)


def most_bytes(start: bytes) -> int:
    """This format's size limit. Only STDF is read without holding the whole file in memory."""
    may_be_stdf = is_stdf(start) or is_zip(start) or _compression(start)
    return size_limits.MAX_STDF_BYTES if may_be_stdf else size_limits.MAX_BYTES


def unpacked(origin: str, path: Path) -> Generator[tuple[str, Path], None, None]:
    """The files inside this one, as messages name them. Each lasts until the next is taken."""
    with _decompressed(origin, path) as plain:
        if not is_zip(first_bytes(plain)):
            yield origin, plain
            return
        try:
            with zipfile.ZipFile(plain) as archive:
                if _WORKBOOK_PARTS.intersection(archive.namelist()):
                    yield origin, plain
                else:
                    yield from _members(origin, archive)
        except ZIP_ERRORS as error:
            raise InputError(
                f"{origin} is not a whole xlsx workbook or zip archive ({printable(str(error))}); "
                "copy it again"
            ) from error


def members_before_damage(path: Path) -> Generator[Path, None, None]:
    """Yields an archive's files; of a damaged one, what its first 256 MiB hold."""
    with suppress(InputError):
        yield from (member for _, member in unpacked(path.name, path))
        return
    with path.open("rb") as file:
        content, room = _before_damage(file.read(_MOST_DAMAGED_BYTES)), _MOST_DAMAGED_BYTES
    for member in _zipped(content) if is_zip(content) else [content]:
        plain = _before_damage(packed := _before_damage(member))
        with copied(path.name, io.BytesIO(plain)) as left:
            yield left
        if (room := room - max(len(packed), len(plain))) <= 0:
            return


def _zipped(content: bytes) -> Iterator[bytes]:
    """Yields a zip's members by their own headers, as its directory may be lost."""
    for member in content.split(b"PK\x03\x04", size_limits.MAX_ARCHIVED_FILES)[1:]:
        with suppress(struct.error):
            method, *lengths = _ZIP_MEMBER.unpack_from(member)
            packed = member[_ZIP_MEMBER.size + sum(lengths) :]
            yield _GZIP_HEADER + packed if method == zipfile.ZIP_DEFLATED else packed


def _before_damage(content: bytes) -> bytes:
    if not (kind := _compression(content)):
        return content
    plain = io.BytesIO()
    with suppress(OSError, EOFError, zlib.error), _OPENERS[kind](io.BytesIO(content)) as stream:
        while plain.tell() < _MOST_DAMAGED_BYTES and (block := stream.read1(_DAMAGED_BLOCK_BYTES)):
            plain.write(block)
    return plain.getvalue()


@contextmanager
def copied(origin: str, stream: IO[bytes], used: int = 0) -> Iterator[Path]:
    """A temporary file of the stream's bytes. `used` of the limit on size are gone already."""
    block = stream.read(_BLOCK_BYTES)
    limit = most_bytes(block)
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "file").open("wb") as file:
            while block:
                size_limits.check_bytes(origin, used := used + len(block), limit)
                try:
                    file.write(block)
                except OSError as error:
                    raise InputError(
                        f"cannot unpack {origin} into the temporary folder: {error.strerror}; "
                        "set TMPDIR to one with room"
                    ) from error
                block = stream.read(_BLOCK_BYTES)
        yield Path(folder, "file")


def _members(origin: str, archive: zipfile.ZipFile) -> Iterator[tuple[str, Path]]:
    members = [
        member
        for member in archive.infolist()
        if not (member.filename.endswith("/") or _DESKTOP_FILES.search(member.filename))
    ]
    if not 0 < len(members) <= size_limits.MAX_ARCHIVED_FILES:
        raise InputError(
            f"{origin} holds {len(members):,} files; a zip archive should hold from 1 to the "
            f"limit of {size_limits.MAX_ARCHIVED_FILES:,}"
        )
    size_limits.check_bytes(origin, sum(m.file_size for m in members), size_limits.MAX_STDF_BYTES)
    used = 0
    for member in members:
        name = f"{origin}/{printable(member.filename)}"
        encrypted = member.flag_bits & 1
        # zipfile bounds what it unpacks at a time only for these two methods.
        if encrypted or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError(f"{name} is encrypted, or not packed by deflate; unpack it first")
        with (
            archive.open(member) as stream,
            copied(origin, stream, used) as packed,
            _decompressed(name, packed, used) as plain,
        ):
            used += plain.stat().st_size
            yield name, plain


@contextmanager
def _decompressed(origin: str, path: Path, used: int = 0) -> Iterator[Path]:
    kind = _compression(first_bytes(path))
    with ExitStack() as stack:
        if kind:
            try:
                with _OPENERS[kind](path) as stream:
                    path = stack.enter_context(copied(origin, stream, used))
            except (OSError, EOFError, zlib.error) as error:
                raise InputError(
                    f"{origin} is a damaged {kind} file ({error}); copy it again"
                ) from error
        yield path
