"""Against real processes: signals, logs and workers."""

import json
import os
import signal
import socket
import subprocess
import sys

import httpx
import pytest

from tests.serving import (
    BAD,
    CHIPQA,
    GOOD,
    Server,
    clean_environment,
    metric,
    read_answer,
    wait_until,
)

pytestmark = pytest.mark.slow

BODY = json.dumps(GOOD).encode()
HEAD = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n" % len(BODY)
SLOW_WORKERS = "import sys, time; time.sleep(6 * ('--multiprocessing-fork' in sys.argv))"


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_finishes_the_request_in_flight(models_dir, workers):
    server = Server(models_dir.parent, workers=workers, api_keys="a-secret")
    with server, server.connect() as connection:
        server.http.get("/model%0A?key=a-secret", headers={"x-api-key": "not-a-secret"})
        connection.sendall(HEAD + b"X-API-Key: a-secret\r\nExpect: 100-continue\r\n\r\n")
        assert b"100 Continue" in connection.recv(100)
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: "Waiting for connections to close" in server.output)
        connection.sendall(BODY)
        assert read_answer(connection)[1]["decision"] == "accept"
        assert server.process.wait(30) == 0
    assert {entry["level"] for entry in server.log_entries} == {"info", "warning"}
    assert "secret" not in server.output


def test_workers_that_start_slowly_count_together_and_end_with_their_supervisor(
    models_dir, monkeypatch
):
    (models_dir / "sitecustomize.py").write_text(SLOW_WORKERS)
    monkeypatch.setenv("PYTHONPATH", str(models_dir), prepend=os.pathsep)
    monkeypatch.setenv("TMPDIR", str(models_dir.parent))
    with Server(models_dir.parent, workers=2) as server:
        with httpx.Client(base_url=server.url, headers={"connection": "close"}) as client:
            for number in range(40):
                client.post("/predict", json=GOOD)
                client.post("/predict/batch", json={"chips": [GOOD, BAD, BAD]})
                client.post(f"/v2/models/odd{number}/infer", json={})
                client.get(f"/v2/models/odd{number}")
                client.get(f"/odd{number}")
        text = server.http.get("/metrics").text
        server.process.kill()
        wait_until(lambda: server.output.count("Finished server process") == 2)
        socket.create_server(("127.0.0.1", server.port)).close()
    assert "died" not in server.output
    assert metric(text, "chipqa_requests_total", route="/predict", status="200") == 40
    assert metric(text, "chipqa_requests_total", status="404") == 120
    assert metric(text, "chipqa_request_seconds_count", route="/v2/models/{name}") == 40
    assert metric(text, "chipqa_decisions_total", model="default", decision="accept") == 80
    assert metric(text, "chipqa_decisions_total", reason="below_threshold") == 80
    assert "odd" not in text


def test_plain_uvicorn_serves_it_too(models_dir):
    command = [sys.executable, "-m", "uvicorn", "service.main:app"]
    with Server(models_dir.parent, command=command) as server:
        assert server.http.post("/predict", json=GOOD).json()["decision"] == "accept"


def test_serving_imports_nothing_of_training_plotting_or_file_formats(models_dir):
    with Server(
        models_dir.parent, command=[sys.executable, "-Ximporttime", *CHIPQA[1:], "serve"]
    ) as server:
        server.http.post("/predict?explain=true", json=GOOD)
        for path in ("/boundary", "/model", "/decisions", "/metrics", "/openapi.json"):
            assert server.http.get(path).status_code == 200
    imported = {line.rpartition("|")[2].strip() for line in server.output.splitlines()}
    assert "fastapi" in imported
    assert not imported & {
        *("scipy", "sklearn", "joblib", "matplotlib", "pandas", "pyarrow", "python_calamine"),
        *("stdf_convert", "chipqa.training", "chipqa.files.reading"),
    }


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({}, "another --host or --port"), ({"decision_log": "mysql://u:hush@h/d"}, "must be sqlite")],
)
def test_a_mistake_exits_2_with_one_line(tmp_path, settings, cause):
    taken = socket.create_server(("127.0.0.1", 0))
    command = [*CHIPQA, "serve", "--port", str(taken.getsockname()[1])]
    environment = clean_environment(**settings)
    with taken:
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
    assert (done.returncode, done.stderr.count("\n"), cause in done.stderr) == (2, 1, True)
    assert "hush" not in done.stderr
    assert not list(tmp_path.iterdir())
