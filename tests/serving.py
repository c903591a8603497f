"""The service in this process, and as a real one."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import asynccontextmanager, contextmanager, suppress
from http.client import HTTPResponse
from itertools import count

import httpx

from service.api.app import create_app
from service.api.settings import Settings

CHIPQA = [sys.executable, "-c", "from service.cli.main import main; main()"]
GOOD = {"scores": {"test1": 0.25, "test2": 0.5}}  # to disc_model: sigmoid(0.75)
BAD = {"scores": {"test1": 1.0, "test2": 0.5}}  # sigmoid(-3)


@asynccontextmanager
async def in_process(models_dir, peer="127.0.0.1", decision_log=None, **settings):
    app = create_app(Settings(models_dir, decision_log=decision_log, **settings))
    transport = httpx.ASGITransport(app, client=(peer, 50_000))
    async with (
        app.router.lifespan_context(app),
        httpx.AsyncClient(transport=transport, base_url="http://localhost") as client,
    ):
        client.state = app.state.chipqa
        yield client


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while True:
        with suppress(httpx.TransportError):
            if result := condition():
                return result
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.03)


def clean_environment(**settings):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("CHIPQA_")}
    return inherited | {f"CHIPQA_{name.upper()}": str(value) for name, value in settings.items()}


class Server:
    """Runs in `folder`, so that it finds `model_artifacts` there and logs to `var`."""

    def __init__(self, folder, *options, command=(*CHIPQA, "serve"), workers=1, **settings):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, timeout=60, trust_env=False)
        self._output = folder / f"server-{self.port}.log"
        self._workers = workers
        with self._output.open("w") as output:
            self.process = subprocess.Popen(
                [*command, "--port", str(self.port), "--workers", str(workers), *options],
                cwd=folder,
                env=clean_environment(**settings),
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def __enter__(self):
        try:
            wait_until(self._has_started, 90)
            wait_until(lambda: self.http.get("/v2/health/live"))
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()

    def _has_started(self):
        assert self.process.poll() is None, self.output
        return self.output.count("Application startup complete") >= self._workers

    @property
    def output(self):
        return self._output.read_text()

    @property
    def log_entries(self):
        return [json.loads(line) for line in self.output.splitlines()]

    def kill(self):
        """kill -9, to the workers too."""
        self.http.close()
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=30)


def read_answer(connection):
    """The status and JSON of the next response on a socket."""
    with HTTPResponse(connection) as response:
        response.begin()
        return response.status, json.loads(response.read())


chip_numbers = count()


@contextmanager
def stations(*urls, threads=4, seconds=90):
    """Sends single chips and batches. Yields a growing list of (status, chip ids, answer)."""
    seen, stop, deadline = [], threading.Event(), time.monotonic() + seconds

    def station(url, batch):
        with httpx.Client(base_url=url, timeout=30, trust_env=False) as client:
            while not stop.is_set() and time.monotonic() < deadline:
                ids = [f"chip-{next(chip_numbers)}" for _ in range(20 if batch else 1)]
                chips = [GOOD | {"chip_id": chip_id} for chip_id in ids]
                path, body = ("/predict/batch", {"chips": chips}) if batch else ("/predict", *chips)
                try:
                    response = client.post(path, json=body)
                    seen.append((response.status_code, ids, response.json()))
                except httpx.TransportError:
                    seen.append((None, ids, None))
                    time.sleep(0.01)

    running = [
        threading.Thread(target=station, args=(url, number == 0))
        for url in urls
        for number in range(threads)
    ]
    for thread in running:
        thread.start()
    try:
        yield seen
    finally:
        stop.set()
        for thread in running:
            thread.join()


def metric(text, name, **labels):
    """The sum of a Prometheus metric's samples that carry these labels."""
    from prometheus_client.parser import text_string_to_metric_families

    return sum(
        sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    )
