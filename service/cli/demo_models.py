"""The demos' models."""

from pathlib import Path

import chipqa
from chipqa.files.options import ReadOptions
from chipqa.files.reading import read_to_train
from chipqa.store.atomic import write_atomically
from chipqa.store.repository import Repository
from chipqa.training.options import Options
from chipqa.training.simulation import burn_in_results, datalog, simulated_chips, simulated_lot
from service.cli.demo_line import LAST_LOT, run_line
from service.cli.training_run import train_and_save

_PAST_LOTS = 1, 2, 3, 4
_OPTIONS = Options(escape_cost=10.0, screen=0.005)


def train_on_two_tests(models_dir: Path) -> None:
    train_and_save(simulated_chips(), Options(), Repository(models_dir, "demo"), promote=True)


def train_on_wafers(models_dir: Path, folder: Path, log_url: str) -> None:
    """By way of files, which stay for trying the commands on. A second start finds all done."""
    repository = Repository(models_dir, "wafers")
    folder.mkdir(parents=True, exist_ok=True)
    with chipqa.open_log(log_url, create=True) as log:
        has_run = log.model_of(LAST_LOT) is not None
    if not (has_run and repository.live_version()):
        _train(repository, folder)
    if not has_run:
        run_line(log_url, repository, folder)
    print(f"The model `wafers` has decided the simulated lots in {folder / 'line'}.")


def _train(repository: Repository, folder: Path) -> None:
    lots = list(map(simulated_lot, _PAST_LOTS))
    paths, burn_in = [folder / f"{lot.name}.csv" for lot in lots], folder / "burn_in.csv"
    for path, lot in zip(paths, lots, strict=True):
        write_atomically(path, datalog(lot).encode())
    write_atomically(burn_in, burn_in_results(lots).encode())
    chips = read_to_train(paths, ReadOptions(labels=burn_in)).noting("These chips are simulated.")
    train_and_save(chips, _OPTIONS, repository, promote=True)
