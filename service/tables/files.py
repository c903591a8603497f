"""Opening files. Their first bytes tell their format; their names do not matter."""

import gzip
import hashlib
import io
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from service.errors import InputError
from service.store.artifact import Source
from service.tables import size_limits
from service.tables.formats.delimited import delimited_rows, read_delimited
from service.tables.formats.parquet import read_parquet
from service.tables.formats.stdf import Datalog, is_stdf, read_stdf, without_retests
from service.tables.formats.workbook import read_workbook
from service.tables.table import Table
from service.text import printable

_BLOCK_BYTES = 2**24


def read_tables(
    paths: Sequence[Path], encoding: str | None = None
) -> tuple[list[Table], list[Source]]:
    if not paths:
        raise InputError("no file was given; name at least one")
    found: list[Table | Datalog] = []
    sources = []
    names = [path.name for path in paths]
    with ThreadPoolExecutor(1) as background:
        for path in paths:
            origin = printable(path.name if names.count(path.name) == 1 else str(path))
            content = _content(path, origin)
            digest = background.submit(hashlib.sha256, content)
            found += _read(origin, content, encoding)
            sources.append(Source(name=printable(path.name), sha256=digest.result().hexdigest()))
    merged = iter(without_retests([item for item in found if isinstance(item, Datalog)]))
    tables = [next(merged) if isinstance(item, Datalog) else item for item in found]
    if not any(tables):
        raise InputError(f"{tables[0].origin} has no chips; it should have a row for each")
    return tables, sources


def read_rows(path: Path, encoding: str | None = None) -> tuple[str, list[tuple[int, list[str]]]]:
    """A small file, as messages name it, and its rows that are not blank, with their lines."""
    origin = printable(path.name)
    return origin, list(delimited_rows(origin, _content(path, origin), encoding))


def _content(path: Path, origin: str) -> bytes:
    try:
        size = path.stat().st_size
        size_limits.check_bytes(origin, size, size_limits.MAX_BYTES)
        with path.open("rb") as file:
            content = file.read() if size else _bounded(origin, file)  # a pipe has no size
    except OSError as error:
        raise InputError(f"cannot read {printable(str(path))}: {error.strerror}") from error
    if not content:
        raise InputError(f"{origin} is empty; export it again")
    return content


def _bounded(origin: str, stream: io.BufferedIOBase) -> bytes:
    content = io.BytesIO()
    while block := stream.read(_BLOCK_BYTES):
        content.write(block)
        size_limits.check_bytes(origin, content.tell(), size_limits.MAX_BYTES)
    return content.getvalue()


def _gunzipped(origin: str, content: bytes) -> bytes:
    try:
        # Measured first, so that too large a file is refused without filling the memory.
        with gzip.GzipFile(fileobj=io.BytesIO(content)) as stream:
            size_limits.check_bytes(
                origin, stream.seek(size_limits.MAX_BYTES + 1), size_limits.MAX_BYTES
            )
            stream.seek(0)
            return _bounded(origin, stream)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{origin} is a damaged gzip file ({error}); copy it again") from error


def _read(origin: str, content: bytes, encoding: str | None) -> Sequence[Table | Datalog]:
    if content.startswith(b"\x1f\x8b"):
        content = _gunzipped(origin, content)
    if is_stdf(content):
        return [read_stdf(origin, content)]
    if content.startswith(b"PAR1\x15"):
        return [read_parquet(origin, content)]
    if content.startswith(b"PK\x03\x04"):
        return read_workbook(origin, content)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{origin} is an old or password-protected workbook; save it as xlsx")
    return [read_delimited(origin, content, encoding)]
