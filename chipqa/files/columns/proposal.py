"""What each column of some tables is. It is the same, whatever the chips are read for.

A role is taken from the user's options or layout, or else from the model's training, and only
failing those is it guessed.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import or_
from typing import Any, Literal

from chipqa.core.errors import InputError
from chipqa.core.specs import OPEN, Bounds, TestSpec
from chipqa.core.verdicts import Verdicts, good_values
from chipqa.files.cells import is_number
from chipqa.files.columns.headerless import with_names
from chipqa.files.columns.identity import Fields, bin_columns, identity_columns, is_bin
from chipqa.files.columns.known import tests_in, with_known_roles
from chipqa.files.columns.label_search import find_label, label_of_list
from chipqa.files.columns.labels import Label, check_ones
from chipqa.files.columns.matching import MatchedColumn, match_columns
from chipqa.files.columns.places import with_places
from chipqa.files.columns.roles import Roles, is_pass_fail_test
from chipqa.files.columns.specs import stated_ranges
from chipqa.files.layout import Found
from chipqa.files.names import key
from chipqa.files.numbers import as_pass_fail, logs_verdicts
from chipqa.files.options import Expected, ReadOptions
from chipqa.files.table import Column, Table
from chipqa.store.artifact import Training


@dataclass(frozen=True)
class Clues:
    """All that is known before the files are looked at."""

    options: ReadOptions
    found: Found = field(default_factory=Found)
    expected: Expected = field(default_factory=Expected)
    limited: Collection[str] = ()  # the columns that the user gives limits to
    id_name: str | None = None  # of the id that later verdicts go by
    # Of later verdicts, which may name a die many times. Returns may have no label.
    later: Literal["verdicts", "returns"] | None = None


@dataclass(frozen=True)
class Proposed:
    """One table, with names for its columns if it had none."""

    table: Table
    verdicts: Verdicts
    label: Label | None = None
    is_guess: bool = False  # which of the label's values means good
    doubt: InputError | None = None  # about the label, which then gives no verdicts
    identity: Fields = field(default_factory=dict)
    bins: Fields = field(default_factory=dict)


@dataclass(frozen=True)
class Proposal:
    files: Sequence[Proposed]
    expected: dict[MatchedColumn, TestSpec]  # the model's tests, which a file may lack
    columns: Sequence[MatchedColumn]  # all the others, but for the labels
    non_tests: dict[MatchedColumn, str]  # and what each is
    limits: dict[MatchedColumn, set[Bounds]]  # of the tests, placeholders aside

    @property
    def tables(self) -> list[Table]:
        return [file.table for file in self.files]

    @cached_property
    def matched(self) -> dict[Column, MatchedColumn]:
        return {part: c for c in (*self.expected, *self.columns) for part in c.parts.values()}

    @property
    def notes(self) -> list[str]:
        return [note for table in self.tables for note in table.notes]

    @property
    def verdicts(self) -> Verdicts:
        return Verdicts.joined([file.verdicts for file in self.files])

    def roles(self, file: Proposed) -> Iterator[tuple[Column, str, MatchedColumn | None]]:
        """Each of its columns, with its role as a layout would state it."""
        fields = {column: name for name, column in file.identity.items()}
        for column in file.table.columns:
            own = self.matched.get(column)
            if own not in self.non_tests:
                yield column, "test" if own else "label", own
            elif column.role == "temperature":
                yield column, column.role, own
            else:
                yield column, fields.get(column, "bin" if is_bin(column) else "ignore"), own

    def found(self) -> dict[str, Any]:
        """The layout, for a model to keep."""
        found = reduce(or_, (file.table.found | self._found_in(file) for file in self.files))
        return found.model_dump(mode="json", exclude_defaults=True)

    def _found_in(self, file: Proposed) -> Found:
        columns, placeholders = dict[str, Any](), {}
        for column, role, own in self.roles(file):
            name, spec = column.name, column.spec
            if role == "ignore" and own and own.is_empty:  # so it showed nothing
                continue
            columns[name] = role
            if own and spec.bounds not in (OPEN, *self.limits.get(own, ())):
                placeholders[name] = [spec.low_limit, spec.high_limit]
        names = [] if file.table.headed else [column.name for column in file.table.columns]
        return Found(names=names, columns=columns, placeholders=placeholders)


def propose(tables: Sequence[Table], clues: Clues) -> Proposal:
    files = _doubting_ones([_labelled(table, clues) for table in tables if len(table)])
    own_tests = [tests_in(file.table, clues.expected.tests) for file in files]
    known = clues.found.places
    for n in sorted(range(len(files)), key=lambda n: -len(files[n].table)):  # it shows the most
        files[n] = _placed(files[n], own_tests[n].values(), known, clues)
        known |= {key(c.name) for c in files[n].table.columns if c.role in ("x", "y")}
    tables = [file.table for file in files]

    expected = {MatchedColumn(tables): test for test in clues.expected.tests}
    taken = {file.label.column for file in files if file.label}
    for table, own in zip(tables, own_tests, strict=True):
        taken.update(own.values())
        for column, test in expected.items():
            column.parts |= {table: own[test.name]} if test.name in own else {}
    columns = match_columns(tables, taken)
    present = [column for column in expected if column.parts]
    roles = Roles(tables, [*present, *columns], Verdicts.joined(list(map(_likely, files))))
    limited = {table.find(name) for table in tables for name in clues.limited}
    non_tests = roles.non_tests([c for c in columns if limited.intersection(c.parts.values())])
    non_tests = {column: why for column, why in non_tests.items() if column not in expected}

    limits = {column: roles.limits(column) for column in columns if column not in non_tests}
    for column in present:  # on a dead wafer, the model's own limits may look like placeholders
        limits[column] = roles.limits(column) | (stated_ranges(column) & {expected[column].bounds})
    taken.update(part for column in limits for part in column.parts.values())
    for n, file in enumerate(files):
        label = file.label.column if file.label and not file.doubt else None
        bins = bin_columns(file.table, label, clues.expected.bin_column)
        files[n] = replace(
            file, identity=identity_columns(file.table, taken, clues.id_name), bins=bins
        )
    return Proposal(files, expected, columns, non_tests, limits)


def _labelled(table: Table, clues: Clues) -> Proposed:
    options, expected, doubt = clues.options, clues.expected, None
    if not table.headed:
        try:
            table = with_names(table, options, expected, clues.found.names)
        except InputError as error:
            if expected.tests:  # whose scores could then be any of the columns
                raise
            doubt = error
    chosen = {"label": options.label, "chip_id": clues.id_name and table.find(clues.id_name)}
    overruled = {role for role, column in chosen.items() if column}
    table = _with_pass_fail(with_known_roles(table, clues.found, overruled), expected.tests)
    file = Proposed(table, Verdicts.unknown(len(table)), doubt=doubt)
    try:
        if not doubt and (label := _label(table, clues)):
            file = replace(file, label=label)
            accept = options.accept or _trained_accept(label, expected.training)
            return replace(file, verdicts=label.read(accept), is_guess=accept is None)
    except InputError as error:
        return replace(file, doubt=error)
    return file


def _label(table: Table, clues: Clues) -> Label | None:
    options, training = clues.options, clues.expected.training
    if clues.later == "returns" and (options.label, options.accept) == (None, None):
        return label_of_list(table)
    if not table.headed:
        return Label(table, column) if (column := table.find("label")) else None
    is_stated = options.label or any(column.role == "label" for column in table.columns)
    if training and not is_stated and (column := table.find(training.label)):
        return Label(table, column)
    tests = [*options.tests, *options.exclude, *clues.limited]
    tests += (test.name for test in clues.expected.tests)
    return find_label(table, options.label, options.accept, tests)


def _trained_accept(label: Label, training: Training | None) -> str | None:
    """A file of bad chips only lacks the good value, but holds others of its kind."""
    if not training or label.table.find(training.label) is not label.column:
        return None
    are_codes = all(map(is_number, [*good_values(training.accept), *label.values]))
    return training.accept if are_codes or label.has(training.accept) else None


def _doubting_ones(files: list[Proposed]) -> list[Proposed]:
    """Whether 1 means good shows in all the files together, as one may be of a dead wafer."""
    try:
        if guessed := [file for file in files if file.is_guess]:
            labels = [file.label for file in guessed if file.label]
            check_ones(labels, Verdicts.joined([file.verdicts for file in guessed]))
    except InputError as error:
        return [
            Proposed(f.table, Verdicts.unknown(len(f.table)), f.label, doubt=error)
            if f.is_guess
            else f
            for f in files
        ]
    return files


def _likely(file: Proposed) -> Verdicts:
    """The likely verdicts. Where the good value is in doubt, most chips are likely to be good."""
    if file.doubt and file.label:
        with suppress(InputError):
            each = map(file.label.read, file.label.values)
            return max(each, key=lambda own: int(own.good.sum()), default=file.verdicts)
    return file.verdicts


def _placed(file: Proposed, tests: Collection[Column], known: set[str], clues: Clues) -> Proposed:
    """The file, with roles for the tests that the user names, and for the dies' places."""
    table, taken = file.table, {*tests, *([file.label.column] if file.label else [])}
    named = set(filter(None, map(table.find, clues.options.tests))) - taken
    table = table.with_columns({column: replace(column, role="test") for column in named})
    passed = None if clues.later or table.is_stdf else ~_likely(file).bad
    return replace(file, table=with_places(table, taken, known, passed))


def _with_pass_fail(table: Table, expected: Sequence[TestSpec]) -> Table:
    """A test may log `PASS` and `FAIL`. A model's other tests are in its units, unless stated."""
    specs, read = {key(test.name): test for test in expected}, {}
    for column in table.columns:
        if spec := specs.get(key(column.name)):
            is_test = spec.bounds == (1, 1)
            read[column] = replace(
                column, spec=replace(column.spec, unit=column.spec.unit or spec.unit)
            )
        else:
            is_test = column.role == "test" if column.role else is_pass_fail_test(table, column)
        if is_test and logs_verdicts(column):
            read[column] = replace(as_pass_fail(column), role="test")
    return table.with_columns(read)
