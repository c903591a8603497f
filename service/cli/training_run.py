"""One run of training: fit, save the version with its report, promote it, and say so."""

import json

from service.cli.train_output import Saved, as_object, as_text, promote_command
from service.store.atomic import write_atomically
from service.store.repository import Repository
from service.tables.chips import TrainingChips
from service.training import trainer
from service.training.inheritance import Parent
from service.training.options import Options
from service.training.report import Report
from service.training.selection import Progress


def train_and_save(
    chips: TrainingChips,
    options: Options,
    repository: Repository,
    progress: Progress = lambda _: None,
    *,
    promote: bool,
    as_json: bool = False,
    parent: Parent | None = None,
) -> None:
    run = trainer.train(chips, options, progress, parent)
    progress("drawing the report")
    # The report is drawn and written first, so that no version goes live without one.
    report, version = Report(chips, run), run.artifact.version
    path, command = repository.save(run.artifact), promote_command(repository, version)

    def write_report() -> None:
        page = report.page(repository.name, repository.readable_live_version(), command)
        write_atomically(path.with_suffix(".html"), page.encode())

    write_report()
    if promote or run.objection is None:
        live = repository.promote(version, only_if_first=not promote)
        write_report()
    else:
        live = repository.live_version() == version
    saved = Saved(repository, chips, run, live)
    print(json.dumps(as_object(saved)) if as_json else as_text(saved))
