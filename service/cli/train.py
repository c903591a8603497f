"""`chipqa train`."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

from typer import Argument, Option

from service.cli.options import (
    MODELS_DIR,
    NAME,
    Accept,
    Encoding,
    Json,
    Label,
    LabelsFile,
    ModelsDir,
    Name,
    OutcomeAccept,
    OutcomeLabel,
    Unlisted,
    outcome_file,
)
from service.errors import InputError
from service.store.atomic import write_atomically
from service.store.repository import Repository

if TYPE_CHECKING:
    from service.tables.chips import TrainingChips
    from service.training.options import Options
    from service.training.selection import Progress

Number = TypeVar("Number", int, float)


def train(
    files: Annotated[
        list[Path], Argument(metavar="FILE...", help="Past chips: test scores, and pass or fail.")
    ],
    degree: Annotated[str, Option(metavar="N|auto", help="Of the polynomial.")] = "auto",
    regularization: Annotated[
        str, Option("--lambda", metavar="X|auto", help="Strength of the penalty.")
    ] = "auto",
    l1_ratio: Annotated[float, Option(metavar="RHO", help="0 is L2, 1 is L1.")] = 0.0,
    scale: Annotated[Literal["auto", "none"], Option(help="Centre and scale the scores.")] = "auto",
    solver: Annotated[Literal["newton", "gd"], Option(help="gd is gradient descent.")] = "newton",
    alpha: Annotated[
        float | None, Option(metavar="STEP", help="For gd. By default, one that cannot diverge.")
    ] = None,
    iters: Annotated[
        int | None, Option(metavar="N", help="For gd: the most steps, by default 100,000.")
    ] = None,
    label: Label = None,
    accept: Accept = None,
    tests: Annotated[
        str | None, Option(metavar="A,B", help="The tests to fit and to require.")
    ] = None,
    exclude: Annotated[str | None, Option(metavar="A,B", help="Tests to remove.")] = None,
    limits: Annotated[
        Path | None, Option(metavar="FILE", help="A table of limits: test, low, high.")
    ] = None,
    pat: Annotated[
        float | None, Option(metavar="K", help="Part average testing, at K sigma; 6 is usual.")
    ] = None,
    encoding: Encoding = None,
    labels: LabelsFile = None,
    outcome_label: OutcomeLabel = None,
    outcome_accept: OutcomeAccept = None,
    unlisted: Unlisted = None,
    threshold: Annotated[
        float | None, Option(metavar="P", help="Accept from this probability; by default 0.5.")
    ] = None,
    escape_cost: Annotated[
        float | None,
        Option(metavar="RATIO", help="An escape costs this many wrongly scrapped chips."),
    ] = None,
    max_escape_rate: Annotated[
        float | None,
        Option(metavar="A", help="Accept at most this share of bad chips, at 95% confidence."),
    ] = None,
    retest_band: Annotated[
        float, Option(metavar="WIDTH", help="Reject for retest this near the threshold.")
    ] = 0.0,
    promote: Annotated[bool, Option("--promote", help="Make this version live.")] = False,
    as_json: Json = False,
    models: ModelsDir = MODELS_DIR,
    name: Name = NAME,
) -> None:
    """Learn from past chips which to accept, and save the model as a new version."""
    from service.cli.progress import progress_lines
    from service.training.options import Options

    repository = Repository(models, name)
    options = Options(
        degree=_auto_or(int, "--degree", degree),
        regularization=_auto_or(float, "--lambda", regularization),
        l1_ratio=l1_ratio,
        scale=scale,
        solver=solver,
        alpha=alpha,
        iters=iters,
        threshold=threshold,
        escape_cost=escape_cost,
        max_escape_rate=max_escape_rate,
        retest_band=retest_band,
        pat=pat,
    )
    named, excluded = _names("--tests", tests), _names("--exclude", exclude)
    outcomes = outcome_file(labels, outcome_label, outcome_accept, unlisted)

    from service.tables.reading import read_training_chips

    progress = progress_lines()
    chips = read_training_chips(
        files,
        label=label,
        accept=accept,
        tests=named,
        exclude=excluded,
        limits=limits,
        encoding=encoding,
        outcomes=outcomes,
    )
    _train_and_save(chips, options, repository, progress, promote=promote, as_json=as_json)


def train_demo(models_dir: Path) -> None:
    """Train the name `demo` on simulated chips, and make it live."""
    from service.training.options import Options
    from service.training.simulation import simulated_chips

    repository = Repository(models_dir, "demo")
    _train_and_save(simulated_chips(), Options(), repository, lambda _: None, promote=True)


def _train_and_save(
    chips: "TrainingChips",
    options: "Options",
    repository: Repository,
    progress: "Progress",
    *,
    promote: bool,
    as_json: bool = False,
) -> None:
    from service.cli.train_output import Saved, as_object, as_text
    from service.training import trainer
    from service.training.report.page import report

    run = trainer.train(chips, options, progress)
    progress("drawing the report")
    page, version = report(repository.name, chips, run), run.artifact.version
    path = repository.save(run.artifact)
    write_atomically(path.with_suffix(".html"), page.encode(errors="replace"))
    if promote or run.objection is None:
        live = repository.promote(version, only_if_first=not promote)
    else:
        live = repository.live_version() == version
    saved = Saved(repository, chips, run, live)
    print(json.dumps(as_object(saved)) if as_json else as_text(saved))


def _names(option: str, text: str | None) -> list[str]:
    names = [] if text is None else [name.strip() for name in text.split(",")]
    if not all(names):
        raise InputError(f"{option} has an empty name; give names between commas, as in vref,idd")
    return names


def _auto_or(number: Callable[[str], Number], option: str, text: str) -> Number | None:
    try:
        return None if text.lower() == "auto" else number(text)
    except ValueError:
        wanted = "a whole number" if number is int else "a number"
        raise InputError(f"{option} must be {wanted} or auto, not {text!r}") from None
