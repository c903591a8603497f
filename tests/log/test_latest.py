from contextlib import closing
from tempfile import TemporaryDirectory
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from chipqa.log.database import Database
from chipqa.log.latest import latest_chips
from chipqa.log.query import DecisionQuery
from tests.log.logs import chip, records_of

IDENTITIES = st.fixed_dictionaries(
    {
        "lot": st.sampled_from([None, "L"]),
        "chip_id": st.sampled_from([None, None, "7", "007"]),
        "x": st.sampled_from([-1, -2, -32768]),
        "y": st.just(0),
    }
)


@settings(max_examples=30)
@given(st.lists(st.lists(IDENTITIES, min_size=1, max_size=4), max_size=8), st.integers(1, 30))
def test_each_chip_comes_once_by_its_last_decision(commits, last):
    written = []
    with TemporaryDirectory() as folder, closing(Database(f"sqlite:///{folder}/log")) as database:
        for commit in commits:
            database.append(records_of([chip(len(written) + n, **c) for n, c in enumerate(commit)]))
            written += commit
        with patch("chipqa.log.latest._BLOCK_CHIPS", 2):
            blocks = list(latest_chips(database, DecisionQuery(), last))

    newest = {}
    for number, each in list(enumerate(written))[-last:]:
        is_placed = each["lot"] and each["x"] != -32768
        newest[each["lot"], each["chip_id"] or (each["x"] if is_placed else number)] = number
    found = [number for block in blocks for number in block.scores(["test1"])[:, 0]]
    assert found == sorted(newest.values(), reverse=True)
