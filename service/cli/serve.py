"""`chipqa serve`, and `chipqa demo`, which first trains a model on simulated chips."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

import chipqa
from chipqa.store.repository import Repository
from service.cli.options import MODELS_DIR, NAME, ModelsDir, Name

FOLDER = Path("var", "demo")  # the simulated wafers' datalogs, burn-in results and decision log
LOG = f"sqlite:///{(FOLDER / 'decisions.db').as_posix()}"

Host = Annotated[str, Option(help="The address to listen on.")]
Port = Annotated[int, Option(min=0, max=65_535, help="The port to listen on.")]
Workers = Annotated[int, Option(min=1, max=256, help="Processes; one for each core.")]


def serve(
    models: ModelsDir = MODELS_DIR,
    name: Name = NAME,
    host: Host = "127.0.0.1",
    port: Port = 8000,
    workers: Workers = 1,
) -> None:
    """Serve every live model over HTTP; NAME answers when a request names none."""
    from service.api.server import run as server

    prepare(models, name, host, port)
    server.run(host, port, workers)


def prepare(models: Path, name: str, host: str, port: int) -> None:
    """Hand the options to the workers, and find mistakes while they can be told in one line."""
    from service.api.server.run import check_address
    from service.api.settings import Settings

    os.environ.update(CHIPQA_MODELS_DIR=str(models), CHIPQA_MODEL=Repository(models, name).name)
    if Settings.from_environment().decision_log:
        chipqa.open_log(create=True).close()
    check_address(host, port)


def demo(
    wafers: Annotated[
        bool, Option("--wafers", help="A product of twenty tests, with lots, holds and maps.")
    ] = False,
    models: ModelsDir = MODELS_DIR,
    host: Host = "127.0.0.1",
    port: Port = 8000,
    workers: Workers = 1,
    serving: Annotated[bool, Option("--serve/--no-serve", help="Serve it once trained.")] = True,
) -> None:
    """Train the model `demo`, or `wafers`, on simulated chips, and serve it."""
    from chipqa import demo
    from chipqa.training.options import Options
    from chipqa.training.simulation import simulated_chips
    from service.api.server import run as server
    from service.cli.training_run import train_and_save

    repository = Repository(models, "wafers" if wafers else "demo")
    if wafers:  # simulated decisions must not join a line's real ones
        os.environ["CHIPQA_DECISION_LOG"] = LOG
    if serving:
        prepare(models, repository.name, host, port)
    if wafers:
        FOLDER.mkdir(parents=True, exist_ok=True)
        has_run = demo.has_run(LOG)  # then a second start finds all done
        if not (has_run and repository.live_version()):
            train_and_save(demo.past_chips(FOLDER), demo.OPTIONS, repository, promote=True)
        if not has_run:
            demo.run_line(LOG, repository, FOLDER)
        print(f"The model `wafers` has decided the simulated lots in {FOLDER / 'line'}.")
    else:
        train_and_save(simulated_chips(), Options(), repository, promote=True)
    if serving:
        print(f"\nThe console is at http://{host}:{port}/ and the API's docs at /docs", flush=True)
        server.run(host, port, workers)
