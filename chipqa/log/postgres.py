"""A log in PostgreSQL, reached directly, through PgBouncer, or by a list of hosts."""

import re
import socket
from contextlib import suppress
from threading import Lock
from typing import Any
from urllib.parse import unquote
from weakref import WeakSet

import sqlalchemy as sql

from chipqa.core.errors import InputError

# So that a server that has gone silent is given up in seconds, not in the kernel's 15 minutes.
_OPTIONS = {
    "connect_timeout": "3",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
}
# For one transaction, as PgBouncer may give the next one another session. The time-outs keep
# sessions from piling up behind a lock, and a frozen replica from holding one for ever.
# Every value of synchronous_commit but off waits for the disk, and is the site's to choose.
_SETTINGS = """
SELECT set_config('lock_timeout', '5s', true),
    set_config('idle_in_transaction_session_timeout', '30s', true),
    CASE current_setting('synchronous_commit')
        WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END
"""
_HOST_LIST = re.compile(r"([^/]+://(?:[^:/]*(?::[^@]*)?@)?+)([^/?]*,[^/?]*)([/?].*)?")
_HOST = re.compile(r"\[?(.*?)\]?(?::(\d+))?")


class Postgres:
    def __init__(self, text: str) -> None:
        try:
            # The pool has no cap, so that readers never keep the writer waiting for a connection.
            self.engine = sql.create_engine(parse_url(text), pool_pre_ping=True, max_overflow=-1)
        except ImportError as error:
            raise InputError(
                'a PostgreSQL log needs its driver: run `pip install ".[postgres]"` in a clone'
            ) from error
        self._connections: WeakSet[Any] = WeakSet()
        self._lock = Lock()
        sql.event.listen(self.engine, "do_connect", self._connect)

    def _connect(self, dialect: Any, _record: object, arguments: Any, options: Any) -> Any:
        # A prepared statement belongs to one session, which PgBouncer shares between clients.
        connection = dialect.connect(*arguments, **options, prepare_threshold=None)
        with self._lock:
            self._connections.add(connection)
        return connection

    def configure(self, connection: sql.Connection) -> None:
        connection.exec_driver_sql(_SETTINGS)

    def interrupt(self) -> None:
        """Cut every connection. A stuck session answers keepalives, and ignores a cancel."""
        with self._lock:
            connections = [each for each in self._connections if not each.closed]
        for connection in connections:
            gone = OSError, connection.Error
            with suppress(*gone), socket.socket(fileno=socket.dup(connection.fileno())) as copy:
                copy.shutdown(socket.SHUT_RDWR)


def parse_url(text: str) -> sql.URL:
    """SQLAlchemy takes libpq's `HOST:PORT,HOST:PORT` only as the lists `host` and `port`."""
    listed = {}
    if several := _HOST_LIST.fullmatch(text):
        places = [_HOST.fullmatch(place) for place in several[2].split(",")]
        listed["host"] = ",".join(unquote(place[1]) for place in places if place)
        listed["port"] = ",".join(place[2] or "" for place in places if place)
        text = several[1] + (several[3] or "")
    url = sql.make_url(text).update_query_dict(listed)
    defaults = dict(_OPTIONS)
    if "," in ",".join(url.normalized_query.get("host", ())):
        defaults["target_session_attrs"] = "read-write"  # or libpq settles for a standby
    return url.set(drivername="postgresql+psycopg", query={**defaults, **url.query})
