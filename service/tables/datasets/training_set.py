"""Tables to one set of training chips."""

from collections.abc import Mapping, Sequence

import numpy as np

from service.errors import InputError
from service.model.arrays import Flags, Floats
from service.tables.cells import meaning
from service.tables.chips import Labels, TrainingChips
from service.tables.columns.label_search import labelled
from service.tables.columns.labels import Label, joined_labels
from service.tables.columns.roles import EMPTY, TEXT, sort_columns
from service.tables.datasets.missing import choose_tests, complete_chips
from service.tables.datasets.specs import joined_spec
from service.tables.names import key
from service.tables.numbers import joined_numbers, side_by_side
from service.tables.table import Table
from service.text import counted, listed


def training_set(
    tables: Sequence[Table], label: str | None, accept: str | None, tests: Sequence[str] | None
) -> TrainingChips:
    notes = [note for table in tables for note in table.notes]
    found = [_label_of(table, label, accept, tests or ()) for table in tables if len(table)]
    tables = [each.table for each in found]
    by_table = [each.read(accept) for each in found]
    labels = joined_labels(by_table)
    _check_classes(found, labels, accept, notes)

    names = _named_tests(found, tests) if tests else _found_tests(found, by_table, notes)
    scores = {name: joined_numbers(tables, name) for name in names}
    if not tests:
        scores = _without_constants(scores, labels.good | labels.bad, notes)
        names, reasons = choose_tests(scores, labels)
        scores = {name: scores[name] for name in names}
        notes += reasons
    kept, left_out = complete_chips(scores, labels)
    if not tests and left_out:
        scores = _without_constants(scores, kept, notes)
        kept, left_out = complete_chips(scores, labels)
    if constant := [name for name, values in scores.items() if _is_constant(values, kept)]:
        raise InputError(f"every chip has the same {listed(constant)}; leave that out of --tests")

    specs = [joined_spec(tables, name, notes) for name in scores]
    if titles := [f"{test.name} is {test.title!r}" for test in specs if test.title]:
        notes.append(f"Test {listed(titles, 100)}.")
    matrix, good = side_by_side(list(scores.values())), labels.good
    if not kept.all():
        scores.clear()
        matrix, good = matrix[kept], good[kept]
    return TrainingChips(specs, matrix, good, labels.column, labels.accept, [], left_out, notes)


def _label_of(table: Table, label: str | None, accept: str | None, tests: Sequence[str]) -> Label:
    table, found = labelled(table, label, accept, tests)
    if found is None:
        raise InputError(
            f"no column of {table.origin} says which chips were good; add one, or name it with "
            f"--label COLUMN. Its columns are {listed(column.name for column in table.columns)}"
        )
    return found


def _check_classes(
    found: Sequence[Label], labels: Labels, accept: str | None, notes: list[str]
) -> None:
    names = {key(each.column.name): each.column.name for each in found}
    if accept is not None and len(names) > 1:
        raise InputError(
            f"the files have different labels ({listed(names.values())}), in which --accept could "
            "mean opposite things; give the label one name in all of them"
        )
    values = list(dict.fromkeys(value for each in found for value in each.values))
    if not (labels.good.any() and labels.bad.any()):
        raise InputError(
            f"no chip is {'bad' if labels.good.any() else 'good'}: the label {labels.column!r} "
            f"holds {listed(map(repr, values)) or 'nothing'}, and {labels.accept!r} means good. "
            "Training needs chips of both kinds; check --label and --accept"
        )
    bad = [value for value in values if meaning(value) != meaning(labels.accept)]
    if accept is not None and len(set(map(meaning, bad))) > 1:
        notes.append(f"Every other {labels.column} counts as bad: {listed(map(repr, bad))}.")
    if unlabelled := int(np.count_nonzero(~(labels.good | labels.bad))):
        notes.append(
            f"Left out {counted(unlabelled, 'chip')} with no {labels.column}, "
            "so neither good nor bad."
        )


def _named_tests(found: Sequence[Label], tests: Sequence[str]) -> list[str]:
    columns = [found[0].table.column(test) for test in tests]
    if found[0].column in columns:
        raise InputError(f"{found[0].column.name!r} is the label; leave it out of --tests")
    if len(set(columns)) < len(columns):
        raise InputError(f"--tests names a test twice in {listed(tests)}; name each once")
    return [column.name for column in columns]


def _found_tests(found: Sequence[Label], labels: Sequence[Labels], notes: list[str]) -> list[str]:
    """The columns that are tests in every table."""
    names: dict[str, str] = {}
    roles: dict[str, list[tuple[int, str | None]]] = {}
    for label, its_labels in zip(found, labels, strict=True):
        for column, role in sort_columns(label.table, label.column, its_labels).items():
            name = names.setdefault(key(column.name), column.name)
            roles.setdefault(name, []).append((len(label.table), role))
    tests, others = [], {}
    for name, seen in roles.items():
        # The largest table decides. Text in one and numbers in another is a test with words in it.
        _, role = max(seen, key=lambda each: (each[1] not in (TEXT, EMPTY), each[0]))
        if role is None and len(seen) >= len(found):
            tests.append(name)
        elif role != EMPTY:
            others[name] = role or "not in every file"
    passed_over = listed((f"{name} ({role})" for name, role in others.items()), 20)
    if not tests:
        raise InputError(
            f"found no test in {listed(label.table.origin for label in found)}"
            + (f", only {passed_over}" if others else "")
            + "; name the tests with --tests A,B"
        )
    if others:
        notes.append(f"Not used as tests: {passed_over}.")
    return tests


def _is_constant(values: Floats, chips: Flags) -> bool:
    for size in (1_000, len(values)):  # most tests vary at once
        seen = values[:size][chips[:size] & np.isfinite(values[:size])]
        if len(seen) and seen.min() < seen.max():
            return False
    return True


def _without_constants(
    scores: Mapping[str, Floats], chips: Flags, notes: list[str]
) -> dict[str, Floats]:
    varied = {name: values for name, values in scores.items() if not _is_constant(values, chips)}
    constant = listed(name for name in scores if name not in varied)
    if not varied:
        raise InputError(f"no test tells the chips apart: all have the same {constant}, or none")
    if constant:
        notes.append(f"Left out {constant}: constant or empty.")
    return varied
