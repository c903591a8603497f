"""Starting the servers of the serving benchmark, and loading them. Linux only."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from tests.postgres import find_programs

HERE = Path(__file__).resolve().parent
SERVING_PINS = HERE.parent / "requirements" / "serve.txt"
PEERS = Path(os.environ.get("PEERS") or HERE / ".peers").resolve()
KEY = "benchmark"
OURS, LOGGED, MLSERVER = "chipqa", "chipqa, log on", "MLServer"
SKLEARN, ONNX = "FastAPI, scikit-learn", "FastAPI, onnxruntime"
BARE, PARSING = "bare ASGI", "bare ASGI with orjson"
SERVER_CORE, LOAD_CORE = map(str, sorted(os.sched_getaffinity(0))[:2])
PACKAGES = {
    "chipqa": ["--no-deps", "--reinstall-package=chipqa", HERE.parent, f"-r{SERVING_PINS}"],
    "mlserver": ["mlserver==1.7.1", "mlserver-sklearn==1.7.1", "httptools"],
    "fastapi": ["fastapi", "uvicorn", "uvloop", "httptools", "onnxruntime", "skl2onnx"],
}
ENVIRONMENTS = {
    **dict.fromkeys([OURS, LOGGED, BARE, PARSING], "chipqa"),
    **dict.fromkeys([SKLEARN, ONNX], "fastapi"),
    MLSERVER: "mlserver",
}
UVICORN = ["-m", "uvicorn", "--app-dir", HERE / "peers", "--no-access-log", "--no-proxy-headers"]
UVICORN += ["--no-server-header", "--host", "127.0.0.1", "--http", "httptools", "--loop", "uvloop"]


@dataclass(frozen=True)
class Work:
    path: str
    bodies: list[bytes]  # sent in turn; an empty one is a GET
    json_length: int | None = None

    @property
    def connections(self):
        """Few for large bodies, or the slower servers would not finish their queue in time."""
        return 32 if len(self.bodies[0]) < 2**19 else 4

    @property
    def headers(self):
        if self.json_length is None:
            return {"Content-Type": "application/json", "X-API-Key": KEY}
        return {"Inference-Header-Content-Length": str(self.json_length), "X-API-Key": KEY}


def program_of(server, program="python"):
    return PEERS / ENVIRONMENTS[server] / "bin" / program


def install(servers, folder):
    """Each server in its own environment, byte-compiled, with the models in `folder`."""
    uv = [sys.executable, "-m", "uv", "--quiet"]
    for environment in {ENVIRONMENTS[server] for server in servers}:
        python = PEERS / environment / "bin" / "python"
        if not python.exists():
            subprocess.run([*uv, "venv", "-p", sys.executable, python.parents[1]], check=True)
        packages = PACKAGES[environment]
        subprocess.run([*uv, "pip", "install", "--compile", "-p", python, *packages], check=True)
        if environment in ("mlserver", "fastapi"):
            export = [python, HERE / "peers" / "export.py", environment]
            subprocess.run(export, cwd=folder, check=True)


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _command(name, port, folder, log):
    if name in (OURS, LOGGED):
        if name == LOGGED:
            log = log or f"sqlite:///{folder}/var/{port}/decisions.db"
        command = [program_of(name, "chipqa"), "serve", "--name", "two"]
        settings = {"CHIPQA_API_KEYS": KEY, "CHIPQA_DECISION_LOG": log or "off"}
        return [*command, "--host", "127.0.0.1", "--port", port], settings
    if name == MLSERVER:
        settings = {"host": "127.0.0.1", "http_port": int(port), "grpc_port": _free_port()}
        settings |= {"parallel_workers": 0, "debug": False, "gzip_enabled": False}
        settings |= {"metrics_endpoint": None}
        (folder / "mlserver" / "settings.json").write_text(json.dumps(settings))
        return [program_of(name, "mlserver"), "start", folder / "mlserver"], {
            "PYTHONPATH": str(HERE / "peers")
        }
    if name in (BARE, PARSING):
        app = "bare:reading" if name == BARE else "bare:parsing"
        return [program_of(name), *UVICORN, "--port", port, "--lifespan", "off", app], {}
    command = [program_of(name), *UVICORN, "--port", port, "fastapi_peer:app"]
    return command, {"RUNTIME": "onnx" if "onnx" in name else "sklearn"}


class Server:
    def __init__(self, name, folder, log=None, core=SERVER_CORE):
        self._folder, port = folder, str(_free_port())
        self.url = f"http://127.0.0.1:{port}"
        self.client = httpx.Client(base_url=self.url, trust_env=False, timeout=60)
        command, settings = _command(name, port, folder, log)
        self._started = time.perf_counter()
        with (folder / f"{name}.log").open("w") as output:
            self._process = subprocess.Popen(
                ["taskset", "-c", core, *command],
                cwd=folder,
                env=os.environ | settings | {"OTEL_SDK_DISABLED": "true"},
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def ask(self, work):
        body = work.bodies[0]
        return self.client.request(
            "POST" if body else "GET", work.path, content=body, headers=work.headers
        )

    def seconds_to_first_answer(self, work):
        while time.perf_counter() < self._started + 90 and self._process.poll() is None:
            try:
                if self.ask(work).is_success:
                    return time.perf_counter() - self._started
            except httpx.TransportError:
                pass
            time.sleep(0.01)
        raise TimeoutError(f"no answer from {self._process.args}")

    def megabytes(self):
        """Resident, its child processes included."""
        listing = ["ps", "-o", "rss=", "--sid", str(self._process.pid)]
        return sum(map(int, subprocess.check_output(listing).split())) / 1024

    def cpu_seconds(self):
        """Its child processes included."""
        listing = subprocess.check_output(["ps", "-o", "pid=", "--sid", str(self._process.pid)])
        stats = [Path(f"/proc/{int(pid)}/stat").read_text() for pid in listing.split()]
        ticks = [stat.rpartition(")")[2].split()[11:13] for stat in stats]  # user and system
        return sum(int(user) + int(system) for user, system in ticks) / os.sysconf("SC_CLK_TCK")

    def measure(self, work, seconds):
        """The rate, the p99, and the server's CPU time for each request."""
        for _ in range(work.connections):  # warming up
            self.ask(work).raise_for_status()
        before = self.cpu_seconds()
        result = result_of(self.start_load(work, work.connections, seconds))
        result["cpu_us"] = 1e6 * (self.cpu_seconds() - before) / result["requests"]
        self.ask(work)  # waits behind what wrk left unanswered, which would slow the next case
        return result

    def start_load(self, work, connections, seconds):
        file = self._folder / f"bodies-{hash((*work.bodies,))}"
        if not file.exists():
            file.write_bytes(b"".join(b"%d\n%s" % (len(body), body) for body in work.bodies))
        command = ["taskset", "-c", LOAD_CORE, "wrk", "-t1", f"-c{connections}", f"-d{seconds}s"]
        command += ["--timeout", "30s", "-s", HERE / "peers" / "load.lua", self.url + work.path]
        command += ["--", file, *(part for header in work.headers.items() for part in header)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)

    def stop(self):
        self.client.close()
        os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()


def result_of(load):
    result = json.loads(load.communicate()[0].splitlines()[-1])
    if result["errors"]:
        raise RuntimeError(f"{result['errors']} requests failed in {load.args}")
    return result


@contextmanager
def postgres():
    """A server with the default settings, on a real disk. Yields its URL."""
    user, port = "nobody" if os.geteuid() == 0 else None, _free_port()  # it refuses to run as root
    with TemporaryDirectory(dir=PEERS) as folder:

        def run(program, *arguments):
            command = [find_programs() / program, "--pgdata=data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        if user:
            shutil.chown(folder, user)
        run("initdb", "--username=chipqa", "--auth=trust", "--encoding=UTF8")
        run("pg_ctl", "start", "--wait", "--log=log", f"--options=-p {port} -h 127.0.0.1 -k ''")
        try:
            yield f"postgresql://chipqa@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "--wait", "--mode=immediate")


@contextmanager
def serving(name, folder, **options):
    server = Server(name, folder, **options)
    try:
        yield server
    finally:
        server.stop()
        shutil.rmtree(folder / "var", ignore_errors=True)  # a log of wide chips takes gigabytes
