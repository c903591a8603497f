"""Files to chips: the two ways in."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from service.tables.chips import ScoringChips, TrainingChips
from service.tables.datasets.scoring_set import scoring_set
from service.tables.datasets.training_set import training_set
from service.tables.files import read_tables

# Arrow's own allocator asks for huge pages, and clearing them took as long as parsing the file.
pa.set_memory_pool(pa.system_memory_pool())


def read_training_chips(
    paths: Sequence[Path],
    *,
    label: str | None = None,
    accept: str | None = None,
    tests: Sequence[str] | None = None,
) -> TrainingChips:
    """The files as one set, matched by column name."""
    tables, sources = read_tables(paths)
    chips = training_set(tables, label, accept, tests)
    del tables
    pa.default_memory_pool().release_unused()  # the fit needs the room
    if len({source.sha256 for source in sources}) < len(sources):
        chips.notes.append("Some of the files are identical, so their chips count more than once.")
    return replace(chips, sources=sources)


def read_chips_to_score(
    paths: Sequence[Path],
    tests: Sequence[str],
    *,
    label: str | None = None,
    accept: str | None = None,
    units: Sequence[str | None] | None = None,
    trained_on: tuple[str, str] | None = None,
) -> ScoringChips:
    """Every chip's scores for these tests.

    `units` are the model's, one for each test: a file that states another is refused.
    `trained_on` is the model's label and its good value, which hold in a file that has both.
    """
    tables, _ = read_tables(paths)
    return scoring_set(tables, tests, units or [None] * len(tests), label, accept, trained_on)
