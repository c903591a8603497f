"""Each event is stored in the transaction that causes it, and claimed by one process to send."""

import re
import time
from collections.abc import Mapping
from html import escape
from typing import Any, Literal, NamedTuple

import orjson
import sqlalchemy as sql

from chipqa.core.text import printable
from chipqa.log.query import to_datetime
from chipqa.log.sql import bulk
from chipqa.log.sql.schema import notices

Event = Literal["wrong_map", "hold", "unreadable_file", "unclaimed_file"]

_ROW = notices.c
_KEPT_SECONDS = 7 * 86_400  # longer than any outage; a webhook that is new gets no older ones
_MAX_LINES, _MAX_LINE = 6, 600  # chat services refuse or cut a long text
# Where a zero-width space keeps a name from being a mention or a link.
_CHAT_MARKUP = re.compile(r"(?<=@)|(?<=\])(?=\()|(?<=:)(?=//)")


class Notice(NamedTuple):
    id: int
    body: str


def add(
    connection: sql.Connection,
    event: Event,
    lines: list[str],
    fields: Mapping[str, Any],
    key: str | None = None,
) -> None:
    """Queues a notice, under the write lock. Of those with one `key`, only the first is told."""
    if key and connection.scalar(sql.select(_ROW.id).where(_ROW.key == key).limit(1)):
        return
    number, now = bulk.next_id(connection, notices), time.time_ns()
    body = {"id": number, "time": to_datetime(now), "event": event, "text": _for_chat(lines)}
    row = {"id": number, "time": now, "event": event, "key": key, "tries": 0, "claimed": 0}
    text = orjson.dumps(body | dict(fields), option=orjson.OPT_UTC_Z).decode()
    connection.execute(notices.insert(), row | {"body": text})


def _for_chat(lines: list[str]) -> str:
    shown = [f"{line[:_MAX_LINE]}…" if line[_MAX_LINE:] else line for line in lines[:_MAX_LINES]]
    if more := len(lines) - len(shown):
        shown.append(f"And {more:,} more.")
    return _CHAT_MARKUP.sub("\u200b", escape("\n".join(map(printable, shown)), quote=False))


def next_one(connection: sql.Connection) -> Notice | None:
    """Wrong maps go first. One that is refused goes last, so that it stops no others."""
    now = time.time_ns()
    is_due = _ROW.sent.is_(None), _ROW.time > now - _KEPT_SECONDS * 10**9, _ROW.claimed < now
    select = sql.select(*_ROW[Notice._fields]).where(*is_due)
    row = connection.execute(
        select.order_by(_ROW.tries, _ROW.event != "wrong_map", _ROW.id).limit(1)
    ).first()
    return Notice(*row) if row else None


def claim(connection: sql.Connection, seconds: float) -> Notice | None:
    """Claims a notice for so long, under the write lock. Then another process may take it."""
    if notice := next_one(connection):
        until = time.time_ns() + int(seconds * 1e9)
        connection.execute(notices.update().filter_by(id=notice.id).values(claimed=until))
    return notice


def finish(connection: sql.Connection, notice: Notice, *, is_sent: bool) -> None:
    done = {"sent": time.time_ns()} if is_sent else {"claimed": 0}
    connection.execute(
        notices.update().filter_by(id=notice.id).values(tries=_ROW.tries + 1, **done)
    )


def delete_old(before: int, connection: sql.Connection, _: int) -> int:
    """The newest stays, so that no id is used again."""
    before = min(before, time.time_ns() - _KEPT_SECONDS * 10**9)
    old = _ROW.time < before, _ROW.id < bulk.next_id(connection, notices) - 1
    return connection.execute(notices.delete().where(*old)).rowcount
