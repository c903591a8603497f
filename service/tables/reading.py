"""Files to chips."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from service.store.artifact import Source
from service.tables.chips import Measure, ScoringChips, TrainingChips


def _table(path: Path) -> pa.Table:
    with path.open() as file:
        first = file.readline().split(",")
    names = None if first[0][0].isalpha() else [f"test{n + 1}" for n in range(len(first))]
    return pyarrow.csv.read_csv(path, pyarrow.csv.ReadOptions(column_names=names))


def read_training_chips(
    paths: Sequence[Path],
    *,
    label: str | None = None,
    accept: str | None = None,
    tests: Sequence[str] | None = None,
) -> TrainingChips:
    table = pa.concat_tables(map(_table, paths))
    label = label or table.column_names[-1]
    tests = tests or [name for name in table.column_names if name not in (label, "chip_id")]
    values = table[label].cast(pa.string()).to_numpy()
    accept = accept or ("pass" if "pass" in values else "1")
    return TrainingChips(
        [Measure(name) for name in tests],
        np.column_stack([table[name].to_numpy().astype(float) for name in tests]),
        values == accept,
        label,
        accept,
        [Source(name=p.name, sha256=hashlib.sha256(p.read_bytes()).hexdigest()) for p in paths],
    )


def read_chips_to_score(
    paths: Sequence[Path],
    tests: Sequence[str],
    *,
    label: str | None = None,
    accept: str | None = None,
) -> ScoringChips:
    table = pa.concat_tables(map(_table, paths))
    scores = np.column_stack([table[name].to_numpy().astype(float) for name in tests])
    return ScoringChips([str(n + 1) for n in range(len(scores))], scores)
