"""A worker's tie to the process that started it."""

import multiprocessing
import signal
from threading import Thread


def stop_with_supervisor() -> None:
    """The workers of a killed supervisor would hold the port against the next one."""
    if supervisor := multiprocessing.parent_process():

        def watch() -> None:
            supervisor.join()
            signal.raise_signal(signal.SIGTERM)  # uvicorn then finishes the requests in flight

        Thread(target=watch, name="supervisor-watch", daemon=True).start()
