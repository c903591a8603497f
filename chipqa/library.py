"""What `import chipqa` offers. Each function imports its own work, so serving loads none of it."""

import os
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import fields, replace
from html import escape
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack, cast

from chipqa.core.chips import Chips
from chipqa.core.errors import InputError, parameter
from chipqa.core.options import unknown_option
from chipqa.files.options import Expected, GivenBounds, ReadOptions, Source
from chipqa.log.errors import LogUnavailableError
from chipqa.model.datalogs import decide_chips
from chipqa.store.artifact import Artifact
from chipqa.store.products import DEFAULT, LiveModels
from chipqa.store.repository import Repository

if TYPE_CHECKING:
    import pyarrow as pa

    from chipqa.decision_log import DecisionLog
    from chipqa.files.screened import Screened
    from chipqa.training.saving import Saved
    from chipqa.training.trainer import TrainingRun

DEFAULT_LOG = "sqlite:///var/decisions.db"
MODELS_DIR = Path("model_artifacts")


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
    step: str | None


class TrainKeywords(ReadKeywords, total=False):
    degree: int | Literal["auto"] | None
    regularization: float | Literal["auto"] | None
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
    product: str | None


def read(source: Source, **options: Unpack[ReadKeywords]) -> Chips:
    """The chips of some files, or of tables of pandas, polars or Arrow: each once."""
    from chipqa.files.reading import read_for_either

    return read_for_either(source, ReadOptions(**cast(Any, options)))


def train(chips: Chips | Source, **options: Unpack[TrainKeywords]) -> "TrainedModel":
    """Learn which chips to accept, and measure the risk. It also takes what `read` does."""
    from chipqa.files.reading import read_to_train
    from chipqa.training import trainer
    from chipqa.training.options import Options

    _refuse_others(options, TrainKeywords.__annotations__)
    settings: dict[str, Any] = dict(options)
    reading = {f.name: settings.pop(f.name) for f in fields(ReadOptions) if f.name in settings}
    checked = Options(**settings)
    arguments = [_shown(chips), *(f"{name}={_shown(value)}" for name, value in options.items())]
    if isinstance(chips, Chips):
        _refuse_reading(reading)
    else:
        chips = read_to_train(chips, ReadOptions(**reading))
    run = trainer.train(chips, checked)
    return TrainedModel(run.artifact, run, f"chipqa.train({', '.join(arguments)})")


def load(
    folder: str | PathLike[str], name: str = "default", version: str | None = None
) -> "TrainedModel":
    """The live version, unless another is named."""
    repository = Repository(Path(folder), name)
    return TrainedModel(repository.load(version), repository=repository)


def compare(
    a: "TrainedModel", b: "TrainedModel", source: Source, **options: Unpack[DecideKeywords]
) -> dict[str, Any]:
    """How two versions decide the same chips, as `chipqa models compare` gives it in JSON."""
    from chipqa.monitoring.comparison import compare_files

    return compare_files(a.artifact, b.artifact, source, decide_options(options))


def open_log(
    url: str | PathLike[str] | None = None,
    models: str | PathLike[str] | LiveModels | None = None,
    *,
    create: bool = False,
    webhook: str | None = None,
    progress: Callable[[float], object] | None = lambda _: None,
) -> "DecisionLog":
    """A decision log, by its URL or its SQLite file; by default, that of CHIPQA_DECISION_LOG.

    `models` is the folder of the live ones, by default that of CHIPQA_MODELS_DIR. Only `create`
    makes a log where there is none, as an empty one would hide that it is lost.
    `progress` hears how far any migration has come. With None, a call that finds one unfinished
    after a second raises an error that says how far it is.
    The `webhook` is by default that of CHIPQA_WEBHOOK, and an empty one is none.
    """
    from chipqa.decision_log import DecisionLog
    from chipqa.log.database import Database
    from chipqa.log.notices.webhook import Webhook

    if (named := url or log_url()) is None:
        raise InputError("CHIPQA_DECISION_LOG is off; set it to the log that the server writes")
    is_file = isinstance(named, PathLike) or (url and ":/" not in named)
    database = Database(Path(named) if is_file else str(named), create=create, progress=progress)
    if not create:
        with database.reading(migrated=False):
            pass  # so that a wrong name is told at once
    listener = os.environ.get("CHIPQA_WEBHOOK", "").strip() if webhook is None else webhook
    models = models or os.environ.get("CHIPQA_MODELS_DIR", "").strip() or MODELS_DIR
    live = models if isinstance(models, LiveModels) else Path(models)
    return DecisionLog(database, live, Webhook(database, listener) if listener else None)


