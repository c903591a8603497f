"""A log in a SQLite file.

Deleting is itself a write, which a full disk refuses. So a reserve file beside the log holds
enough space to fold the journal into the log and then begin deleting.

Before 3.51.3, SQLite can corrupt a file if one connection checkpoints while another writes
(sqlite.org/wal.html#walresetbug). So it never checkpoints by itself, and ours hold the write lock.
"""

import os
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from sqlalchemy.exc import SQLAlchemyError

from chipqa.core.errors import InputError
from chipqa.log.errors import LogUnavailableError

_OLDEST_VERSION = 3, 33  # for UPDATE FROM
_LOCK_SECONDS, _CHECKPOINT_SECONDS = 10, 0.5  # of waiting for the write lock
_JOURNAL_BYTES = 16 * 2**20  # a longer journal is checkpointed, and then cut back to this
_RESERVE_STEP = 2**19  # also the space for a small delete
_OPENING_BYTES = 2**16  # twice the smallest index of a journal
_RESERVE_MOST = 128 * 2**20  # a journal is longer only for a backup or a very large file


class Sqlite:
    driver = sqlite3

    def __init__(self, file: Path, *, create: bool) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_VERSION:
            raise InputError(
                f"the decision log needs SQLite 3.33 or later, and this Python has "
                f"{sqlite3.sqlite_version}; use the serving image, a newer Python, or PostgreSQL"
            )
        self.file = file.absolute()
        self._journal = Path(f"{self.file}-wal")
        self._reserve = Path(f"{self.file}-reserve")
        self._create = create
        self._inode: int | None = None
        # The pool has no cap, so that readers never keep the writer waiting for a connection.
        # It gives the last one again, as a write by any other would empty that one's cache.
        self.engine = sql.create_engine(
            "sqlite://",
            creator=self._connect,
            poolclass=sql.QueuePool,
            max_overflow=-1,
            pool_use_lifo=True,
        )

    def _connect(self) -> sqlite3.Connection:
        self.check_in_place()
        may_create = self._create and self._inode is None
        if may_create:
            self.file.parent.mkdir(parents=True, exist_ok=True)
        self._make_space_to_open()
        uri = f"{self.file.as_uri()}?mode={'rwc' if may_create else 'rw'}"
        options: Any = {"isolation_level": None, "check_same_thread": False, "uri": True}
        connection: sqlite3.Connection = sqlite3.connect(uri, _LOCK_SECONDS, **options)
        try:
            connection.execute("PRAGMA wal_autocheckpoint = 0")
            if not connection.execute("PRAGMA page_count").fetchone()[0]:
                connection.execute("PRAGMA page_size = 16384")  # fewer system calls for a batch
                connection.execute("PRAGMA auto_vacuum = INCREMENTAL")  # so that it can shrink
            if self._create:  # the file remembers it, and a reader leaves a backup as it is
                connection.execute("PRAGMA journal_mode = WAL")
            connection.execute(f"PRAGMA journal_size_limit = {_JOURNAL_BYTES}")
            connection.execute("PRAGMA cache_size = -16384")  # KiB: a commit's pages, unspilled
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA fullfsync = ON")  # macOS: fsync stops at the disk's cache
            connection.execute("PRAGMA secure_delete = OFF")  # or all that is deleted is journalled
            self._inode = self._inode or self.file.stat().st_ino
        except BaseException:
            connection.close()
            raise
        return connection

    def _make_space_to_open(self) -> None:
        """Frees some reserve on a full disk, as the first to open the log must write an index."""
        spare = _size_of(self._reserve) - _OPENING_BYTES
        is_closed = not _size_of(Path(f"{self.file}-shm"))
        if spare >= 0 and is_closed and shutil.disk_usage(self.file.parent).free < _OPENING_BYTES:
            os.truncate(self._reserve, spare)

    def check_in_place(self) -> None:
        """SQLite would write on into a file that is gone, or start another and drop its journal."""
        if self._inode is None and not (self._create or self.file.exists()):
            raise LogUnavailableError(
                f"there is no decision log at {self.file}; put it back if it was moved, "
                "or set CHIPQA_DECISION_LOG to the server's"
            )
        with suppress(FileNotFoundError):
            if self._inode is None or self.file.stat().st_ino == self._inode:
                return
        raise OSError(f"{self.file} was moved or replaced; put it back, or restart the server")

    @contextmanager
    def reading(self) -> Iterator[sql.Connection]:
        self.check_in_place()
        with self.engine.begin() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def writing(self, size: int = 0, _brief: bool = False) -> Iterator[sql.Connection]:
        self.check_in_place()
        if size:
            self.reserve_for(size)
        with self._locked(_LOCK_SECONDS) as connection:
            yield connection
        self.check_in_place()
        if _size_of(self._journal) > _JOURNAL_BYTES:
            self.checkpoint()

    unlocked = writing  # every write takes the lock

    @contextmanager
    def _locked(self, seconds: float) -> Iterator[sql.Connection]:
        """SQLite's own waiting backs off, until a busy writer keeps all others out."""
        until = time.monotonic() + seconds
        with self.engine.begin() as connection:
            driver: Any = connection.connection.driver_connection
            while not driver.in_transaction:
                try:
                    driver.executescript("PRAGMA busy_timeout = 3; BEGIN IMMEDIATE")
                except sqlite3.OperationalError as error:
                    if not error.sqlite_errorname.startswith("SQLITE_BUSY"):
                        raise
                    if time.monotonic() > until:
                        raise
                finally:
                    driver.execute(f"PRAGMA busy_timeout = {1_000 * _LOCK_SECONDS}")
            yield connection

    def check_suitable(self, connection: sql.Connection) -> None:
        connection.exec_driver_sql("SELECT json_array()")  # some builds before 3.38 lack JSON

    def checkpoint(self) -> None:
        """Bring the file up to date with its journal, for whoever copies or moves only the file."""
        if self._inode is None:
            return
        ignored = SQLAlchemyError, sqlite3.Error, OSError
        with suppress(*ignored), self.engine.connect() as other, self._locked(_CHECKPOINT_SECONDS):
            other.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").all()

    def _empty_journal(self) -> None:
        """The first write after a checkpoint starts the journal afresh, cut to its limit."""
        self.checkpoint()
        ignored = SQLAlchemyError, sqlite3.Error, OSError
        with suppress(*ignored), self._locked(_CHECKPOINT_SECONDS) as connection:
            connection.exec_driver_sql("PRAGMA journal_size_limit = 0").all()
            connection.exec_driver_sql("PRAGMA user_version = 0")
            connection.commit()
            connection.invalidate()  # with its limit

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
