"""Against real processes: odd clients, signals, logs and workers."""

import json
import re
import signal
import socket
import subprocess
import sys
import time
from http.client import HTTPResponse

import httpx
import pytest

from tests.artifacts import disc_model, publish
from tests.serving import BAD, CHIPQA, GOOD, Server, clean_environment, metric

BODY = json.dumps(GOOD).encode()
HEAD = b"POST /predict HTTP/1.1\r\nHost: localhost\r\n"
SIZED = b"Content-Length: %d\r\n\r\n%s" % (len(BODY), BODY)
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n" % (len(BODY), BODY)
H2C = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
IMPATIENT = "from service.api import limits; limits.STALL_SECONDS = 0.5; limits.REQUEST_SECONDS = 2"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    publish(folder / "model_artifacts", disc_model())
    command = [sys.executable, "-c", f"{IMPATIENT}; {CHIPQA[2]}", "serve"]
    with Server(folder, command=command) as server:
        yield server


def answer(connection):
    with HTTPResponse(connection) as response:
        response.begin()
        return response.status, json.loads(response.read())


@pytest.mark.parametrize("piece", [10_000, 7])
@pytest.mark.parametrize("rest", [SIZED, CHUNKED])
def test_an_offer_of_http2_is_declined_and_the_body_kept(server, rest, piece):
    request = HEAD + H2C + rest
    with server.connect() as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for _ in range(2):
            for start in range(0, len(request), piece):
                connection.sendall(request[start : start + piece])
                time.sleep(0.001)
            assert answer(connection)[1]["decision"] == "accept"


def test_pipelined_requests_are_answered_in_order_though_the_client_has_shut_its_side(server):
    bad = json.dumps(BAD).encode()
    with server.connect() as connection, connection.makefile("rb") as answers:
        connection.sendall(HEAD + SIZED + HEAD + b"Content-Length: %d\r\n\r\n%s" % (len(bad), bad))
        connection.shutdown(socket.SHUT_WR)
        assert re.findall(rb'"decision":"(\w+)"', answers.read()) == [b"accept", b"reject"]


def test_a_connection_outlives_uvicorns_five_idle_seconds(server):
    with server.connect() as connection:
        for pause in (0, 6):
            time.sleep(pause)
            connection.sendall(HEAD + SIZED)
            assert answer(connection)[0] == 200


@pytest.mark.parametrize("sent", [b"PO", HEAD, (HEAD + SIZED)[:-5], (HEAD + H2C + CHUNKED)[:-5]])
def test_a_stalled_request_is_timed_out(server, sent):
    with server.connect() as connection:
        connection.sendall(sent)
        assert answer(connection)[0] == 408
        assert connection.recv(1) == b""


def test_a_trickling_request_is_timed_out(server):
    with server.connect() as connection:
        connection.sendall(HEAD + b"Content-Length: 999\r\n\r\n")
        for _ in range(7):
            time.sleep(0.3)
            connection.sendall(b" ")
        assert "took over" in answer(connection)[1]["detail"]


def test_endless_headers_are_refused(server):
    with server.connect() as connection:
        for part in (HEAD + b"X-Long: ", b"x" * 40_000, b"x" * 40_000):
            connection.sendall(part)
            time.sleep(0.1)
        assert answer(connection)[0] == 431


@pytest.mark.parametrize("sent", [b"\x16\x03\x01\r\n\r\n", b"CONNECT localhost:1 HTTP/1.1\r\n\r\n"])
def test_what_is_not_a_request_gets_a_json_400(server, sent):
    with server.connect() as connection:
        connection.sendall(sent)
        assert answer(connection)[0] == 400


def test_too_large_a_body_is_refused_before_it_is_sent(server):
    with server.connect() as connection:
        connection.sendall(HEAD + b"Expect: 100-continue\r\nContent-Length: 9999999999\r\n\r\n")
        assert answer(connection)[0] == 413


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_finishes_the_request_in_flight(models_dir, workers):
    server = Server(models_dir.parent, workers=workers, api_keys="a-secret")
    with server, server.connect() as connection:
        server.http.get("/model%0A?key=a-secret", headers={"x-api-key": "not-a-secret"})
        connection.sendall((HEAD + b"X-API-Key: a-secret\r\n" + SIZED)[:-5])
        time.sleep(0.3)
        server.process.send_signal(signal.SIGTERM)
        time.sleep(1)
        connection.sendall(BODY[-5:])
        assert answer(connection)[1]["decision"] == "accept"
        assert server.process.wait(30) == 0
    assert {entry["level"] for entry in server.log_entries} == {"info", "warning"}
    assert "secret" not in server.output


def test_metrics_add_up_across_workers_and_their_labels_are_bounded(models_dir):
    with Server(models_dir.parent, workers=2) as server:
        with httpx.Client(base_url=server.url, headers={"connection": "close"}) as client:
            for number in range(40):
                client.post("/predict", json=GOOD)
                client.post("/predict/batch", json={"chips": [GOOD, BAD, BAD]})
                client.post(f"/v2/models/odd{number}/infer", json={})
                client.get(f"/v2/models/odd{number}")
                client.get(f"/odd{number}")
        text = server.http.get("/metrics").text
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
        *("stdf_convert", "service.training", "service.tables.reading"),
    }


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({}, "another --host or --port"), ({"decision_log": "mysql://u:hush@h/d"}, "must be sqlite")],
)
def test_a_mistake_exits_2_with_one_line(server, tmp_path, settings, cause):
    command = [*CHIPQA, "serve", "--port", str(server.port)]
    environment = clean_environment(**settings)
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n"), cause in done.stderr) == (2, 1, True)
    assert "hush" not in done.stderr
    assert not list(tmp_path.iterdir())
