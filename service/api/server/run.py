"""Runs the app on uvicorn, with the settings that a factory needs."""

import multiprocessing
import os
import signal
import socket
import sys
from contextlib import ExitStack
from tempfile import TemporaryDirectory
from threading import Thread

import uvicorn

from chipqa.core.errors import InputError
from service.api.server.json_logs import LOGGING

# uvicorn kills a worker that is silent for so long. Its own 5 s would kill one that starts slowly.
_WORKER_SILENCE_SECONDS = 60


def check_address(host: str, port: int) -> None:
    """uvicorn would find out only after starting up, and say it among its logs."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except (OSError, UnicodeError, TypeError) as error:
        raise InputError(
            f"cannot listen on {host}:{port}: {error}; choose another --host or --port"
        ) from error


def run(host: str, port: int, workers: int) -> None:
    # uvicorn raises the signal again once it has finished the requests in flight.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with ExitStack() as stack:
        if workers > 1:
            folder = stack.enter_context(TemporaryDirectory(prefix="chipqa-metrics-"))
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        uvicorn.run(
            "service.main:app",
            host=host,
            port=port,
            workers=workers,
            http="service.api.server.protocol:FactoryProtocol",
            ws="none",
            lifespan="on",
            log_config=LOGGING,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=25,
            timeout_worker_healthcheck=_WORKER_SILENCE_SECONDS,
        )


def stop_with_supervisor() -> None:
    """The workers of a killed supervisor would hold the port against the next one."""
    if supervisor := multiprocessing.parent_process():

        def watch() -> None:
            supervisor.join()
            signal.raise_signal(signal.SIGTERM)  # uvicorn then finishes the requests in flight

        Thread(target=watch, name="supervisor-watch", daemon=True).start()
