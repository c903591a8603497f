"""Saving a version with its report, and making it live if it may go."""

from pathlib import Path
from typing import NamedTuple

from chipqa.store.artifact import Artifact
from chipqa.store.atomic import write_atomically
from chipqa.store.repository import Repository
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
    how_to_promote: str,
    *,
    promote: bool,
) -> Saved:
    """With no `run` to say whether it passed its checks, it goes live only when asked."""
    # The report is drawn and written first, so that no version goes live without one.
    report, version = run and Report(run), artifact.version
    path = repository.save(artifact)

    def write_report() -> None:
        if report:
            page = report.page(repository.name, repository.readable_live_version(), how_to_promote)
            write_atomically(path.with_suffix(".html"), page.encode())

    write_report()
    if promote or (run and run.objection is None):
        live = repository.promote(version, only_if_first=not promote)
        write_report()
    else:
        live = repository.live_version() == version
    return Saved(version, path, path.with_suffix(".html") if report else None, live)
