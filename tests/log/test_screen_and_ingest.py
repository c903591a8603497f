"""`ingest` ends where `screen` does on the same files, however they come."""

import shutil
from contextlib import closing

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import chipqa
from chipqa.log.database import Database
from chipqa.log.sql import schema
from tests.wafer.probing import probe
from tests.wafer.test_a_wafers_way import days, model  # noqa: F401

MOST_WAFERS = 2


@st.composite
def arrivals(draw, files):
    """Groups of (file, share of it, whether under another name). Each is whole in the end."""
    events = [(n, 1.0, False) for n in range(files)]
    parts = st.tuples(
        st.integers(0, files - 1), st.sampled_from([0.05, 0.3, 0.5, 0.9, 0.999]), st.booleans()
    )
    events = draw(st.permutations(events + draw(st.lists(parts, max_size=3))))
    groups = [[]]
    for event in events:
        groups += [[]] if groups[-1] and draw(st.booleans()) else []
        groups[-1].append(event)
    return groups


def outcome(log, maps):
    holds = sorted(hold["message"] for hold in log.holds())
    return {path.name: path.read_text() for path in maps.glob("*")}, holds


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(days(), min_size=1, max_size=MOST_WAFERS), st.data())
def test_for_any_order_grouping_and_growth(model, log_url, tmp_path_factory, wafers, data):  # noqa: F811
    folder = tmp_path_factory.mktemp("day")
    runs = [(str(wafer), run) for wafer, own in enumerate(wafers, 1) for run in own]

    def write(number, share=1.0, into="in"):
        wafer, (step, started, is_marked, records) = runs[number]
        header = {"wafer": wafer, "step": step, "started": started, "retest": " Y"[is_marked]}
        some = records[: max(1, round(share * len(records)))]
        return probe(folder / into / f"{number}.stdf", some, closed=share == 1, **header)

    with closing(Database(log_url)) as database, database.writing() as connection:
        for table in set(schema.tables.sorted_tables) - {schema.formats}:
            connection.execute(table.delete())
    with chipqa.open_log(log_url, model._repository.folder.parent) as log:
        for group in data.draw(arrivals(len(runs))):
            paths = [
                shutil.move(write(n, share, "scratch"), folder / f"copy of {n} {share}.stdf")
                if is_renamed
                else write(n, share)
                for n, share, is_renamed in group
            ]
            log.ingest(paths, maps=folder / "logged")
        # Only a file that was overwritten before its turn brings anything new.
        log.ingest([write(number) for number in range(len(runs))], maps=folder / "logged")
        logged, counts = outcome(log, folder / "logged"), [log.lots(m) for m in ("hot", "cold")]
        holds = log.holds()
        if holds:
            log.release("To compare the maps", ids=[hold["id"] for hold in holds])
        log.ingest(folder / "in", maps=folder / "logged")
        released = outcome(log, folder / "logged")[0]

    screened = model.screening(folder / "in")
    for force, found in (False, logged[0]), (True, released):
        paths = screened.write_maps(folder / f"screened {force}", force=force)
        assert found == {path.name: path.read_text() for path in paths}
    assert logged[1] == sorted(hold.message for hold in screened.holds)
    decisions = screened.table["decision"].to_pylist()
    totals = [sum(lot[name] for lots in counts for lot in lots) for name in ("chips", "accepted")]
    assert totals == [len(decisions), decisions.count("accept")]
