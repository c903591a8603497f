"""One run of training from the command line: fit, save, and say how it went."""

import json
import re
import shlex
import sys
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from time import monotonic

from chipqa.core.chips import Chips
from chipqa.core.text import printable
from chipqa.store.repository import Repository
from chipqa.training import summary, trainer
from chipqa.training.inheritance import Parent
from chipqa.training.options import Options
from chipqa.training.saving import Saved, as_object, save
from chipqa.training.summary import row
from chipqa.training.trainer import TrainingRun
from service.cli.options import MODELS_DIR, NAME


def train_and_save(
    chips: Chips,
    options: Options,
    repository: Repository,
    *,
    promote: bool,
    as_json: bool = False,
    parent: Parent | None = None,
) -> None:
    progress = progress_lines()
    run = trainer.train(chips, options, progress, parent)
    progress("drawing the report")
    command = promote_command(repository, run.artifact.version)
    typed = shlex.join([Path(sys.argv[0]).name, *sys.argv[1:]])
    saved = save(run.artifact, run, repository, typed, command, promote=promote)
    if as_json:
        print(json.dumps(as_object(run, saved, repository)))
    else:
        print(summary.as_text(run.artifact, run))
        print(printable(f"{'Saved':<14}{saved.path}"))
        print(printable(f"{'Report':<14}{saved.report}"))
        print(*_standing(run, saved, repository.name, command), sep="\n")


def progress_lines(quiet_seconds: float = 3.0) -> Callable[[str], None]:
    """Tells of progress on standard error, once a run has taken more than a few seconds."""
    started = monotonic()
    due = started + quiet_seconds

    def say(step: str) -> None:
        nonlocal due
        if (now := monotonic()) >= due:
            print(f"[{now - started:4.0f} s] {step}", file=sys.stderr, flush=True)
            due = now + 1

    return say


def promote_command(repository: Repository, version: str) -> str:
    command, folder = ["chipqa", "models", "promote", version], repository.folder.parent
    if folder != MODELS_DIR:
        command += ["--models", str(folder)]
    if repository.name != NAME:
        command += ["--name", repository.name]
    return shlex.join(command)


def command_for_each_step(typed: Sequence[str], steps: Sequence[str], product: str) -> list[str]:
    """The command that was typed, with a model's name that is safe and distinct for each step."""
    own = re.compile(r"--(name|product)(=|$)")
    kept = [
        word
        for before, word in pairwise(["", *typed])
        if not own.match(word) and before not in ("--name", "--product")
    ]
    commands, names = [], set[str]()
    for step in steps:
        parts = (re.sub(r"[^A-Za-z0-9.-]+", "_", each)[:30] for each in (product, step))
        name = "_".join(parts).strip("_.-") or "step"
        name = f"{name}{len(names)}" if name.lower() in names else name
        names.add(name.lower())
        added = ["--step", step, "--product", product, "--name", name]
        commands.append(printable(shlex.join(["chipqa", *kept, *added])))
    return commands


def _standing(run: TrainingRun, saved: Saved, name: str, command: str) -> list[str]:
    objection = run.objection
    if saved.live:
        warning = [row("Warning", f"It is live, but {objection}.")] if objection else []
        return [row("Live", f"Version {saved.version} now decides for {name!r}."), *warning]
    why = f"Held back because {objection}" if objection else "Another version stays live"
    return [
        row("Not live", f"{why}. To put this one on the line{' anyway' if objection else ''}:"),
        " " * 14 + printable(command),
    ]
