from contextlib import closing

import pytest

from chipqa.log.database import Database
from chipqa.log.sql import schema


@pytest.fixture
def database(log_url):
    with closing(Database(log_url)) as database:
        yield database


@pytest.fixture
def log(tmp_path):
    """On SQLite alone."""
    with closing(Database(tmp_path / "log")) as database:
        yield database


@pytest.fixture(scope="session")
def emptied(tmp_path_factory):
    """Gives one log, empty each time, for the examples of a property test: opening one is slow."""
    with closing(Database(tmp_path_factory.mktemp("examples") / "log")) as database:

        def empty():
            with database.writing() as connection:
                for table in set(schema.tables.sorted_tables) - {schema.formats}:
                    connection.execute(table.delete())
            return database

        yield empty
