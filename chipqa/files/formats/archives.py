"""Compressed files and zip archives, within the limit on unpacked size."""

import bz2
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterator

from chipqa.core.errors import InputError
from chipqa.core.text import printable
from chipqa.files import size_limits

_BZIP2 = re.compile(rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)")  # then a block, or the stream's end
_WORKBOOK_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "mimetype"}
_DESKTOP_FILES = re.compile(r"(?:^|/)(?:__MACOSX/|\.[^./]|Thumbs\.db$|desktop\.ini$)")
_READ_UNMEASURED = 2**27  # more is measured first, so that a refusal does not fill the memory


def is_zip(content: bytes) -> bool:
    return content.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def unpacked(origin: str, content: bytes) -> Iterator[tuple[str, bytes]]:
    """The files inside this one, as messages name them. A workbook is one file."""
    content = _decompressed(origin, content)
    if not is_zip(content):
        yield origin, content
        return
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if _WORKBOOK_PARTS.intersection(archive.namelist()):
                yield origin, content
            else:
                yield from _members(origin, archive)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError) as error:
        raise InputError(
            f"{origin} is not a whole xlsx workbook or zip archive ({printable(str(error))}); "
            "copy it again"
        ) from error


def _members(origin: str, archive: zipfile.ZipFile) -> Iterator[tuple[str, bytes]]:
    members = [
        member
        for member in archive.infolist()
        if not (member.is_dir() or _DESKTOP_FILES.search(member.filename))
    ]
    if not 0 < len(members) <= size_limits.MAX_ARCHIVED_FILES:
        raise InputError(
            f"{origin} holds {len(members):,} files; a zip archive should hold from 1 to the "
            f"limit of {size_limits.MAX_ARCHIVED_FILES:,}"
        )
    size = sum(member.file_size for member in members)
    for member in members:
        size_limits.check_bytes(origin, size, size_limits.MAX_BYTES)
        name = f"{origin}/{printable(member.filename)}"
        encrypted = member.flag_bits & 1
        # zipfile bounds what it unpacks at a time only for these two methods.
        if encrypted or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError(f"{name} is encrypted, or not packed by deflate; unpack it first")
        with archive.open(member) as file:
            content = _decompressed(name, file.read(member.file_size + 1))
        size += len(content) - member.file_size
        size_limits.check_bytes(origin, size, size_limits.MAX_BYTES)
        yield name, content


def _decompressed(origin: str, content: bytes) -> bytes:
    stream: io.BufferedIOBase
    if content.startswith(b"\x1f\x8b"):
        kind, stream = "gzip", gzip.GzipFile(fileobj=io.BytesIO(content))
    elif _BZIP2.match(content):
        kind, stream = "bzip2", bz2.BZ2File(io.BytesIO(content))
    else:
        return content
    try:
        with stream:
            content = stream.read(_READ_UNMEASURED)
            size = stream.seek(size_limits.MAX_BYTES + 1)
            size_limits.check_bytes(origin, size, size_limits.MAX_BYTES)
            if size > len(content):
                stream.seek(0)
                content = stream.read(size)
            return content
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{origin} is a damaged {kind} file ({error}); copy it again") from error
