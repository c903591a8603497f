"""`chipqa score`: decide the chips in files, without a server."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from chipqa.core.chips import Chips
from chipqa.core.specs import NO_TEST, TestSpec, beyond
from chipqa.core.text import counted, printable
from chipqa.files.options import Expected, ReadOptions, between_commas
from chipqa.model.datalogs import decide_chips, differences, tester_verdicts
from chipqa.model.decision import REASONS, Decisions, Model, Reason
from chipqa.store.repository import Repository
from service.cli.options import (
    MODELS_DIR,
    NAME,
    Accept,
    Encoding,
    Label,
    LabelsFile,
    LayoutFile,
    ModelsDir,
    Name,
    OutcomeAccept,
    OutcomeLabel,
    Unlisted,
)

_LISTED_TESTS = 20


def score(
    files: Annotated[
        list[Path], Argument(metavar="FILE...", help="Delimited text, xlsx, Parquet or STDF.")
    ],
    version: Annotated[
        str | None, Option(metavar="VERSION", help="A version other than the live one.")
    ] = None,
    label: Label = None,
    accept: Accept = None,
    labels: LabelsFile = None,
    outcome_label: OutcomeLabel = None,
    outcome_accept: OutcomeAccept = None,
    unlisted: Unlisted = None,
    encoding: Encoding = None,
    layout: LayoutFile = None,
    models: ModelsDir = MODELS_DIR,
    name: Name = NAME,
) -> None:
    """Decide every chip in the files, and write CSV to standard output."""
    from chipqa.files.output import as_csv, decision_columns
    from chipqa.files.reading import read_to_decide

    artifact = Repository(models, name).load(version)
    options = ReadOptions(
        label=label,
        accept=between_commas(accept),
        encoding=encoding,
        layout=layout,
        labels=labels,
        outcome_label=outcome_label,
        outcome_accept=between_commas(outcome_accept),
        unlisted=unlisted,
    )
    chips = read_to_decide(files, Expected.by(artifact), options)
    decisions = decide_chips(artifact.model, chips)
    for block in as_csv(decision_columns(chips, decisions)):
        sys.stdout.buffer.write(block.encode())  # UTF-8, whatever the locale
    sys.stdout.buffer.flush()

    report = [
        *chips.reading.notes,
        *differences(artifact.model, chips),
        f"Model {name}, version {artifact.version}, accepted {decisions.accepted.sum():,} of "
        f"{len(chips):,} chips.",
        *reject_counts(decisions.take(chips.measured), chips.tests),
        *unmeasured_counts(artifact.model, chips, decisions),
    ]
    if chips.truth.given.any():
        report += _comparison(artifact.model, chips, decisions)
    print(*map(printable, report), sep="\n", file=sys.stderr)


def reject_counts(decisions: Decisions, tests: Sequence[TestSpec]) -> Iterator[str]:
    reasons = Counter(decisions.reasons[~decisions.accepted].tolist())
    if reasons:
        yield "Rejects by reason:"
        yield from (f"  {count:>7,}  {REASONS[reason]}" for reason, count in reasons.most_common())
    failed = Counter(decisions.failed_tests[decisions.failed_tests != NO_TEST].tolist())
    if failed:
        yield "Rejects by failed test:"
        ranked = failed.most_common()
        yield from (f"  {count:>7,}  {tests[test]}" for test, count in ranked[:_LISTED_TESTS])
        if rest := [count for _, count in ranked[_LISTED_TESTS:]]:
            yield f"  {sum(rest):>7,}  {counted(len(rest), 'other test')}"


def unmeasured_counts(model: Model, chips: Chips, decisions: Decisions) -> Iterator[str]:
    unmeasured = ~chips.measured
    rejected = unmeasured & ~decisions.accepted
    if trusted := int((unmeasured & decisions.accepted).sum()):
        yield f"Accepted {counted(trusted, 'chip')} with no score at all, on the tester's word."
    if count := int(rejected.sum()):
        yield f"Rejected {counted(count, 'chip')} with no score at all, counted apart."
    if passed := int((rejected & tester_verdicts(model, chips).good).sum()):
        yield (
            f"The tester passed {passed:,} of those, but this model cannot judge them. To take the "
            "tester's word, train it with --unmeasured accept."
        )


def _comparison(model: Model, chips: Chips, decisions: Decisions) -> Iterator[str]:
    """Of the scores alone, or a model would be credited with what only the tester stops."""
    labels, measured = chips.truth, chips.measured
    has_verdicts = (decisions.reasons == Reason.tester_fail).any()
    accepted = (
        decide_chips(model, chips, by_scores_alone=True) if has_verdicts else decisions
    ).accepted
    yield f"Against the label {labels.column}, where {labels.accept} means good:"
    limits = model.limits
    broken = beyond(chips.scores[:, : len(model.tests)], limits.low, limits.high)
    latent = chips.latent(in_spec=broken.sum(axis=1) == 0)
    rows = [
        ("escapes", accepted, labels.bad & measured, "bad chips accepted"),
        ("overkill", ~accepted, labels.good & measured, "good chips rejected"),
    ]
    if latent is not None:  # first, as the tester's own rejects dilute the escapes
        fate = "chips that the tester passed and that failed later are stopped"
        rows.insert(0, ("latent", ~accepted, latent & measured, fate))
    for mistake, wrong, among, fate in rows:
        count, total = (wrong & among).sum(), among.sum()
        share = f" ({count / total:.2%})" if total else ""
        yield f"  {mistake:<9} {count:,} of {total:,} {fate}{share}"
    if unlabelled := (measured & ~labels.given).sum():
        yield f"  no label  {unlabelled:,}"
    if stopped := int((accepted & ~decisions.accepted).sum()):
        more = counted(stopped, "more chip")
        yield f"That is by the scores alone. The tester's verdict stopped {more}."
