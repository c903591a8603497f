"""One datalog's records to its parts and scores, and several datalogs to tables."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from service.errors import InputError
from service.tables.chips import TestSpec
from service.tables.formats.stdf.parts import Bounds, Parts
from service.tables.formats.stdf.records import read_records
from service.tables.formats.stdf.results import Results
from service.tables.formats.stdf.retests import Run, supersede
from service.tables.formats.stdf.scores import (
    Scores,
    acceptable,
    always_run,
    as_applied,
    gather,
    mark_bare_failures,
)
from service.tables.formats.stdf.specs import StdfTest, find_tests, with_common_texts
from service.tables.size_limits import check_shape
from service.tables.table import Column, Table
from service.text import counted, listed


@dataclass(frozen=True, eq=False)
class Datalog:
    run: Run  # every part record, retests included
    tests: list[StdfTest]
    scores: Scores


def is_stdf(content: bytes) -> bool:
    """Every datalog starts with a two-byte record of type 0, subtype 10."""
    return content[:4] in (b"\x02\x00\x00\x0a", b"\x00\x02\x00\x0a")


def read_stdf(origin: str, content: bytes) -> Datalog:
    if content[5:6] != b"\x04":
        raise InputError(f"{origin} is not in version 4 of STDF; convert it to V4 or to CSV")
    results = Results(origin)
    records = read_records(origin, content, results.add)
    bounds, closed = Bounds(records["PIR"], records["PRR"]), len(records["MRR"]) > 0
    if bounds.left_open and not closed:
        raise InputError(
            f"{origin} is cut short: it ends in the middle of a part; copy it again once the lot "
            "is finished"
        )
    if len(records["MIR"]) > 1:
        raise InputError(f"{origin} is several datalogs run together; pass each as its own file")
    if not len(records["PRR"]):
        raise InputError(f"{origin} has no parts; turn on the tester's datalog")

    parts = Parts.of(records)
    tests = find_tests(origin, results, records["PMR"])
    check_shape(origin, len(parts), len(tests))
    scores = gather(results, tests, parts, bounds)
    for n, (test, values, failures) in enumerate(
        zip(tests, scores.values, scores.failures, strict=True)
    ):
        mark_bare_failures(test.spec, values, failures)
        if test.kind == "PTR" and not test.limits_vary:
            tests[n] = replace(test, spec=as_applied(test.spec, values, failures, parts.passed))
    run = Run.of(origin, parts, records["MIR"])
    if bounds.lost:
        run.notes.append(
            f"Left out {counted(bounds.lost, 'part')} of {origin} with no closing record (PRR)."
        )
    elif scores.strays:
        run.notes.append(
            f"Left out {counted(scores.strays, 'result')} outside any part of {origin}."
        )
    if not closed:
        run.notes.append(f"{origin} has no closing record, so it may not hold the whole lot.")
    return Datalog(run, tests, scores)


def datalog_tables(datalogs: Sequence[Datalog]) -> list[Table]:
    """Each part once, by its last result, and each test under one name in all the tables."""
    supersede([datalog.run for datalog in datalogs])
    tests = with_common_texts([datalog.tests for datalog in datalogs])
    datalogs = [replace(datalog, tests=own) for datalog, own in zip(datalogs, tests, strict=True)]
    by_number = defaultdict(set)
    for datalog in datalogs:
        for test in datalog.tests:
            by_number[test.number].add((test.kind, test.spec.title or ""))
    each = [always_run(d.tests, d.scores.values, d.run.parts.passed) for d in datalogs]
    required = set.intersection(*each) if each else set()
    return [_table(datalog, by_number, required) for datalog in datalogs]


def _table(
    datalog: Datalog,
    by_number: Mapping[int, Collection[tuple[str, str]]],
    required: Collection[str],
) -> Table:
    run, tests, scores = datalog.run, datalog.tests, datalog.scores
    origin, notes = run.origin, list(run.notes)
    varied = any(test.limits_vary for test in tests)
    accepted = run.stands & (acceptable(tests, scores.values, required) if varied else False)
    columns = []
    for test, values, failures in zip(tests, scores.values, scores.failures, strict=True):
        spec, aliases = test.named(by_number[test.number])
        objection = None
        if test.limits_vary and (count := int(np.count_nonzero(failures & accepted))):
            objection = (
                f"the limits of {_called(spec)} change within {origin}, and the widest accept "
                f"{counted(count, 'part')} that the tester failed there; give "
                "the right ones with --limits"
            )
        columns.append(Column(spec, pa.chunked_array([values]), aliases, objection))

    if changed := [c.spec for c, test in zip(columns, tests, strict=True) if test.limits_vary]:
        notes.append(
            f"The limits of {listed(map(_called, changed))} change from part to part in {origin}; "
            "the widest stand."
        )
    if twice := listed(columns[n].name for n in np.flatnonzero(scores.repeated)):
        notes.append(
            f"Where a part of {origin} ran a test more than once, the last result stands, or the "
            f"one that failed the part: {twice}."
        )
    about = run.parts.as_text(run.lot)
    columns[:0] = (Column(TestSpec(name), pa.chunked_array([about[name]])) for name in about)
    table = Table(origin, columns, range(1, len(run.parts) + 1), "part", notes=notes)
    if not run.stands.all():
        table = table.take(np.flatnonzero(run.stands))
        notes.append(
            f"A retested part counts once, by its last result: the {len(run.parts):,} part "
            f"records of {origin} leave {counted(len(table), 'chip')}."
        )
    return table


def _called(spec: TestSpec) -> str:
    return (
        f"{spec.name} ({spec.title})" if spec.title and spec.title not in spec.name else spec.name
    )
