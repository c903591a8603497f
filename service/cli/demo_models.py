"""The demos' models, and the simulated line around the one of wafers."""

from contextlib import closing
from pathlib import Path

import numpy as np

from chipqa.core.identity import Identity
from chipqa.files.options import ReadOptions
from chipqa.files.reading import read_to_train
from chipqa.log.database import Database
from chipqa.log.lots import model_of
from chipqa.log.outcomes import add_outcomes, as_rows
from chipqa.log.record import Decider, pack_columns
from chipqa.store.atomic import write_atomically
from chipqa.store.repository import Repository
from chipqa.training.options import Options
from chipqa.training.simulation import (
    SimulatedLot,
    burn_in_results,
    datalog,
    simulated_chips,
    simulated_lot,
)
from service.cli.training_run import train_and_save

_PAST_LOTS, _LOT_ON_THE_LINE = (1, 2, 3, 4), 5
_ESCAPE_COST = 10.0


def train_on_two_tests(models_dir: Path) -> None:
    train_and_save(simulated_chips(), Options(), Repository(models_dir, "demo"), promote=True)


def train_on_wafers(models_dir: Path, folder: Path, log_url: str) -> None:
    """By way of files, which stay for trying the commands on."""
    lots = list(map(simulated_lot, _PAST_LOTS))
    paths, burn_in = [folder / f"{lot.name}.csv" for lot in lots], folder / "burn_in.csv"
    folder.mkdir(parents=True, exist_ok=True)
    for path, lot in zip(paths, lots, strict=True):
        write_atomically(path, datalog(lot).encode())
    write_atomically(burn_in, burn_in_results(lots).encode())

    chips = read_to_train(paths, ReadOptions(labels=burn_in)).noting("These chips are simulated.")
    repository, options = Repository(models_dir, "wafers"), Options(escape_cost=_ESCAPE_COST)
    train_and_save(chips, options, repository, promote=True)
    with closing(Database(log_url, progress=lambda _: None)) as database:
        _run_on_the_line(database, repository, simulated_lot(_LOT_ON_THE_LINE))


def _run_on_the_line(database: Database, repository: Repository, lot: SimulatedLot) -> None:
    """Decide the lot unless an earlier demo has, and burn in every die that is in spec."""
    with database.reading() as connection:
        if model_of(connection, lot.name):
            return
    artifact = repository.load()
    model, identity = artifact.model, {k: values.tolist() for k, values in lot.identity.items()}
    decisions = model.decide(lot.scores)
    decider = Decider(repository.name, artifact.version, model.threshold, model.tests)
    database.append(pack_columns(decider, lot.scores, decisions, identity, {}))
    stages = np.where(lot.passed, "burn-in", "sort").tolist()
    add_outcomes(database, as_rows(Identity.of(len(stages), **identity, stage=stages), lot.good))
