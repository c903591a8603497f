"""The log counts the chips, the yield and the escapes that the same files give without it."""

from dataclasses import replace
from itertools import chain, permutations
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chipqa.core.chips import Chips, Reading, SourceFile
from chipqa.core.errors import InputError
from chipqa.core.identity import Datalog, Identity
from chipqa.core.verdicts import Verdicts
from chipqa.files.datasets import joined
from chipqa.files.options import Expected
from chipqa.files.reading import standing_for
from chipqa.files.routing import Routed, Router
from chipqa.log import outcomes
from chipqa.log.ingest.reading import sha256
from chipqa.log.record import column_of
from chipqa.model.datalogs import decide_chips
from tests.artifacts import artifact_of, disc_model
from tests.log.logs import chips_in, opened, records_of

ARTIFACT = artifact_of(disc_model())
NAME = "lot", "wafer", "chip_id", "x", "y"


def part(chip_id, x=0, *, good=True, score=0.0, lot="L", wafer=None):
    place = {"x": x, "y": 0} if wafer else {}
    return {"lot": lot, "wafer": wafer, "chip_id": chip_id, **place, "good": good, "score": score}


def as_chips(files):
    """From (datalog, parts) pairs."""
    parts = [each | {"datalog": datalog} for datalog, own in files for each in own]
    identity = Identity.of(len(parts), **{f: column_of(parts, f) for f in (*NAME, "datalog")})
    scores = np.array([[each["score"], n / 1e6] for n, each in enumerate(parts)])
    good = np.array(column_of(parts, "good"))
    label = Verdicts(good, ~good)
    return Chips.of(ARTIFACT.tests, scores, identity=identity, label=label, tester=label)


def ingest(database, datalog, parts):
    (path := database.backend.file.with_name(datalog.name)).write_text(datalog.name)
    source = SourceFile(datalog.name, sha256(path, 99))
    chips = as_chips([(datalog, parts)])
    chips = replace(chips, reading=Reading([source]))
    with patch.object(Router, "read", return_value=Routed({"default": chips}, [])):
        opened(database).ingest(path)


@st.composite
def lines(draw):
    """Datalogs in the order of their arrival, and outcomes of some of their parts, in requests."""
    files = []
    for started in draw(st.permutations(range(1, draw(st.integers(2, 5))))):
        step, retest = draw(st.sampled_from([None, None, "hot"])), draw(st.sampled_from([0, 0, 1]))
        parts = st.builds(
            part,
            st.sampled_from(draw(st.sampled_from([["1", "2", "3"], ["SN1", "SN2", "SN3", "SN4"]]))),
            st.integers(0, 2),
            good=st.booleans(),
            score=st.sampled_from([0.0, 0.0, 1.0]),
            lot=st.just(draw(st.sampled_from(["L", "L", "M", None]))),
            wafer=st.just(draw(st.sampled_from([None, "1", "01", "2"]))),
        )
        datalog = Datalog(f"{started}.stdf", step, started=started, earlier_runs=retest)
        files.append((datalog, draw(st.lists(parts, min_size=1, max_size=5))))
    parts = st.sampled_from([each for _, own in files for each in own])
    told = st.builds(lambda each, good: each | {"good": good}, parts, st.booleans())
    return files, draw(st.lists(st.lists(told, min_size=1, max_size=3), min_size=1, max_size=3))


@settings(max_examples=60)
@given(lines(), st.integers(0, 3))
def test_the_same_chips_yield_and_escapes(emptied, line, sent_early):
    files, requests = line

    def send(database, requests):
        for request in requests:
            later = as_chips([(None, request)])
            outcomes.add(database, outcomes.Sent.of(later.identity, later.good))

    database = emptied()
    send(database, requests[:sent_early])
    for file in files:
        ingest(database, *file)
    send(database, reversed(requests[sent_early:]))
    summary = opened(database).summary()

    chips = standing_for(as_chips(files), Expected.by(ARTIFACT))
    accepted = decide_chips(ARTIFACT.model, chips).accepted
    assert (summary.chips, summary.accepted) == (len(chips), accepted.sum())
    later = as_chips([(Datalog(f"{n}"), [o]) for n, o in enumerate(chain(*requests))])
    try:
        escapes = (joined(chips, later, unlisted_good=False).bad & accepted).sum()
    except InputError:
        return  # files refuse any doubt; the log counts the outcomes that leave none
    assert summary.outcomes.bad_accepted == escapes


def test_the_testers_time_orders_retests_and_a_station_comes_after(log):
    old, new = Datalog("old", started=100), Datalog("new", started=200)
    ingest(log, new, [part("1", wafer="1"), part("2", 1, wafer="1")])
    ingest(log, old, [part("1", wafer="1", good=False), part("2", 1, wafer="1", good=False)])
    assert chips_in(log, "id", "reason", "first_accepted") == [(1, 0, False), (2, 0, False)]
    log.append(
        records_of([{"scores": {"test1": 1, "test2": 0}, "lot": "L", "wafer": 1, "x": 0, "y": 0}])
    )
    assert chips_in(log, "id", "reason") == [(2, 0), (5, 1)]


def test_a_retest_file_finds_its_parts_though_it_comes_first(log):
    ingest(log, Datalog("again", started=2, earlier_runs=1), [part("2")])
    ingest(log, Datalog("first", started=1), [part("1"), part("2", good=False), part("3")])
    assert chips_in(log, "chip_id", "first_accepted") == [("2", 0), ("1", 1), ("3", 1)]


@pytest.mark.parametrize("order", list(permutations("ABR")), ids="".join)
def test_one_unmarked_retest_of_two_files_with_no_lot(log, order):
    fates = {
        "A": {"A1": True, "A2": True, "A3": False},
        "B": {"B1": True, "B2": True, "B3": False},
        "R": {"A3": True, "B3": True},
    }
    for name in order:
        parts = [part(serial, good=good, lot=None) for serial, good in fates[name].items()]
        ingest(log, Datalog(name), parts)
    summary = opened(log).summary()
    assert (summary.chips, summary.accepted) == (6, 6)


@given(st.data())
def test_serial_numbers_with_no_lot_link_files_in_any_order(emptied, data):
    serials = st.integers(1, 8).map("SN{}".format)
    one = st.builds(part, serials, good=st.booleans(), lot=st.none())
    parts = st.lists(one, min_size=1, max_size=5)
    database, files = emptied(), []
    for started in data.draw(st.permutations(range(1, 6))):
        marks = data.draw(st.sampled_from([0, 0, 1]))
        files.append((Datalog(f"{started}", started=started, earlier_runs=marks), data.draw(parts)))
        ingest(database, *files[-1])
    chips = standing_for(as_chips(files), Expected.by(ARTIFACT))
    summary = opened(database).summary()
    assert (summary.chips, summary.accepted) == (len(chips), chips.tester.good.sum())
