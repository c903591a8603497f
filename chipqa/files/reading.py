"""Files and frames to chips: to train on, for a model to decide, or as later verdicts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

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
from chipqa.files.options import Expected, FilePath, ReadOptions, Source
from chipqa.files.sources import read_rows, read_tables
from chipqa.files.table import Table

_DEFAULTS = ReadOptions()


def read_to_train(source: Source, options: ReadOptions = _DEFAULTS) -> Chips:
    """All the files as one set, matched by column name, with each chip once."""
    later = _later(options)
    return _to_train(*read_tables(source, options.encoding), options, later)


def read_to_decide(source: Source, expected: Expected, options: ReadOptions = _DEFAULTS) -> Chips:
    """Each chip once: the model's tests first, and then the files' others."""
    later = _later(options)
    return _to_decide(*read_tables(source, options.encoding), options, later, expected)


def read_records(source: Source, expected: Expected, options: ReadOptions = _DEFAULTS) -> Chips:
    """As `read_to_decide`, with a row for each time that a chip was tested."""
    tables, files = read_tables(source, options.encoding)
    return _with_files(scoring_set(tables, expected, options), files)


def read_for_either(source: Source, options: ReadOptions) -> Chips:
    """As `read_to_train`, but what only training would refuse is kept until training."""
    later, (tables, files) = _later(options), read_tables(source, options.encoding)
    try:
        chips = _to_train(tables, files, options, later)
    except InputError as error:
        if replace(options, encoding=None) != _DEFAULTS:
            raise
        try:
            chips = training_set(tables, options, [], None, unlabelled=str(error))
        except InputError:
            raise error from None
        chips = _finished(chips, files, options, None)
    object.__setattr__(chips, "for_model", partial(_to_decide, tables, files, options, later))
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
    tables, files = read_tables(source, encoding)
    with renamed(label="outcome_label", accept="outcome_accept"):
        return _with_files(outcome_set(tables, label, accept, returns), files)


def _later(options: ReadOptions) -> Chips | None:
    if options.labels is None:
        return None
    return read_outcomes(
        options.labels,
        label=options.outcome_label,
        accept=options.outcome_accept,
        returns=options.unlisted == "good",
        encoding=options.encoding,
    )


def _to_train(
    tables: Sequence[Table], files: Sequence[SourceFile], options: ReadOptions, later: Chips | None
) -> Chips:
    if isinstance(options.limits, Mapping):
        given = limits_of_mapping(options.limits)
    else:
        path = options.limits
        given = parse_limits(*read_rows(Path(path), options.encoding)) if path else []
    chips = _finished(training_set(tables, options, given, later), files, options, later)
    has_copies = len({file.sha256 for file in files}) < len(files)
    if has_copies and len(chips) == sum(map(len, tables)):
        return chips.noting("Some of the files are identical, so their chips count more than once.")
    return chips


def _to_decide(
    tables: Sequence[Table],
    files: Sequence[SourceFile],
    options: ReadOptions,
    later: Chips | None,
    expected: Expected,
) -> Chips:
    return _finished(scoring_set(tables, expected, options, later), files, options, later)


def _finished(
    records: Chips, files: Sequence[SourceFile], options: ReadOptions, later: Chips | None
) -> Chips:
    chips = records.last_results()
    if later is None:
        return _with_files(chips, files)
    chips = joined(chips, later, unlisted_good=options.unlisted == "good")
    return _with_files(chips, [*files, *later.reading.files])


def _with_files(chips: Chips, files: Sequence[SourceFile]) -> Chips:
    return replace(chips, reading=replace(chips.reading, files=files))
