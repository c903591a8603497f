from contextlib import closing

import pytest

from chipqa.log.database import Database


@pytest.fixture
def database(log_url):
    with closing(Database(log_url)) as database:
        yield database
