"""Files and frames to chips: to train on, for a model to decide, or as later verdicts."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from chipqa.core.chips import Chips, Origin, SourceFile
from chipqa.core.errors import InputError, parameter, renamed
from chipqa.core.text import listed
from chipqa.files.datasets import (
    dies_by_wafer,
    joined,
    limits_of_mapping,
    outcome_set,
    parse_limits,
    scoring_set,
    training_set,
)
from chipqa.files.layout import Layout, WaferLayout, with_short_lots
from chipqa.files.options import Expected, FilePath, ReadOptions, Source
from chipqa.files.sources import (
    as_tables,
    header_of,
    read_content,
    read_each,
    read_rows,
    read_tables,
)
from chipqa.files.table import Table, layout_error
from chipqa.files.units import check_unit
from chipqa.model.datalogs import decide_chips

_DEFAULTS = ReadOptions()


class Files(NamedTuple):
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


def records_in(files: Files, axes: WaferLayout, expected: Expected, options: ReadOptions) -> Chips:
    """For a model to decide, with a row for each time that a chip was tested."""
    return _from(files, scoring_set(_overruled(files, axes), expected, options))


def standing_for(records: Chips, expected: Expected) -> Chips:
    """Each chip once. Where nothing orders two results, one that this model rejects stands."""
    if (model := expected.model) is None:
        return records.last_results()
    return records.last_results(lambda own: ~decide_chips(model, own).accepted)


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
        chips = _finished(chips.last_results(), files, options, None)

    @lru_cache(maxsize=1)  # a caller may take one wafer after another
    def read_for(expected: Expected) -> Chips:
        is_same = layout_for(options, expected) == files.layout
        own = files if is_same else _read(source, options, expected)
        return _to_decide(own, options, later, expected)

    origin = Origin(read_for, len(chips), np.arange(len(chips)), _checksums(chips))
    object.__setattr__(chips, "origin", origin)
    return chips


def for_model(chips: Chips, expected: Expected) -> Chips:
    """Chips that were read already, as `read_to_decide` would have given them."""
    origin = chips.origin
    if origin and np.array_equal(origin.checksums, _checksums(chips)):
        again = origin.read(expected)
        if np.array_equal(origin.rows, np.arange(origin.total)):
            return again
        if len(again) != origin.total:
            raise InputError(
                f"the model finds {len(again):,} chips in these files, and not {origin.total:,}; "
                "read them with its layout and label before you take some"
            )
        return again.take(origin.rows)
    units = {test.name: test.unit for test in chips.tests}
    for test in expected.tests:
        check_unit("the table", test, units.get(test.name))
    if lacking := [name for name in expected.required if name not in units]:
        raise InputError(f"the chips have no {listed(sorted(lacking))}, which the model needs")
    return chips.with_tests_first(expected.tests)


def _checksums(chips: Chips) -> NDArray[np.uint64]:
    """One for each chip, which a changed or a moved score changes."""
    words = np.ascontiguousarray(chips.scores).view(np.uint32)
    weights = np.random.default_rng(0).integers(2**63, size=words.shape[1], dtype=np.uint64)
    sums: NDArray[np.uint64] = np.einsum("cw,w->c", words, weights)
    return sums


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


def read_dies(source: Source) -> dict[tuple[str | None, ...], list[tuple[int, int]]]:
    """A list of dies, as their places by lot, wafer and file."""
    return dies_by_wafer(_read(source, _DEFAULTS).tables)


def layout_for(options: ReadOptions, expected: Expected | None) -> Layout:
    remembered = expected.training.layout if expected and expected.training else None
    return Layout.stated(None if options.layout is None else Path(options.layout), remembered)


def _read(source: Source, options: ReadOptions, expected: Expected | None = None) -> Files:
    layout = layout_for(options, expected)
    if options.step is None:
        return Files(*read_tables(source, options.encoding, layout), layout)
    read = read_each(source, partial(read_content, encoding=options.encoding, layout=layout))
    found = [(file, each) for file, inside in read for content in inside for each in content]
    if any(header_of(each).program == options.step for _, each in found):
        found = [(file, each) for file, each in found if header_of(each).program == options.step]
    step = _step_called(options.step, {header_of(each).step for _, each in found})
    found = [(file, each) for file, each in found if header_of(each).step == step]
    names = list(dict.fromkeys(file for file, _ in found if file))
    return Files(as_tables([each for _, each in found], layout), names, layout)


def _step_called(name: str, steps: Collection[str | None]) -> str | None:
    """Files of one step may be called anything. `hot` and `125` both choose `HOT at 125`."""
    stated = sorted(filter(None, steps))
    exact = [step for step in stated if step.casefold() == name.casefold()]
    partly = [step for step in stated if name.casefold() in step.casefold().split()]
    chosen = list(steps) if len(steps) == 1 else exact or partly
    if len(chosen) != 1:
        raise InputError(
            f"{parameter('step')} must name one of the files' steps, which are "
            f"{listed(map(repr, stated))}{', and none' * (None in steps)}; to call a step "
            f"{name!r}, give only its files"
        )
    return chosen[0]


def _later(options: ReadOptions, layout: Layout) -> Chips | None:
    """The layout is not of this file, but its lots may have the same long names."""
    if options.labels is None:
        return None
    tables, names = read_tables(options.labels, options.encoding)
    if pattern := layout.lot.pattern:
        tables = [with_short_lots(table, pattern, strict=False) for table in tables]
    label, accept = options.outcome_label, options.outcome_accept
    return _outcomes(Files(tables, names, layout), label, accept, options.unlisted == "good")


def _outcomes(files: Files, label: str | None, accept: str | None, returns: bool) -> Chips:
    with renamed(label="outcome_label", accept="outcome_accept"):
        return _from(files, outcome_set(files.tables, label, accept, returns))


def _to_train(files: Files, options: ReadOptions, later: Chips | None) -> Chips:
    for name in files.layout.columns:
        if not any(table.find(name) for table in files.tables):
            raise layout_error(f"the layout names a column {name!r}, which no file has")
    if isinstance(options.limits, Mapping):
        given = limits_of_mapping(options.limits)
    else:
        limits = options.limits or ()
        paths = [limits] if isinstance(limits, str | PathLike) else limits
        given = [row for p in paths for row in parse_limits(*read_rows(Path(p), options.encoding))]
    records = training_set(files.tables, options, given, later)
    chips = _finished(records.last_results(), files, options, later)
    has_copies = len({file.sha256 for file in files.names}) < len(files.names)
    if has_copies and len(chips) == sum(map(len, files.tables)):
        return chips.noting("Some of the files are identical, so their chips count more than once.")
    return chips


def _to_decide(
    files: Files, options: ReadOptions, later: Chips | None, expected: Expected
) -> Chips:
    tables = _overruled(files, layout_for(options, None).wafer)
    records = scoring_set(tables, expected, options, later)
    return _finished(standing_for(records, expected), files, options, later)


def _overruled(files: Files, given: WaferLayout) -> Sequence[Table]:
    """A layout that comes with the files settles their axes, and a remembered one does not."""
    return [replace(table, datalog=given.overruling(table.datalog)) for table in files.tables]


def _finished(chips: Chips, files: Files, options: ReadOptions, later: Chips | None) -> Chips:
    if later is None:
        return _from(files, chips)
    chips = joined(chips, later, unlisted_good=options.unlisted == "good")
    return _from(files._replace(names=[*files.names, *later.reading.files]), chips)


def _from(files: Files, chips: Chips) -> Chips:
    reading = replace(chips.reading, files=files.names, layout=files.layout.as_data())
    return replace(chips, reading=reading)
