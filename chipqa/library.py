"""What `import chipqa` offers. Each function imports its own work, so serving loads none of it."""

from collections.abc import Sequence
from dataclasses import fields
from functools import cached_property
from html import escape
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

from chipqa.core.chips import Chips
from chipqa.core.errors import InputError, parameter
from chipqa.files.options import Expected, GivenBounds, ReadOptions, Source
from chipqa.model.datalogs import decide_chips
from chipqa.store.artifact import Artifact
from chipqa.store.map_folder import write_maps
from chipqa.store.repository import Repository
from chipqa.wafer.explanation import Why, whys
from chipqa.wafer.holds import Hold
from chipqa.wafer.maps import MapFormat
from chipqa.wafer.screening import Screening, screen_chips

if TYPE_CHECKING:
    import pyarrow as pa

    from chipqa.training.saving import Saved
    from chipqa.training.trainer import TrainingRun


class DecideKeywords(TypedDict, total=False):
    label: str | int | None
    accept: str | int | Sequence[str | int] | None
    encoding: str | None
    layout: str | PathLike[str] | None


class ReadKeywords(DecideKeywords, total=False):
    tests: list[str]
    exclude: list[str]
    limits: str | PathLike[str] | GivenBounds | None
    labels: Source | None
    outcome_label: str | None
    outcome_accept: str | int | Sequence[str | int] | None
    unlisted: Literal["good"] | None


class TrainKeywords(ReadKeywords, total=False):
    degree: int | None
    regularization: float | None
    l1_ratio: float
    scale: Literal["auto", "none"]
    solver: Literal["newton", "gd"]
    alpha: float | None
    iters: int | None
    threshold: float | None
    escape_cost: float | None
    max_escape_rate: float | None
    retest_band: float
    pat: float | None
    pat_tests: list[str]
    screen: float | None
    dpat: float | None
    unmeasured: Literal["accept", "reject"] | None


def read(source: Source, **options: Unpack[ReadKeywords]) -> Chips:
    """The chips of some files, or of tables of pandas, polars or Arrow: each once."""
    from chipqa.files.reading import read_for_either

    return read_for_either(source, _read_options(options))


def train(chips: Chips | Source, **options: Unpack[TrainKeywords]) -> "TrainedModel":
    """Learn which chips to accept, and measure the risk. It also takes what `read` does."""
    from chipqa.files.reading import read_to_train
    from chipqa.training import trainer
    from chipqa.training.options import Options

    settings: dict[str, Any] = dict(options)
    reading = {f.name: settings.pop(f.name) for f in fields(ReadOptions) if f.name in settings}
    checked = Options(**settings)
    arguments = [_shown(chips), *(f"{name}={_shown(value)}" for name, value in options.items())]
    if isinstance(chips, Chips):
        _refuse_reading(reading)
    else:
        chips = read_to_train(chips, _read_options(reading))
    run = trainer.train(chips, checked)
    return TrainedModel(run.artifact, run, f"chipqa.train({', '.join(arguments)})")


def load(
    folder: str | PathLike[str], name: str = "default", version: str | None = None
) -> "TrainedModel":
    """The live version, unless another is named."""
    return TrainedModel(Repository(Path(folder), name).load(version))


class TrainedModel:
    def __init__(
        self, artifact: Artifact, run: "TrainingRun | None" = None, call: str = ""
    ) -> None:
        self.artifact, self._run, self._call = artifact, run, call

    @property
    def version(self) -> str:
        return self.artifact.version

    @property
    def objection(self) -> str | None:
        """Why a model that was just trained should not go live unasked."""
        return self._run.objection if self._run else None

    def decide(self, chips: Chips | Source, **options: Unpack[DecideKeywords]) -> "pa.Table":
        """A row for each chip, with the columns of `chipqa score`."""
        from chipqa.files.output import as_arrow, decision_columns

        chips = self._chips(chips, options)
        return as_arrow(decision_columns(chips, decide_chips(self.artifact.model, chips)))

    def screen(self, chips: Chips | Source, **options: Unpack[DecideKeywords]) -> "pa.Table":
        """For whole wafers or lots: a row for each chip, with the columns of `chipqa screen`."""
        return self.screening(chips, **options).table

    def screening(self, chips: Chips | Source, **options: Unpack[DecideKeywords]) -> "Screened":
        """As `screen`, with the holds, the maps, the limits used and the reasons."""
        artifact = self.artifact
        screening = screen_chips(artifact.model, artifact.wafer_step, self._chips(chips, options))
        return Screened(screening)

    def save(
        self, folder: str | PathLike[str], name: str = "default", *, promote: bool = False
    ) -> "Saved":
        """As a version of this name, with its report. A first version goes live by itself."""
        from chipqa.training.saving import save

        how = f"model.save({str(folder)!r}, name={name!r}, promote=True)"
        return save(
            self.artifact,
            self._run,
            Repository(Path(folder), name),
            self._call,
            how,
            promote=promote,
        )

    def __repr__(self) -> str:
        from chipqa.training.summary import as_text, row

        held = [row("Held back", f"Because {self.objection}.")] if self.objection else []
        return "\n".join([row("Version", self.version), as_text(self.artifact, self._run), *held])

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"

    def _chips(self, chips: Chips | Source, options: DecideKeywords) -> Chips:
        from chipqa.files.reading import read_to_decide

        expected = Expected.by(self.artifact)
        if not isinstance(chips, Chips):
            return read_to_decide(chips, expected, _read_options(options))
        _refuse_reading(options)
        return (
            chips.for_model(expected) if chips.for_model else chips.with_tests_first(expected.tests)
        )


class Screened:
    def __init__(self, screening: Screening) -> None:
        self._screening = screening

    @property
    def table(self) -> "pa.Table":
        from chipqa.files.output import as_arrow
        from chipqa.files.screened import screened_columns

        return as_arrow(screened_columns(self._screening))

    @property
    def holds(self) -> list[Hold]:
        return self._screening.holds

    @property
    def limits(self) -> "pa.Table":
        """The dynamic PAT limits that were used on each wafer."""
        from chipqa.files.output import as_arrow
        from chipqa.files.screened import limit_columns

        return as_arrow(limit_columns(self._screening))

    def why(self, row: int) -> Why | None:
        """None unless the wafer step rejected the chip in this row of the table."""
        return self._whys.get(row)

    @cached_property
    def _whys(self) -> dict[int, Why]:
        return whys(self._screening)

    def write_maps(
        self,
        folder: str | PathLike[str],
        map_format: MapFormat = "sinf",
        *,
        device: str = "default",
        force: bool = False,
    ) -> list[Path]:
        """A held wafer gets none, and loses any that it had, unless `force` releases it."""
        return write_maps(self._screening, Path(folder), map_format, device, force=force)


def _shown(value: object) -> str:
    """An argument for the report. A table goes by its type."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_shown, value))}]"
    if isinstance(value, PathLike):
        return repr(str(value))
    is_plain = value is None or isinstance(value, str | int | float | dict)
    return repr(value) if is_plain else f"<{type(value).__name__}>"


def _read_options(keywords: Any) -> ReadOptions:
    return ReadOptions(**keywords)


def _refuse_reading(keywords: Any) -> None:
    for name in keywords:
        raise InputError(f"these chips are read already; give {parameter(name)} to `chipqa.read`")
