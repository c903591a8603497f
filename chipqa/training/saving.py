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
    command: str,
    how_to_promote: str,
    *,
    promote: bool,
) -> Saved:
    """With no `run` to say whether it passed its checks, it goes live only when asked.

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
