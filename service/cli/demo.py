"""`chipqa demo`: a model of simulated chips, served."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

from service.cli.options import MODELS_DIR, ModelsDir
from service.cli.serve import Host, Port, Workers, prepare

FOLDER = Path("var", "demo")  # the simulated wafers' datalogs, burn-in results and decision log
LOG = f"sqlite:///{(FOLDER / 'decisions.db').as_posix()}"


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
    from service.api.server import run as server
    from service.cli import demo_models

    if wafers:  # simulated decisions must not join a line's real ones
        os.environ["CHIPQA_DECISION_LOG"] = LOG
    if serving:
        prepare(models, "wafers" if wafers else "demo", host, port)
    if wafers:
        demo_models.train_on_wafers(models, FOLDER, LOG)
    else:
        demo_models.train_on_two_tests(models)
    if serving:
        print(f"\nThe console is at http://{host}:{port}/ and the API's docs at /docs", flush=True)
        server.run(host, port, workers)
