from contextlib import closing

from chipqa.log.database import Database
from chipqa.log.query import DecisionQuery
from chipqa.log.search import Chosen


def logged_ids(url, **query):
    """Of every decision, oldest first."""
    with closing(Database(url, create=False)) as database, database.reading() as connection:
        chosen = Chosen.decisions(connection, DecisionQuery(**query))
        return chosen.read(connection, "chip_id")[0][::-1]
