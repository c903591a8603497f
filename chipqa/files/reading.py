"""Files and frames to chips: to train on, for a model to decide, or as later verdicts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from chipqa.core.chips import Chips, SourceFile
from chipqa.core.errors import InputError, renamed
from chipqa.files.datasets import (
    joined,
    limits_of_mapping,
    outcome_set,
    parse_limits,
    scoring_set,
    training_set,
)
from chipqa.files.layout import Layout, with_short_lots
from chipqa.files.options import Expected, FilePath, ReadOptions, Source
from chipqa.files.sources import read_rows, read_tables
from chipqa.files.table import Table, layout_error

_DEFAULTS = ReadOptions()


class _Files(NamedTuple):
    tables: Sequence[Table]
    names: Sequence[SourceFile]
    layout: Layout


def read_to_train(source: Source, options: ReadOptions = _DEFAULTS) -> Chips:
    """All the files as one set, matched by column name, with each chip once."""
    files = _read(source, options)
    return _to_train(files, options, _later(options, files.layout))


def read_to_decide(source: Source, expected: Expected, options: ReadOptions = _DEFAULTS) -> Chips:
    """Each chip once: the model's tests first, and then the files' others."""
    files = _read(source, options, expected)
    return _to_decide(files, options, _later(options, files.layout), expected)


def read_records(source: Source, expected: Expected, options: ReadOptions = _DEFAULTS) -> Chips:
    """As `read_to_decide`, with a row for each time that a chip was tested."""
    files = _read(source, options, expected)
    return _from(files, scoring_set(files.tables, expected, options))


def read_for_either(source: Source, options: ReadOptions) -> Chips:
    """As `read_to_train`, but what only training would refuse is kept until training."""
    files = _read(source, options)
    later = _later(options, files.layout)
    try:
        chips = _to_train(files, options, later)
    except InputError as error:
        if replace(options, encoding=None, layout=None) != _DEFAULTS:
            raise
        try:
            chips = training_set(files.tables, options, [], None, unlabelled=str(error))
        except InputError:
            raise error from None
        chips = _finished(chips, files, options, None)

    def for_model(expected: Expected) -> Chips:
        is_same = _layout(options, expected) == files.layout
        own = files if is_same else _read(source, options, expected)
        return _to_decide(own, options, later, expected)

    object.__setattr__(chips, "for_model", for_model)
    return chips


def read_outcomes(
    source: Source,
    *,
    label: str | None = None,
    accept: str | None = None,
    returns: bool = False,
    encoding: str | None = None,
    layout: FilePath | None = None,
) -> Chips:
    """Later verdicts, as chips with a label and no tests. `returns` may have no label."""
    files = _read(source, ReadOptions(encoding=encoding, layout=layout))
    return _outcomes(files, label, accept, returns)


def _layout(options: ReadOptions, expected: Expected | None) -> Layout:
    remembered = expected.training.layout if expected and expected.training else None
    return Layout.stated(None if options.layout is None else Path(options.layout), remembered)


def _read(source: Source, options: ReadOptions, expected: Expected | None = None) -> _Files:
    layout = _layout(options, expected)
    return _Files(*read_tables(source, options.encoding, layout), layout)


def _later(options: ReadOptions, layout: Layout) -> Chips | None:
    """The layout is not of this file, but its lots may have the same long names."""
    if options.labels is None:
        return None
    tables, names = read_tables(options.labels, options.encoding)
    if pattern := layout.lot.pattern:
        tables = [with_short_lots(table, pattern, strict=False) for table in tables]
    label, accept = options.outcome_label, options.outcome_accept
    return _outcomes(_Files(tables, names, layout), label, accept, options.unlisted == "good")


def _outcomes(files: _Files, label: str | None, accept: str | None, returns: bool) -> Chips:
    with renamed(label="outcome_label", accept="outcome_accept"):
        return _from(files, outcome_set(files.tables, label, accept, returns))


def _to_train(files: _Files, options: ReadOptions, later: Chips | None) -> Chips:
    for name in files.layout.columns:
        if not any(table.find(name) for table in files.tables):
            raise layout_error(f"the layout names a column {name!r}, which no file has")
    if isinstance(options.limits, Mapping):
        given = limits_of_mapping(options.limits)
    else:
        path = options.limits
        given = parse_limits(*read_rows(Path(path), options.encoding)) if path else []
    chips = _finished(training_set(files.tables, options, given, later), files, options, later)
    has_copies = len({file.sha256 for file in files.names}) < len(files.names)
    if has_copies and len(chips) == sum(map(len, files.tables)):
        return chips.noting("Some of the files are identical, so their chips count more than once.")
    return chips


def _to_decide(
    files: _Files, options: ReadOptions, later: Chips | None, expected: Expected
) -> Chips:
    return _finished(scoring_set(files.tables, expected, options, later), files, options, later)


def _finished(records: Chips, files: _Files, options: ReadOptions, later: Chips | None) -> Chips:
    chips = records.last_results()
    if later is None:
        return _from(files, chips)
    chips = joined(chips, later, unlisted_good=options.unlisted == "good")
    return _from(files._replace(names=[*files.names, *later.reading.files]), chips)


def _from(files: _Files, chips: Chips) -> Chips:
    reading = replace(chips.reading, files=files.names, layout=files.layout.as_data())
    return replace(chips, reading=reading)
