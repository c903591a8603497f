"""What `chipqa train` prints."""

import shlex
import textwrap
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from service.cli.options import MODELS_DIR, NAME
from service.store.repository import Repository
from service.tables.chips import TrainingChips
from service.text import printable
from service.training.report import facts, remarks, risks
from service.training.trainer import TrainingRun


@dataclass(frozen=True)
class Saved:
    repository: Repository
    chips: TrainingChips
    run: TrainingRun
    live: bool

    @property
    def path(self) -> Path:
        return self.repository.path(self.run.artifact.version)


def as_object(saved: Saved) -> dict[str, Any]:
    run, artifact = saved.run, saved.run.artifact
    training, good_outliers = artifact.training, int((run.outliers & saved.chips.good).sum())
    return {
        "model": saved.repository.name,
        "version": artifact.version,
        "path": str(saved.path),
        "report": str(saved.path.with_suffix(".html")),
        "live": saved.live,
        "objection": run.objection,
        "chips": training.chips,
        "good": training.good,
        "bad": training.chips - training.good,
        "unmeasured": saved.chips.unmeasured,
        "outcomes": saved.chips.joined,
        "label": training.label,
        "accept": training.accept,
        "tests": artifact.model.required,
        "fitted_tests": artifact.feature_map.tests,
        "known_tests": artifact.model.tests,
        "ranking": [rank.model_dump() for rank in artifact.ranking],
        "left_out": [asdict(group) for group in (*saved.chips.left_out, *run.left_out)],
        "wild": {"good": good_outliers, "bad": int(run.outliers.sum()) - good_outliers},
        "held_out": run.held_out,
        "degree": artifact.feature_map.degree,
        "lambda": training.regularization,
        "blended": run.selection.blended if run.selection else 0,
        "cost": training.cost,
        "iterations": len(run.selection.fit.history) - 1 if run.selection else 0,
        "training_accuracy": training.accuracy,
        "threshold": artifact.threshold,
        "retest_band": artifact.retest_band,
        "evaluation": artifact.evaluation and artifact.evaluation.model_dump(),
        "notes": remarks(run),
    }


def as_text(saved: Saved) -> str:
    run, evaluation = saved.run, saved.run.artifact.evaluation
    lines = [_row(*fact) for fact in facts(saved.chips, run)]
    if evaluation:
        lines += ["", f"On unseen chips ({evaluation.method}):"]
        lines += [_row(f"  {risk.name}", f"{risk.value:<7} {risk.detail}") for risk in risks(run)]
    lines += ["", *(_row("Note", remark) for remark in remarks(run))]
    lines += [
        printable(f"{'Saved':<14}{saved.path}"),
        printable(f"{'Report':<14}{saved.path.with_suffix('.html')}"),
        *_standing(saved),
    ]
    return "\n".join(lines)


def promote_command(repository: Repository, version: str) -> str:
    command = ["chipqa", "models", "promote", version]
    command += ["--models", str(repository.folder.parent)] * (
        repository.folder.parent != MODELS_DIR
    )
    command += ["--name", repository.name] * (repository.name != NAME)
    return shlex.join(command)


def _standing(saved: Saved) -> list[str]:
    repository, version, objection = (
        saved.repository,
        saved.run.artifact.version,
        saved.run.objection,
    )
    if saved.live:
        warning = [_row("Warning", f"It is live, but {objection}.")] if objection else []
        return [_row("Live", f"Version {version} now decides for {repository.name!r}."), *warning]
    why = f"Held back because {objection}" if objection else "Another version stays live"
    return [
        _row("Not live", f"{why}. To put this one on the line{' anyway' * bool(objection)}:"),
        " " * 14 + printable(promote_command(repository, version)),
    ]


def _row(name: str, text: str) -> str:
    return textwrap.fill(
        printable(text),
        width=100,
        initial_indent=f"{name:<14}",
        subsequent_indent=" " * 14,
        break_long_words=False,
        break_on_hyphens=False,
    )
