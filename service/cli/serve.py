"""`chipqa serve`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

import chipqa
from service.cli.options import MODELS_DIR, NAME, ModelsDir, Name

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
    from chipqa.store.repository import Repository
    from service.api.server.run import check_address
    from service.api.settings import Settings

    os.environ.update(CHIPQA_MODELS_DIR=str(models), CHIPQA_MODEL=Repository(models, name).name)
    if Settings.from_environment().decision_log:
        chipqa.open_log(create=True).close()
    check_address(host, port)
