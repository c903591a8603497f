"""What a model made of some files, in sentences."""

from collections import Counter
from collections.abc import Iterator, Sequence

from chipqa.core.chips import Chips
from chipqa.core.errors import parameter
from chipqa.core.specs import NO_TEST, TestSpec, beyond
from chipqa.core.text import counted
from chipqa.model.datalogs import decide_chips, differences, tester_verdicts
from chipqa.model.decision import REASONS, Decisions, Model, Reason
from chipqa.wafer.screening import Screening

_LISTED_TESTS = 20


def of_decisions(title: str, model: Model, chips: Chips, decisions: Decisions) -> list[str]:
    return [
        *chips.reading.notes,
        *differences(model, chips),
        f"{title}, accepted {decisions.accepted.sum():,} of {len(chips):,} chips.",
        *_reject_counts(decisions.take(chips.measured), chips.tests),
        *_unmeasured_counts(model, chips, decisions),
    ]


def _reject_counts(decisions: Decisions, tests: Sequence[TestSpec]) -> Iterator[str]:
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


def _unmeasured_counts(model: Model, chips: Chips, decisions: Decisions) -> Iterator[str]:
    unmeasured = ~chips.measured
    rejected = unmeasured & ~decisions.accepted
    if trusted := int((unmeasured & decisions.accepted).sum()):
        yield f"Accepted {counted(trusted, 'chip')} with no score at all, on the tester's word."
    if count := int(rejected.sum()):
        yield f"Rejected {counted(count, 'chip')} with no score at all, counted apart."
    if passed := int((rejected & tester_verdicts(model, chips).good).sum()):
        yield (
            f"The tester passed {passed:,} of those, but this model cannot judge them. To take the "
            f"tester's word, train it with {parameter('unmeasured', 'accept')}."
        )


def against_labels(model: Model, chips: Chips, decisions: Decisions) -> Iterator[str]:
    """The mistakes by the scores alone, lest a model get credit for what the tester stops."""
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


def of_wafer_step(screening: Screening) -> Iterator[str]:
    if not screening.runs.wafer_step.reads_scores:
        yield "This model has no screen, so the wafer step rejects nothing more."
        return
    rules = Counter(screening.rules.take(screening.rules.given).tolist())
    yield f"The wafer step rejected {counted(rules.total(), 'die')}" + (":" if rules else ".")
    yield from (f"  {count:>7,}  {rule}" for rule, count in rules.most_common())
    if count := int(screening.unscreened.sum()):
        yield f"{counted(count, 'accepted die')} could not be screened."
