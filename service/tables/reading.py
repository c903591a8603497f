"""Files to chips, and to their later verdicts."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from service.store.artifact import Profile, Source, Training
from service.tables.chips import OutcomeFile, Outcomes, ScoringChips, TrainingChips
from service.tables.datasets import outcome_set, parse_limits, scoring_set, training_set
from service.tables.files import read_rows, read_tables

# Arrow's own allocator asks for huge pages, and clearing them took as long as parsing the file.
pa.set_memory_pool(pa.system_memory_pool())


def read_training_chips(
    paths: Sequence[Path],
    *,
    label: str | None = None,
    accept: str | None = None,
    tests: Sequence[str] | None = None,
    exclude: Sequence[str] | None = None,
    limits: Path | None = None,
    encoding: str | None = None,
    outcomes: OutcomeFile | None = None,
) -> TrainingChips:
    """The files as one set, matched by column name."""
    given = parse_limits(*read_rows(limits, encoding)) if limits else []
    later, later_sources = _read_outcomes(outcomes, encoding) if outcomes else (None, [])
    tables, sources = read_tables(paths, encoding)
    chips = training_set(
        tables,
        label=label,
        accept=accept,
        tests=tests or (),
        exclude=exclude or (),
        limits=given,
        outcomes=later,
    )
    del tables
    pa.default_memory_pool().release_unused()  # the fit needs the room
    if len({source.sha256 for source in sources}) < len(sources):
        chips.notes.append("Some of the files are identical, so their chips count more than once.")
    return replace(chips, sources=sources + later_sources)


def read_chips_to_score(
    paths: Sequence[Path],
    profiles: Sequence[Profile],
    required: Collection[str],
    *,
    label: str | None = None,
    accept: str | None = None,
    encoding: str | None = None,
    trained_on: Training | None = None,
    outcomes: OutcomeFile | None = None,
) -> ScoringChips:
    """Every chip's scores for these tests. A file that states another unit is refused.

    The label and the good value that the model was `trained_on` hold in a file that has them.
    """
    later = read_outcomes(outcomes, encoding) if outcomes else None
    tables, _ = read_tables(paths, encoding)
    return scoring_set(
        tables,
        profiles,
        required,
        label=label,
        accept=accept,
        trained_on=trained_on,
        outcomes=later,
    )


def read_outcomes(file: OutcomeFile, encoding: str | None = None) -> Outcomes:
    return _read_outcomes(file, encoding)[0]


def _read_outcomes(file: OutcomeFile, encoding: str | None) -> tuple[Outcomes, list[Source]]:
    tables, sources = read_tables([file.path], encoding)
    return outcome_set(tables, file), sources
