"""A log in a SQLite file.

Deleting is itself a write, which a full disk refuses. So a reserve file beside the log holds
enough space to fold the journal into the log and then begin deleting.
"""

import os
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from sqlalchemy.exc import SQLAlchemyError

from chipqa.log.errors import LogUnavailableError

_LOCK_SECONDS = 10
_EMPTYING_MILLISECONDS = 500
_JOURNAL_BYTES = 64 * 2**20  # SQLite cuts a longer journal back to this
_RESERVE_STEP = 2**19  # also the space for a small delete
_OPENING_BYTES = 2**16  # twice the smallest index of a journal
_RESERVE_MOST = 2 * _JOURNAL_BYTES  # a journal is longer only while a backup reads


class Sqlite:
    def __init__(self, file: Path, *, create: bool) -> None:
        self.file = file.absolute()
        if not create and not self.file.exists():
            raise LogUnavailableError(
                f"there is no decision log at {self.file}; put it back if it was moved, "
                "or set CHIPQA_DECISION_LOG to the server's"
            )
        self._journal = Path(f"{self.file}-wal")
        self._reserve = Path(f"{self.file}-reserve")
        self._create = create
        self._inode: int | None = None
        # The pool has no cap, so that readers never keep the writer waiting for a connection.
        self.engine = sql.create_engine(
            "sqlite://", creator=self._connect, poolclass=sql.QueuePool, max_overflow=-1
        )

    def _connect(self) -> sqlite3.Connection:
        self.check_in_place()
        may_create = self._create and self._inode is None
        if may_create:
            self.file.parent.mkdir(parents=True, exist_ok=True)
        self._make_space_to_open()
        uri = f"{self.file.as_uri()}?mode={'rwc' if may_create else 'rw'}"
        connection = sqlite3.connect(uri, _LOCK_SECONDS, check_same_thread=False, uri=True)
        try:
            if not connection.execute("PRAGMA page_count").fetchone()[0]:
                connection.execute("PRAGMA page_size = 16384")  # fewer system calls for a batch
                connection.execute("PRAGMA auto_vacuum = INCREMENTAL")  # so that it can shrink
            if self._create:  # the file remembers it, and a reader leaves a backup as it is
                connection.execute("PRAGMA journal_mode = WAL")
            connection.execute(f"PRAGMA journal_size_limit = {_JOURNAL_BYTES}")
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA fullfsync = ON")  # macOS: fsync stops at the disk's cache
            connection.execute("PRAGMA secure_delete = OFF")  # or all that is deleted is journalled
            self._inode = self._inode or self.file.stat().st_ino
        except BaseException:
            connection.close()
            raise
        return connection

    def _make_space_to_open(self) -> None:
        """Even a reader must make the journal's index, if no other process has the log open."""
        spare = _size_of(self._reserve) - _OPENING_BYTES
        is_closed = not _size_of(Path(f"{self.file}-shm"))
        if spare >= 0 and is_closed and shutil.disk_usage(self.file).free < _OPENING_BYTES:
            os.truncate(self._reserve, spare)

    def check_in_place(self) -> None:
        """SQLite would write on into a file that is gone, or start another and drop its journal."""
        with suppress(FileNotFoundError):
            if self._inode is None or self.file.stat().st_ino == self._inode:
                return
        raise OSError(f"{self.file} was moved or replaced; put it back, or restart the server")

    def checkpoint(self) -> None:
        """Bring the file up to date with its journal, as far as an open connection can."""
        pool: Any = self.engine.pool
        if pool.checkedin():
            with suppress(SQLAlchemyError), self.engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint").all()

    def _empty_journal(self) -> None:
        """Writers wait while this waits for readers, so it soon gives up."""
        with suppress(sqlite3.Error, OSError), closing(self._connect()) as connection:
            connection.execute(f"PRAGMA busy_timeout = {_EMPTYING_MILLISECONDS}")
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def reserve_for(self, size: int) -> None:
        """Have the reserve cover the journal, with a write of this many bytes more."""
        try:
            self._grow_reserve(size)
        except OSError:
            self._empty_journal()  # an empty journal takes no space, and needs none
            try:
                self._grow_reserve(size)
            except OSError as error:
                raise OSError(f"its disk takes no more: {error.strerror}") from error

    def _grow_reserve(self, size: int) -> None:
        wanted = min(_size_of(self._journal) + size + _RESERVE_STEP, _RESERVE_MOST)
        while _size_of(self._reserve) < wanted:
            with self._reserve.open("ab") as file:
                file.write(os.urandom(_RESERVE_STEP))  # some file systems store zeros in no space

    def release_reserve(self) -> None:
        self._reserve.unlink(missing_ok=True)
        self._empty_journal()


def _size_of(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
