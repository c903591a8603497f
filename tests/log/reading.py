from contextlib import closing

from chipqa.log.database import Database
from chipqa.log.query import DecisionQuery
from chipqa.log.search import find


def logged_ids(url, **query):
    """Oldest first."""
    with closing(Database(url, create=False)) as database:
        found = find(database, DecisionQuery(**query), newest_first=False)
        columns = ((record.identity("chip_id"), positions) for record, positions in found)
        return [ids[at] for ids, positions in columns for at in positions]