def check_map_folder(folder: Path) -> None:
    """Refuses the folder that `ingest` writes, as maps from files alone lack people's decisions."""
    if not any(folder.glob("*")):
        return
    try:
        with open_log() as log:
            is_taken = log.keeps_maps_in(folder)
    except (InputError, LogUnavailableError):  # there may be no log
        return
    if is_taken:
        raise InputError(
            f"`chipqa ingest` keeps its maps in {folder}, and `screen` would undo any ink or scrap "
            "there; choose another folder"
        )


def log_url() -> str | None:
    """The URL of CHIPQA_DECISION_LOG, or None if the log is off."""
    url = os.environ.get("CHIPQA_DECISION_LOG", "").strip() or DEFAULT_LOG
    return None if url.lower() == "off" else url


class TrainedModel:
    def __init__(
        self,
        artifact: Artifact,
        run: "TrainingRun | None" = None,
        call: str = "",
        repository: Repository | None = None,
    ) -> None:
        self.artifact, self._run, self._call = artifact, run, call
        self._expected = Expected.by(artifact)
        self._repository = repository  # where it was loaded from, or last saved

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
        """Does as `screen`, with the holds, the maps, the limits used and the reasons.

        The live models in its folder judge the files of its product's other steps.
        """
        from chipqa.files.screened import Screened

        home = self._repository
        name, folder = (home.name, home.folder.parent) if home else (DEFAULT, None)
        models = LiveModels({name: self.artifact}, name, folder, is_pinned=True).now()
        if not isinstance(chips, Chips):
            screened = Screened.of_files(chips, models, decide_options(options))
            return replace(screened, check_folder=check_map_folder)
        chips = self._chips(chips, options)
        for datalog in chips.identity["datalog"].distinct():
            if self.artifact.wafer_step.trained_on.has_part(datalog.part_type) is False:
                raise InputError(
                    f"{datalog.name} is of part type {datalog.part_type}, which is not this "
                    "model's; leave it out, or give the files in place of their chips"
                )
        return replace(Screened.of({name: chips}, models), check_folder=check_map_folder)

    def save(
        self, folder: str | PathLike[str], name: str = "default", *, promote: bool = False
    ) -> "Saved":
        """Saves a version of this name, with its report. A first one goes live by itself."""
        from chipqa.training.saving import save

        how = f"model.save({str(folder)!r}, name={name!r}, promote=True)"
        self._repository = Repository(Path(folder), name)
        return save(self.artifact, self._run, self._repository, self._call, how, promote=promote)

    def __repr__(self) -> str:
        from chipqa.training.summary import as_text, row

        held = [row("Held back", f"Because {self.objection}.")] if self.objection else []
        return "\n".join([row("Version", self.version), as_text(self.artifact, self._run), *held])

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"

    def _chips(self, chips: Chips | Source, options: DecideKeywords) -> Chips:
        from chipqa.files.reading import for_model, read_to_decide

        if not isinstance(chips, Chips):
            return read_to_decide(chips, self._expected, decide_options(options))
        _refuse_reading(options)
        return for_model(chips, self._expected)


def _shown(value: object) -> str:
    """An argument for the report. A table goes by its type."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_shown, value))}]"
    if isinstance(value, PathLike):
        return repr(str(value))
    is_plain = value is None or isinstance(value, str | int | float | dict)
    return repr(value) if is_plain else f"<{type(value).__name__}>"


def decide_options(keywords: Any) -> ReadOptions:
    """A limit or a test given here would be ignored, as a model has its own."""
    _refuse_others(keywords, DecideKeywords.__annotations__)
    return ReadOptions(**keywords)


def _refuse_others(keywords: Iterable[str], known: Collection[str]) -> None:
    for name in (name for name in keywords if name not in known):
        raise unknown_option(name, known)


def _refuse_reading(keywords: Any) -> None:
    for name in keywords:
        raise InputError(f"these chips are read already; give {parameter(name)} to `chipqa.read`")
