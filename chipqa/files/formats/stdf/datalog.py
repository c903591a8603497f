"""One datalog's records to its parts and scores, and several datalogs to tables."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from chipqa.core.errors import InputError, parameter
from chipqa.core.identity import Datalog
from chipqa.core.specs import TestSpec
from chipqa.core.text import counted, listed
from chipqa.core.verdicts import Verdicts
from chipqa.files.formats.stdf.parts import Bounds, Parts
from chipqa.files.formats.stdf.records import integers, read_records, texts
from chipqa.files.formats.stdf.results import Results
from chipqa.files.formats.stdf.scores import (
    Scores,
    acceptable,
    always_run,
    as_applied,
    gather,
    mark_bare_failures,
)
from chipqa.files.formats.stdf.specs import StdfTest, find_tests, with_common_texts
from chipqa.files.size_limits import check_shape
from chipqa.files.table import Column, Table


@dataclass(frozen=True, eq=False)
class StdfFile:
    header: Datalog
    lot: str
    parts: Parts  # retests included
    notes: list[str]
    tests: list[StdfTest]
    scores: Scores


def is_stdf(content: bytes) -> bool:
    """Every datalog starts with a two-byte record of type 0, subtype 10."""
    return content[:4] in (b"\x02\x00\x00\x0a", b"\x00\x02\x00\x0a")


def read_stdf(origin: str, content: bytes) -> StdfFile:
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
    notes = []
    if bounds.lost:
        notes.append(
            f"Left out {counted(bounds.lost, 'part')} of {origin} with no closing record (PRR)."
        )
    elif scores.strays:
        notes.append(f"Left out {counted(scores.strays, 'result')} outside any part of {origin}.")
    if not closed:
        notes.append(f"{origin} has no closing record, so it may not hold the whole lot.")
    return StdfFile(*_header(origin, records["MIR"]), parts, notes, tests, scores)


def _header(origin: str, lot_record: pa.Table) -> tuple[Datalog, str]:
    """And the lot."""
    names = ("LOT_ID", "SBLOT_ID", "TEST_COD", "TST_TEMP", "RTST_COD")
    lot, sublot, code, temperature, retest = (next(iter(texts(lot_record, n)), "") for n in names)
    step = f"{code} at {temperature}" if temperature else code
    started = int(integers(lot_record, "START_T").max(initial=0))
    earlier_runs = int(retest) if retest.isdecimal() else int(retest.upper() == "Y")
    return Datalog(origin, step or None, sublot, started=started, earlier_runs=earlier_runs), lot


def datalog_tables(datalogs: Sequence[StdfFile]) -> list[Table]:
    """A row for each part record, and each test under one name in all the tables."""
    tests = with_common_texts([datalog.tests for datalog in datalogs])
    datalogs = [replace(datalog, tests=own) for datalog, own in zip(datalogs, tests, strict=True)]
    by_number = defaultdict(set)
    for datalog in datalogs:
        for test in datalog.tests:
            by_number[test.number].add((test.kind, test.spec.title or ""))
    each = [always_run(d.tests, d.scores.values, d.parts.passed) for d in datalogs]
    required = set.intersection(*each) if each else set()
    return [_table(datalog, by_number, required) for datalog in datalogs]


def _table(
    datalog: StdfFile,
    by_number: Mapping[int, Collection[tuple[str, str]]],
    required: Collection[str],
) -> Table:
    parts, tests, scores = datalog.parts, datalog.tests, datalog.scores
    origin, notes = datalog.header.name, list(datalog.notes)
    varied = any(test.limits_vary for test in tests)
    accepted = acceptable(tests, scores.values, required) if varied else False
    columns = []
    for test, values, failures in zip(tests, scores.values, scores.failures, strict=True):
        spec, aliases = test.named(by_number[test.number])
        objection = None
        if test.limits_vary and (count := int(np.count_nonzero(failures & accepted))):
            objection = (
                f"the limits of {spec} change within {origin}, and the widest accept "
                f"{counted(count, 'part')} that the tester failed there; give "
                f"the right ones with {parameter('limits')}"
            )
        cells = pa.chunked_array([values])
        columns.append(Column(spec, cells, aliases, objection, True, failures))

    if changed := [c.spec for c, test in zip(columns, tests, strict=True) if test.limits_vary]:
        notes.append(
            f"The limits of {listed(map(str, changed))} change from part to part in {origin}; "
            "the widest stand."
        )
    if twice := listed(columns[n].name for n in np.flatnonzero(scores.repeated)):
        notes.append(
            f"Where a part of {origin} ran a test more than once, the last result stands, or the "
            f"one that failed the part: {twice}."
        )
    about = parts.as_text(datalog.lot)
    columns[:0] = (Column(TestSpec(name), pa.chunked_array([about[name]])) for name in about)
    flags, lines = Verdicts(parts.passed, parts.failed), range(1, len(parts) + 1)
    return Table(
        origin, columns, lines, "part", notes=notes, header=datalog.header, part_flags=flags
    )
