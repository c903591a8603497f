"""Logs of each format, from the fixtures, on either database."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import sqlalchemy as sql

from chipqa.log.database import Database
from chipqa.log.upkeep import backup

FIXTURES = Path(__file__).parent


def load_fixture(number, url):
    """Into a new log, unmigrated. Returns its decisions as that format's release gave them."""
    with TemporaryDirectory() as folder:
        with closing(sqlite3.connect(file := Path(folder, "log"))) as connection:
            connection.executescript((FIXTURES / f"format_{number}.sql").read_text("utf-8"))
        with (
            closing(Database(file)) as fixture,
            closing(Database(url)) as database,
            fixture.reading(migrated=False) as source,
            database.reading(migrated=False) as target,
        ):
            backup.copy_all(source, target)
    return json.loads((FIXTURES / f"format_{number}.json").read_text("utf-8"))


def write_as_format_2(connection, time, **identity):
    """One accepted chip, with a probability and a score of 0."""
    details = {
        "tests": ["a"],
        "identity": {k: [v] for k, v in identity.items()},
        "other_scores": None,
    }
    values = "(:time, 'default', 'v', 0.5, :reasons, :numbers, :details)"
    row = {
        "time": time,
        "reasons": b"\0",
        "numbers": bytes(16),
        "details": json.dumps(details).encode(),
    }
    connection.execute(sql.text(f"INSERT INTO chipqa_records VALUES {values}"), row)
