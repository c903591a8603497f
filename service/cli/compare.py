"""`chipqa models compare`: which chips a candidate would decide differently."""

import json
from collections.abc import Iterable, Iterator, Sequence
from math import isnan
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Argument, Option

from service.cli.decisions import Lot, Since, Until, open_log, parse_time
from service.cli.options import MODELS_DIR, NAME, Json, ModelsDir, Name
from service.decisions.query import MAX_DECISIONS, DecisionQuery
from service.errors import InputError
from service.model.arrays import Floats
from service.model.decision import REASONS, VERDICTS, Decisions, Model
from service.store.artifact import Artifact
from service.store.repository import Repository
from service.text import printable

Version = Annotated[str, Argument(help="A version, or `live`.")]
Block = tuple[Sequence[str], Floats]  # chip ids, and scores of both versions' tests


def compare(
    a: Version,
    b: Version,
    data: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Chips; the logged ones by default.")
    ] = None,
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
    """Show the chips whose decision changes from version A to version B."""
    repository = Repository(models, name)
    old, new = (repository.load(None if version == "live" else version) for version in (a, b))
    units = _shared_units(old, new)
    tests = list(units)
    if not data:
        selection = DecisionQuery.of(parse_time(since), parse_time(until), name, lot)
        blocks: Iterable[Block] = _logged_chips(selection, last, tests)
    elif lot or since or until or last:
        raise InputError("--lot, --since, --until and --last choose logged chips; drop --data")
    else:
        from service.tables.reading import read_chips_to_score

        profiles = {profile.name: profile for profile in (*old.profiles, *new.profiles)}
        required = {*old.model.required, *new.model.required}
        chips = read_chips_to_score(data, list(profiles.values()), required)
        blocks = [(chips.ids, chips.scores)]

    count, changes = 0, list[dict[str, Any]]()
    for ids, scores in blocks:
        count += len(ids)
        changes += _changes(ids, *(_decide(each.model, tests, scores) for each in (old, new)))
    if not count:
        raise InputError(f"no logged chip of model {name!r} matches; give chips with --data FILE")
    accepted = sum(change["b"]["decision"] == "accept" for change in changes)
    result = {
        "a": old.version,
        "b": new.version,
        "chips": count,
        "accept_to_reject": len(changes) - accepted,
        "reject_to_accept": accepted,
        "changes": changes,
    }
    print(json.dumps(result) if as_json else _as_text(result))


def _shared_units(old: Artifact, new: Artifact) -> dict[str, str | None]:
    from service.tables.units import same_unit

    units = {profile.name: profile.unit for profile in old.profiles}
    for profile in new.profiles:
        unit = units.get(profile.name)
        if unit and profile.unit and not same_unit(unit, profile.unit):
            raise InputError(
                f"the versions take {profile.name} in {unit} and in {profile.unit}, "
                "so the same scores cannot serve both"
            )
        units[profile.name] = unit or profile.unit
    return units


def _logged_chips(selection: DecisionQuery, last: int | None, tests: list[str]) -> Iterator[Block]:
    from service.decisions.latest import latest_chips

    with open_log() as database:
        for chips in latest_chips(database, selection, last):
            yield chips.names, chips.scores(tests)


def _decide(model: Model, tests: list[str], scores: Floats) -> Decisions:
    return model.decide(scores[:, [tests.index(test) for test in model.tests]])


def _changes(ids: Sequence[str], old: Decisions, new: Decisions) -> list[dict[str, Any]]:
    def outcome(decisions: Decisions, at: int) -> dict[str, Any]:
        reason, probability = decisions.reasons[at], float(decisions.probabilities[at])
        return {
            "decision": VERDICTS[reason],
            "reason": REASONS[reason],
            "probability": None if isnan(probability) else probability,
        }

    changed = np.flatnonzero(old.accepted != new.accepted).tolist()
    return [{"chip_id": ids[at], "a": outcome(old, at), "b": outcome(new, at)} for at in changed]


def _as_text(result: dict[str, Any]) -> str:
    def outcome(side: dict[str, Any]) -> str:
        why = side["reason"] if side["probability"] is None else f"{side['probability']:.3f}"
        return f"{side['decision']} ({why})"

    lines = [
        f"{printable(change['chip_id'])}: {outcome(change['a'])} -> {outcome(change['b'])}"
        for change in result["changes"]
    ]
    lines += [
        f"From {result['a']} to {result['b']}, "
        f"{len(result['changes']):,} of {result['chips']:,} chips change decision:",
        f"  accept -> reject: {result['accept_to_reject']:,}",
        f"  reject -> accept: {result['reject_to_accept']:,}",
    ]
    return "\n".join(lines)
