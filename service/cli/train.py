"""`chipqa train`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, cast

from typer import Argument, Context, Option
from typer.core import TyperCommand

from chipqa.core.errors import InputError
from chipqa.core.options import between_commas
from chipqa.files.options import ReadOptions
from chipqa.store.repository import Repository
from service.cli.options import (
    MODELS_DIR,
    NAME,
    Accept,
    Encoding,
    Json,
    Label,
    LabelsFile,
    LayoutFile,
    Lot,
    ModelsDir,
    Name,
    OutcomeAccept,
    OutcomeLabel,
    Since,
    Unlisted,
    Until,
    open_log,
)

_GROUPS = {
    "Chips to learn from": "files label accept labels layout",
    "Usual options": "screen escape_cost name models promote as_json",
    "Tests and limits": "tests exclude limits pat dpat pat_tests unmeasured",
    "Product and files": "product step encoding outcome_label outcome_accept unlisted",
    "Training from the log": "from_log lot since until",
    "Other ways to the threshold": "threshold max_escape_rate retest_band",
    "Choosing the fit yourself": "degree regularization l1_ratio scale solver alpha iters",
}


class WithGroups(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        rows = {each.name: each.get_help_record(ctx) for each in self.params}
        for title, names in _GROUPS.items():
            with formatter.section(title):
                formatter.write_dl([rows[name] for name in names.split()])


def train(
    context: Context,
    files: Annotated[
        list[Path] | None,
        Argument(metavar="FILE...", help="Past chips: test scores, and pass or fail."),
    ] = None,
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
    product: Annotated[
        str | None, Option(metavar="NAME", help="By default the part type, or the model's name.")
    ] = None,
    step: Annotated[
        str | None, Option(metavar="NAME", help="Which of the files' test steps; or a name for it.")
    ] = None,
    label: Label = None,
    accept: Accept = None,
    tests: Annotated[
        list[str] | None, Option(metavar="A,B", help="The tests to fit and to require.")
    ] = None,
    exclude: Annotated[list[str] | None, Option(metavar="A,B", help="Tests to remove.")] = None,
    limits: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A table of limits: test, low, high.")
    ] = None,
    pat: Annotated[
        float | None, Option(metavar="K", help="Part average testing, at K sigma; 6 is usual.")
    ] = None,
    pat_tests: Annotated[
        list[str] | None, Option(metavar="A,B", help="The only tests for --pat and --dpat.")
    ] = None,
    screen: Annotated[
        float | None,
        Option(metavar="SHARE", help="Reject a wafer's outliers, losing at most this share."),
    ] = None,
    dpat: Annotated[
        float | None, Option(metavar="K", help="Plain dynamic PAT on each wafer, at K sigma.")
    ] = None,
    unmeasured: Annotated[
        Literal["accept", "reject"] | None,
        Option(help="A chip with no score that the tester passed. By default, by the model."),
    ] = None,
    encoding: Encoding = None,
    layout: LayoutFile = None,
    labels: LabelsFile = None,
    outcome_label: OutcomeLabel = None,
    outcome_accept: OutcomeAccept = None,
    unlisted: Unlisted = None,
    from_log: Annotated[
        bool, Option("--from-log", help="Train on logged chips and their outcomes.")
    ] = False,
    lot: Lot = None,
    since: Since = None,
    until: Until = None,
    threshold: Annotated[
        float | None, Option(metavar="P", help="Accept from this probability; by default 0.5.")
    ] = None,
    escape_cost: Annotated[
        float | None,
        Option(metavar="RATIO", help="An escape costs this many wrongly scrapped chips."),
    ] = None,
    max_escape_rate: Annotated[
        float | None,
        Option(
            metavar="A",
            help="Accept at most this share of bad chips, at 95% confidence. With later verdicts, "
            "it is of the latent failures.",
        ),
    ] = None,
    retest_band: Annotated[
        float | None, Option(metavar="WIDTH", help="Reject for retest this near the threshold.")
    ] = None,
    promote: Annotated[bool, Option("--promote", help="Make this version live.")] = False,
    as_json: Json = False,
    models: ModelsDir = MODELS_DIR,
    name: Name = NAME,
) -> None:
    """Learn from past chips which to accept, and save the model as a new version."""
    from chipqa.training.options import Options

    repository = Repository(models, name)
    options = Options(
        degree=cast(Any, degree),
        regularization=cast(Any, regularization),
        l1_ratio=l1_ratio,
        scale=scale,
        solver=solver,
        alpha=alpha,
        iters=iters,
        threshold=threshold,
        escape_cost=escape_cost,
        max_escape_rate=max_escape_rate,
        retest_band=retest_band or 0.0,
        pat=pat,
        pat_tests=_names("--pat-tests", pat_tests),
        screen=screen,
        dpat=dpat,
        unmeasured=unmeasured,
        product=product,
    )
    named, excluded = _names("--tests", tests), _names("--exclude", exclude)
    parent = None
    if from_log:
        of_files = label, accept, tests, exclude, limits, encoding, layout, labels, step
        if files or any((*of_files, outcome_label, outcome_accept)):
            raise InputError(
                "--from-log takes the chips and outcomes from the log, and the tests and limits "
                "from the version that decided them; drop the files and their options"
            )
        with open_log() as log:
            chips, options, parent = log.training_set(
                repository,
                options,
                unlisted_good=unlisted == "good",
                lot=lot,
                since=since,
                until=until,
            )
        if retest_band == 0:  # as against none given, which keeps the deciding version's
            options = replace(options, retest_band=0.0)
    elif lot or since or until:
        raise InputError("--lot, --since and --until choose logged chips; add --from-log")
    else:
        from chipqa.files.reading import read_to_train

        reading = ReadOptions(
            label=label,
            accept=between_commas(accept),
            tests=named,
            exclude=excluded,
            limits=limits,
            encoding=encoding,
            layout=layout,
            labels=labels,
            outcome_label=outcome_label,
            outcome_accept=between_commas(outcome_accept),
            unlisted=unlisted,
            step=step,
        )
        chips = read_to_train(files or [], reading)

    from chipqa.training.inputs import SeveralStepsError
    from service.cli.training_run import command_for_each_step, train_and_save

    try:
        train_and_save(chips, options, repository, promote=promote, as_json=as_json, parent=parent)
    except SeveralStepsError as error:
        commands = command_for_each_step(
            context.obj, error.steps, product or error.part_type or name
        )
        raise InputError("\n  ".join([f"{error.cause}:", *commands])) from None


def _names(option: str, given: list[str] | None) -> list[str]:
    names = [name.strip() for text in given or () for name in text.split(",")]
    if not all(names):
        raise InputError(f"{option} has an empty name; give names between commas, as in vref,idd")
    return names
