from contextlib import closing

from service.decisions.database import Database
from service.decisions.query import DecisionQuery
from service.decisions.search import find


def logged_ids(url, **query):
    """Oldest first."""
    with closing(Database(url, create=False)) as database:
        found = find(database, DecisionQuery(**query), newest_first=False)
        columns = ((record.identity("chip_id"), positions) for record, positions in found)
        return [ids[at] for ids, positions in columns for at in positions]
