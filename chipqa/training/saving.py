"""Saving a version with its report, and making it live if it may go."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from chipqa.store.artifact import Artifact
from chipqa.store.atomic import write_atomically
from chipqa.store.repository import Repository
from chipqa.training import summary
from chipqa.training.report import Report
from chipqa.training.trainer import TrainingRun


class Saved(NamedTuple):
    version: str
    path: Path
    report: Path | None  # None for a model that was loaded, and not trained
    live: bool


def save(
    artifact: Artifact,
    run: TrainingRun | None,
    repository: Repository,
    command: str,
    how_to_promote: str,
    *,
    promote: bool,
) -> Saved:
    """Saves a version. With no `run` to say that it passed its checks, it goes live only if asked.

    A version keeps its first report, which may have been filed.
    """
    version = artifact.version
    report_path = repository.path(version).with_suffix(".html")
    # The report is drawn and written first, so that no version goes live without one.
    report = Report(run, command) if run and not report_path.exists() else None
    path = repository.save(artifact)

    def write_report() -> None:
        if report:
            page = report.page(repository.name, repository.readable_live_version(), how_to_promote)
            write_atomically(report_path, page.encode())

    write_report()
    if promote or (run and run.objection is None):
        live = repository.promote(version, only_if_first=not promote)
        write_report()
    else:
        live = repository.live_version() == version
    return Saved(version, path, report_path if run else None, live)


def as_object(run: TrainingRun, saved: Saved, repository: Repository) -> dict[str, Any]:
    """A saved run, as `chipqa train` gives it in JSON."""
    artifact, trained_on = run.artifact, run.artifact.wafer_step.trained_on
    training, good_outliers = artifact.training, int((run.outliers & run.chips.good).sum())
    return {
        "model": repository.name,
        "version": artifact.version,
        "path": str(saved.path),
        "report": str(saved.report),
        "live": saved.live,
        "objection": run.objection,
        "product": trained_on.product or repository.name,
        "steps": [step.called for step in trained_on.steps if step.called],
        "chips": training.chips,
        "good": training.good,
        "bad": training.chips - training.good,
        "unmeasured": run.unmeasured,
        "outcomes": run.chips.reading.joined,
        "label": training.label,
        "accept": training.accept,
        "tests": artifact.model.required,
        "fitted_tests": artifact.feature_map.tests,
        "known_tests": artifact.model.tests,
        "ranking": [rank.model_dump() for rank in artifact.ranking],
        "left_out": [asdict(group) for group in (*run.no_outcome, *run.left_out)],
        "wild": {"good": good_outliers, "bad": int(run.outliers.sum()) - good_outliers},
        "held_out": run.held_out,
        "degree": artifact.feature_map.degree,
        "lambda": training.regularization,
        "blended": 1 if run.selection else 0,
        "cost": training.cost,
        "iterations": len(run.selection.fit.history) - 1 if run.selection else 0,
        "training_accuracy": training.accuracy,
        "threshold": artifact.threshold,
        "retest_band": artifact.retest_band,
        "evaluation": artifact.promised and artifact.promised.model_dump(),
        "pat": artifact.part_average and artifact.part_average.model_dump(),
        "screen": run.wafer.figures,
        "notes": summary.remarks(artifact, run),
    }
