"""Files and frames to chips: to train on, for a model to decide, or as later verdicts."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from chipqa.core.chips import Chips, Origin, SourceFile
from chipqa.core.errors import InputError, renamed
from chipqa.core.text import listed
from chipqa.files.columns import Clues, propose, with_places
from chipqa.files.datasets import (
    chips_to_decide,
    chips_to_train_on,
    dies_by_wafer,
    joined,
    later_verdicts,
    limits_of_mapping,
    parse_limits,
)
from chipqa.files.layout import Found, Layout, WaferLayout
from chipqa.files.options import Expected, FilePath, ReadOptions, Source
from chipqa.files.rows import with_short_lots
from chipqa.files.sources import read_rows, read_tables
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
    return _to_train(files, options, _later(options, files), consume=True)


def read_to_decide(source: Source, expected: Expected, options: ReadOptions = _DEFAULTS) -> Chips:
    """Each chip once: the model's tests first, and then the files' others."""
    files = _read(source, options, expected)
    return _to_decide(files, options, _later(options, files), expected)


def records_in(files: Files, axes: WaferLayout, clues: Clues) -> Chips:
    """The chips for a model to decide, with a row for each time that one was tested."""
    # A layout that comes with the files settles their axes, and a remembered one does not.
    tables = [replace(table, datalog=axes.overruling(table.datalog)) for table in files.tables]
    return _from(files, chips_to_decide(tables, clues))


def standing_for(records: Chips, expected: Expected) -> Chips:
    """Each chip once. Where nothing orders two results, one that this model rejects stands."""
    if (model := expected.model) is None:
        return records.last_results()
    return records.last_results(lambda own: ~decide_chips(model, own).accepted)


def read_for_either(source: Source, options: ReadOptions) -> Chips:
    """Reads as `read_to_train`, but what only training would refuse is kept until training."""
    files = _read(source, options)
    later = _later(options, files)
    try:
        chips = _to_train(files, options, later)
    except InputError as error:
        if replace(options, encoding=None, layout=None) != _DEFAULTS:
            raise
        try:
            proposal = propose(files.tables, Clues(options))
            chips = chips_to_train_on(proposal, options, refusal=str(error))
        except InputError:
            raise error from None
        chips = _finished(chips.last_results(), files, options, None)

    @lru_cache(maxsize=1)  # a caller may take one wafer after another
    def read_for(expected: Expected) -> Chips:
        layout = layout_for(options, expected)
        is_same = layout.as_data() == files.layout.as_data()
        own = files._replace(layout=layout) if is_same else _read(source, options, expected)
        if is_same and any(layout.found.corrects(table.found) for table in files.tables):
            with suppress(InputError):  # the files may have gone, or changed
                again = _read(source, options, expected)
                own = again if again.names == files.names else own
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
    path = None if options.layout is None else Path(options.layout)
    return Layout.stated(path, expected.training if expected else None)


def _read(source: Source, options: ReadOptions, expected: Expected | None = None) -> Files:
    layout = layout_for(options, expected)
    return Files(*read_tables(source, options.encoding, layout, options.step), layout)


def _later(options: ReadOptions, of: Files) -> Chips | None:
    """The chips' layout is not of this file, but it may have their long lots and their pairs."""
    if options.labels is None:
        return None
    tables, names = read_tables(options.labels, options.encoding)
    if pattern := of.layout.lot.pattern:
        tables = [with_short_lots(table, pattern, strict=False) for table in tables]
    label, accept = options.outcome_label, options.outcome_accept
    largest = with_places(max(of.tables, key=len), known=of.layout.found.places)
    places = {column.name: column.role for column in largest.columns if column.role in ("x", "y")}
    layout = of.layout.model_copy(update={"found": Found.model_validate({"columns": places})})
    return _outcomes(Files(tables, names, layout), label, accept, options.unlisted == "good")


def _outcomes(files: Files, label: str | None, accept: str | None, returns: bool) -> Chips:
    with renamed(label="outcome_label", accept="outcome_accept"):
        return _from(
            files, later_verdicts(files.tables, label, accept, returns, files.layout.found)
        )


def _to_train(
    files: Files, options: ReadOptions, later: Chips | None, *, consume: bool = False
) -> Chips:
    for name in files.layout.columns:
        if not any(table.find(name) for table in files.tables):
            raise layout_error(f"the layout names a column {name!r}, which no file has")
    if isinstance(options.limits, Mapping):
        given = limits_of_mapping(options.limits)
    else:
        limits = options.limits or ()
        paths = [limits] if isinstance(limits, str | PathLike) else limits
        given = [row for p in paths for row in parse_limits(*read_rows(Path(p), options.encoding))]
    clues = Clues(options, limited=[row.test for row in given], id_name=_id_name(later))
    proposal = propose(files.tables, clues)
    records = chips_to_train_on(proposal, options, given, consume=consume)
    chips = _finished(records.last_results(), files, options, later)
    has_copies = len({file.sha256 for file in files.names}) < len(files.names)
    if has_copies and len(chips) == sum(map(len, files.tables)):
        return chips.noting("Some of the files are identical, so their chips count more than once.")
    return chips


def _to_decide(
    files: Files, options: ReadOptions, later: Chips | None, expected: Expected
) -> Chips:
    clues = Clues(options, files.layout.found, expected, id_name=_id_name(later))
    records = records_in(files, layout_for(options, None).wafer, clues)
    return _finished(standing_for(records, expected), files, options, later)


def _id_name(later: Chips | None) -> str | None:
    return None if later is None else later.reading.id_column


def _finished(chips: Chips, files: Files, options: ReadOptions, later: Chips | None) -> Chips:
    if later is None:
        return _from(files, chips)
    chips = joined(chips, later, unlisted_good=options.unlisted == "good")
    return _from(files._replace(names=[*files.names, *later.reading.files]), chips)


def _from(files: Files, chips: Chips) -> Chips:
    reading = replace(chips.reading, files=files.names, layout=files.layout.as_data())
    return replace(chips, reading=reading)
