"""A real server against odd clients."""

import json
import re
import socket
import sys
import time
from contextlib import ExitStack

import pytest

from service.api import limits
from tests.artifacts import disc_model, publish
from tests.serving import BAD, CHIPQA, GOOD, Server, read_answer, wait_until

pytestmark = pytest.mark.slow

BODY = json.dumps(GOOD).encode()
HEAD = b"POST /predict HTTP/1.1\r\nHost: localhost\r\n"
SIZED = b"Content-Length: %d\r\n\r\n%s" % (len(BODY), BODY)
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n" % (len(BODY), BODY)
H2C = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
FILES = 300
LOW_LIMITS = f"""
import resource
from service.api import limits
limits.STALL_SECONDS, limits.REQUEST_SECONDS = 1, 2
resource.setrlimit(resource.RLIMIT_NOFILE, (100, {FILES}))
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    publish(folder / "model_artifacts", disc_model())
    command = [sys.executable, "-c", LOW_LIMITS + CHIPQA[2], "serve"]
    with Server(folder, command=command) as server:
        yield server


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
            assert read_answer(connection)[1]["decision"] == "accept"


def test_an_offer_of_http2_in_a_connections_last_request_keeps_the_body_too(server):
    with server.connect() as connection:
        connection.sendall(HEAD + H2C + b"Connection: close\r\n" + SIZED)
        assert read_answer(connection)[1]["decision"] == "accept"
        assert connection.recv(1) == b""


@pytest.mark.parametrize("shuts", [True, False])
@pytest.mark.parametrize(
    "last",
    [
        b"nonsense\r\n\r\n",
        HEAD + CHUNKED.replace(b"\r\n0", b"\r\nx"),
        HEAD.replace(b"predict", b"nothing") + CHUNKED.replace(b"\r\n0", b"\r\nx"),
        HEAD,
        (HEAD + SIZED)[:-5],
    ],
)
def test_a_refusal_comes_after_the_answers_to_earlier_requests(server, last, shuts):
    with server.connect() as connection, connection.makefile("rb") as answers:
        connection.sendall((HEAD + SIZED) * 2 + last)
        if shuts:
            connection.shutdown(socket.SHUT_WR)
        statuses = re.findall(rb"HTTP/1.1 (\d+)", answers.read())
    assert statuses in ([b"200", b"200", b"400"], [b"200", b"200", b"408"])
    assert "traceback" not in server.output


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
            assert read_answer(connection)[0] == 200


@pytest.mark.parametrize("sent", [b"PO", HEAD, (HEAD + SIZED)[:-5], (HEAD + H2C + CHUNKED)[:-5]])
def test_a_stalled_request_is_timed_out(server, sent):
    with server.connect() as connection:
        connection.sendall(sent)
        assert read_answer(connection)[0] == 408
        assert connection.recv(1) == b""


def test_a_trickling_request_is_timed_out(server):
    with server.connect() as connection:
        connection.sendall(HEAD + b"Content-Length: 999\r\n\r\n")
        for _ in range(7):
            time.sleep(0.3)
            connection.sendall(b" ")
        assert "took over" in read_answer(connection)[1]["detail"]


def test_endless_headers_are_refused(server):
    with server.connect() as connection:
        for part in (HEAD + b"X-Long: ", b"x" * 40_000, b"x" * 40_000):
            connection.sendall(part)
            time.sleep(0.1)
        assert read_answer(connection)[0] == 431


@pytest.mark.parametrize("sent", [b"\x16\x03\x01\r\n\r\n", b"CONNECT localhost:1 HTTP/1.1\r\n\r\n"])
def test_what_is_not_a_request_gets_a_json_400(server, sent):
    with server.connect() as connection:
        connection.sendall(sent)
        assert read_answer(connection)[0] == 400


def test_too_large_a_body_is_refused_before_it_is_sent(server):
    with server.connect() as connection:
        connection.sendall(HEAD + b"Expect: 100-continue\r\nContent-Length: 9999999999\r\n\r\n")
        assert read_answer(connection)[0] == 413
        assert connection.recv(1) == b""  # or the next request would be taken for that body


def test_too_many_pipelined_requests_are_refused_after_those_within_the_limit(server):
    with server.connect() as connection, connection.makefile("rb") as answers:
        connection.sendall((HEAD + SIZED) * 3 * limits.MAX_PIPELINED)
        *served, last = re.findall(rb"HTTP/1.1 (\d+)", answers.read())
    assert (set(served), last) == ({b"200"}, b"429")
    assert len(served) > limits.MAX_PIPELINED


def test_a_client_that_leaves_with_requests_waiting_causes_no_error(server):
    with server.connect() as connection:
        connection.sendall((HEAD + SIZED) * 50)
        connection.recv(1)
    assert server.http.post("/predict", json=GOOD).status_code == 200
    assert "traceback" not in server.output


def test_beyond_the_open_files_new_connections_are_refused_and_the_old_ones_served(server):
    with ExitStack() as stack:
        station, *_, last = [stack.enter_context(server.connect()) for _ in range(FILES + 100)]
        status, answer = read_answer(last)
        assert (status, "limit of 108 connections" in answer["detail"]) == (503, True)
        station.sendall(HEAD + SIZED)
        assert read_answer(station)[1]["decision"] == "accept"
        station.sendall(b"GET /console/icon.svg HTTP/1.1\r\n\r\n")  # which needs a file
        assert station.recv(12) == b"HTTP/1.1 200"
    wait_until(lambda: server.http.get("/health").is_success)
