"""A backup's checksum: SQLite has none, and its own check does not see damage within a value.

It is kept in the two fields that SQLite's header leaves to applications. One holds the CRC-32 of
all after the header. The other holds that of the fields which SQLite changes when it writes, so
the first no longer applies to a backup that has since been used as a log.
"""

from pathlib import Path
from typing import BinaryIO
from zlib import crc32

from chipqa.log.errors import LogDamagedError

# sqlite.org/fileformat.html#the_database_header
_HEADER_BYTES = 100
_MODE_AND_CHANGE_COUNTER = slice(16, 28)
_USER_VERSION, _APPLICATION_ID = slice(60, 64), slice(68, 72)
_READ_BYTES = 2**20


def write(path: Path) -> None:
    with path.open("r+b") as file:
        header = bytearray(file.read(_HEADER_BYTES))
        header[_APPLICATION_ID], header[_USER_VERSION] = _of_state(header), _of_the_rest(file)
        file.seek(0)
        file.write(header)


def check(path: Path) -> None:
    """A file that has no checksum passes."""
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
        applies = header[_APPLICATION_ID] == _of_state(header)
        if applies and header[_USER_VERSION] != _of_the_rest(file):
            raise LogDamagedError("the file does not match its checksum")


def _of_state(header: bytes | bytearray) -> bytes:
    return crc32(header[_MODE_AND_CHANGE_COUNTER]).to_bytes(4)


def _of_the_rest(file: BinaryIO) -> bytes:
    checksum = 0
    while part := file.read(_READ_BYTES):
        checksum = crc32(part, checksum)
    return checksum.to_bytes(4)
