"""`chipqa models compare`: which chips a candidate would decide differently, and which is right."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from chipqa.core.binomial import proportion
from chipqa.core.errors import InputError
from chipqa.core.options import between_commas
from chipqa.core.text import counted, listed, percent, printable
from chipqa.files.options import ReadOptions
from chipqa.log.query import MAX_DECISIONS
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

Version = Annotated[str, Argument(help="A version, or `live`.")]


def compare(
    a: Version,
    b: Version,
    data: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Chips; the logged ones by default.")
    ] = None,
    label: Label = None,
    accept: Accept = None,
    labels: LabelsFile = None,
    outcome_label: OutcomeLabel = None,
    outcome_accept: OutcomeAccept = None,
    unlisted: Unlisted = None,
    encoding: Encoding = None,
    layout: LayoutFile = None,
    lot: Lot = None,
    since: Since = None,
    until: Until = None,
    last: Annotated[
        int | None, Option(min=1, max=MAX_DECISIONS, help="Only the newest so many decisions.")
    ] = None,
    models: ModelsDir = MODELS_DIR,
    name: Name = NAME,
    as_json: Json = False,
) -> None:
    """Show the chips that version B decides otherwise than A, and which lets fewer bad through."""
    repository = Repository(models, name)
    old, new = (repository.load(None if version == "live" else version) for version in (a, b))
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
    if not data:
        if options != ReadOptions():
            raise InputError(
                "--label, --accept, --labels and --encoding are for --data FILE; "
                "logged chips get their verdicts from `chipqa outcomes add`"
            )
        with open_log() as log:
            result = log.compare(old, new, last=last, model=name, lot=lot, since=since, until=until)
    elif lot or since or until or last:
        raise InputError("--lot, --since, --until and --last choose logged chips; drop --data")
    else:
        from chipqa.monitoring.comparison import compare_files

        result = compare_files(old, new, data, options)
    if not result["chips"]:
        raise InputError(f"no logged chip of model {name!r} matches; give chips with --data FILE")
    print(json.dumps(result) if as_json else "\n".join(_as_text(result)))


def _as_text(result: dict[str, Any]) -> Iterator[str]:
    def decision(side: dict[str, Any]) -> str:
        why = side["reason"] if side["probability"] is None else f"{side['probability']:.3f}"
        return f"{side['decision']} ({why})"

    for change in result["changes"]:
        line = f"{change['chip_id']}: {decision(change['a'])} -> {decision(change['b'])}"
        yield printable(line + (f"; it was {change['outcome']}" if change["outcome"] else ""))
    yield from map(printable, result["notes"])
    yield (
        f"From {result['a']} to {result['b']}, "
        f"{len(result['changes']):,} of {result['chips']:,} chips change decision:"
    )
    yield f"  accept -> reject: {result['accept_to_reject']:,}"
    yield f"  reject -> accept: {result['reject_to_accept']:,}"
    if known := result["outcomes"]:
        if (latent := known["latent"]) and latent["of"]:
            yield from _latent(result, latent)
        # Otherwise the tester's own rejects would only dilute the same counts.
        if not (latent and latent["of"]) or any(latent[v] != known["escapes"][v] for v in "ab"):
            yield from _mistakes(result, known["escapes"], "bad chip", "accepts", "lets {} through")
        yield from _mistakes(result, known["overkill"], "good chip", "rejects", "rejects {}")
        if unproven := known["unknown_newly_accepted"]:
            yield (
                f"{result['b']} also accepts {counted(unproven, 'chip')} that {result['a']} "
                "rejects, with no verdict to show whether that is right."
            )
    for side, tests in result["never_measured"].items():
        if tests:
            yield printable(
                f"These chips cannot show how good {result[side]} is: it rejects them all, as it "
                f"requires {listed(tests)}, which none of them has."
            )


def _latent(result: dict[str, Any], escapes: dict[str, Any]) -> Iterator[str]:
    total = escapes["of"]
    yield f"Of {counted(total, 'chip')} that the tester passed and that failed later:"
    for side in "ab":
        stopped = proportion(count := total - escapes[side], total)
        interval = f"95% interval {percent(stopped.low)} to {percent(stopped.high)}"
        yield f"  {result[side]} stops {count:,} ({percent(stopped.value)}, {interval})"
    yield _finding(result, escapes, "lets fewer bad chips through")


def _mistakes(
    result: dict[str, Any], wrong: dict[str, Any], chip: str, verb: str, claim: str
) -> Iterator[str]:
    if not wrong["of"]:
        yield f"No chip is known to be a {chip}."
        return
    yield (
        f"Of {counted(wrong['of'], chip)}, {result['a']} {verb} {wrong['a']:,} "
        f"and {result['b']} {verb} {wrong['b']:,}."
    )
    yield _finding(result, wrong, claim.format(f"fewer {chip}s"))


def _finding(result: dict[str, Any], wrong: dict[str, Any], claim: str) -> str:
    if wrong["fewer"] is None:
        return f"  Neither {claim}."
    chance = "that is beyond chance" if wrong["beyond_chance"] else "that could be chance"
    p_value = "p < 0.001" if wrong["p_value"] < 0.001 else f"p = {wrong['p_value']:.3f}"
    return f"  {result[wrong['fewer']]} {claim}; {chance} ({p_value})."
