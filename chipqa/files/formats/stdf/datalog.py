"""One datalog's records to its parts and scores, and several datalogs to tables."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np
import pyarrow as pa

from chipqa.core.errors import InputError, parameter
from chipqa.core.identity import AXES, NO_COORDINATE, Datalog, Geometry
from chipqa.core.specs import TestSpec
from chipqa.core.steps import step_name
from chipqa.core.text import counted, listed
from chipqa.core.verdicts import Verdicts
from chipqa.files.formats.stdf.parts import Bounds, Parts, dummies
from chipqa.files.formats.stdf.records import first_fields, read_records
from chipqa.files.formats.stdf.results import Results
from chipqa.files.formats.stdf.scores import (
    Scores,
    acceptable,
    always_run,
    as_applied,
    declaring_parts,
    gather,
    mark_bare_failures,
)
from chipqa.files.formats.stdf.specs import StdfTest, find_tests, with_common_texts
from chipqa.files.layout import Found, StdfLayout
from chipqa.files.size_limits import check_results, check_shape
from chipqa.files.table import Column, Table, layout_error

_VERSION, _SUBLOT = 4, "SBLOT_ID"
_MOST_HELD_BYTES = 2**26
_DIRECTIONS = {"U": "up", "D": "down", "L": "left", "R": "right"}
_MILLIMETRES = {1: 25.4, 2: 10.0, 3: 1.0, 4: 0.0254}  # by WF_UNITS


@dataclass(frozen=True, eq=False)
class StdfFile:
    header: Datalog
    lot: str | None
    parts: Parts  # retests included
    notes: list[str]
    tests: list[StdfTest]
    scores: Scores
    found: StdfLayout  # what a few parts of the same tester would not show


def is_stdf(content: bytes) -> bool:
    """A datalog starts with its FAR. In version 3 it may start with its MIR, which states that."""
    has_far = content[:4] in (b"\x02\x00\x00\x0a", b"\x00\x02\x00\x0a")
    return has_far or (content[2:4] == b"\x01\x0a" and content[5:6] == b"\x03")


def read_stdf(origin: str, path: Path, layout: StdfLayout) -> StdfFile:
    with path.open("rb") as file:
        version = int.from_bytes(file.read(6)[5:])
    if version != _VERSION:
        raise InputError(
            f"{origin} is STDF V{version}, and only version 4 is read; have the tester write V4, "
            "or convert it with the tester's own tools"
        )
    with SpooledTemporaryFile(_MOST_HELD_BYTES) as spool:
        return _read(origin, path, Results(origin, spool), layout)


def _read(origin: str, path: Path, results: Results, layout: StdfLayout) -> StdfFile:
    records = read_records(origin, path, results.add)
    bounds, closed = Bounds(records["PIR"], records["PRR"]), len(records["MRR"]) > 0
    if bounds.left_open and not closed:
        raise InputError(
            f"{origin} is cut short: it ends in the middle of a part; copy it again once the lot "
            "is finished"
        )
    if len(records["MIR"]) > 1:
        raise InputError(f"{origin} is several datalogs run together; pass each as its own file")
    is_dummy = dummies(records["PRR"], declaring_parts(results, bounds, len(records["PRR"])))
    records["PRR"] = records["PRR"].filter(~is_dummy)
    bounds.leave_out(is_dummy)
    if not len(records["PRR"]):
        raise InputError(f"{origin} has no parts; turn on the tester's datalog")

    about, field = first_fields(records["MIR"]), layout.wafer or _SUBLOT
    if field != "none" and field not in about:
        raise layout_error(f"{origin}: the layout does not fit: an MIR has no field {field!r}")
    wafer = about.get(field) and str(about[field])
    parts = Parts.of(records, layout.strips, wafer, is_sure=bool(layout.wafer))
    header = _header(origin, about, records)
    notes, uncounted = [], bounds.lost + int(is_dummy.sum())
    if not (layout.sampled or header.earlier_runs):  # a retest's summary may be of the whole lot
        notes += parts.check_counts(origin, records, uncounted)
    if is_dummy.any():
        count = counted(int(is_dummy.sum()), "dummy part")
        notes.append(f"Left out {count} of {origin}, which only declared the tests.")
    if parts.is_named_by_header and not layout.wafer:
        notes.append(f"{origin} has no WIR, so its sublot names its wafer.")
    if parts.is_strip_test:
        notes.append(f"{origin} is of strip test: the parts at one x and y are different chips.")
    tests = find_tests(origin, results, records["PMR"])
    check_shape(origin, 0, len(tests))
    check_results(origin, len(parts) * len(tests))
    scores = gather(results, tests, parts, bounds)
    for n, (test, values, failures) in enumerate(
        zip(tests, scores.values, scores.failures, strict=True)
    ):
        mark_bare_failures(test.spec, values, failures)
        if not test.limits_vary:
            tests[n] = replace(test, spec=as_applied(test, values, failures, parts.passed))
    if bounds.lost:
        notes.append(
            f"Left out {counted(bounds.lost, 'part')} of {origin} with no closing record (PRR)."
        )
    elif scores.strays:
        notes.append(f"Left out {counted(scores.strays, 'result')} outside any part of {origin}.")
    if not closed:
        notes.append(f"{origin} has no closing record, so it may not hold the whole lot.")
    has_no_wafer = wafer and not (len(records["WIR"]) or parts.is_named_by_header)
    named_by = field if parts.is_named_by_header else "none" if has_no_wafer else None
    found = StdfLayout(strips=parts.is_strip_test or None, wafer=named_by)
    return StdfFile(header, about["LOT_ID"], parts, notes, tests, scores, found)


def _header(origin: str, lot: Mapping[str, Any], records: Mapping[str, pa.Table]) -> Datalog:
    code = lot["RTST_COD"] or ""
    retests = int(code) if code.isdecimal() else int(code.upper() == "Y")
    geometry = _geometry(first_fields(records["WCR"]))
    return Datalog(
        origin,
        step=step_name(lot["TEST_COD"], lot["TST_TEMP"]),
        sublot=lot["SBLOT_ID"] or "",
        program=lot["JOB_NAM"],
        revision=lot["JOB_REV"],
        geometry=geometry,
        started=lot["START_T"] or 0,
        earlier_runs=retests or int(len(records["RDR"]) > 0),
        part_type=lot["PART_TYP"],
        mode=lot["MODE_COD"] and lot["MODE_COD"].upper(),
        is_cut=not len(records["MRR"]),
        own_axes={axis: way for axis in AXES if (way := getattr(geometry, axis))},
    )


def _geometry(wafer: Mapping[str, Any]) -> Geometry:
    def direction(name: str, allowed: str) -> Any:
        letter = (wafer[name] or " ").upper()
        return _DIRECTIONS.get(letter) if letter in allowed else None

    def size(name: str) -> float | None:
        length = (wafer[name] or 0) * _MILLIMETRES.get(wafer["WF_UNITS"], 0)
        return float(f"{length:.6g}") if 0 < length < inf else None

    axes = direction("POS_X", "LR"), direction("POS_Y", "UD")
    centre = wafer["CENTER_X"], wafer["CENTER_Y"]
    return Geometry(
        *axes,
        direction("WF_FLAT", "UDLR"),
        size("DIE_WID"),
        size("DIE_HT"),
        centre=None if {None, NO_COORDINATE}.intersection(centre) else centre,
    )


def datalog_tables(datalogs: Sequence[StdfFile]) -> list[Table]:
    """A row for each part record, and each test under one name in all the tables."""
    tests = with_common_texts([datalog.tests for datalog in datalogs])
    datalogs = [replace(datalog, tests=own) for datalog, own in zip(datalogs, tests, strict=True)]
    by_number = defaultdict(set)
    for datalog in datalogs:
        for test in datalog.tests:
            by_number[test.number].add((test.kind, test.spec.title or ""))
    vary = any(test.limits_vary for own in tests for test in own)
    each = [always_run(d.tests, d.scores.values, d.parts.passed) for d in datalogs if vary]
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
        origin,
        columns,
        lines,
        "part",
        notes=notes,
        datalog=datalog.header,
        part_flags=flags,
        found=Found(stdf=datalog.found),
    )
