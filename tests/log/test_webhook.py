"""CHIPQA_WEBHOOK, against a listener on this machine."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import chipqa as library
from chipqa.core.errors import InputError
from tests.serving import Server, metric, wait_until
from tests.wafer.probing import LEAKY, PLACES, both_steps, probe

POOR = dict.fromkeys(PLACES[:40], LEAKY)
SECRET = "T0KEN"


class Listener(BaseHTTPRequestHandler):
    def do_POST(self):
        body, server = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server
        server.tries += 1
        server.may_answer.wait(30)
        status = server.status
        if status == 200:
            server.told.append(body)
        self.send_response(status)
        self.send_header("Location", "/")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def listener(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Listener) as server:
        server.told, server.tries, server.status = [], 0, 200
        server.may_answer = threading.Event()
        server.may_answer.set()
        server.url = f"http://127.0.0.1:{server.server_port}/{SECRET}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.may_answer.set()
        server.shutdown()


def ingest(listener):
    """As a command would. Returns what was told meanwhile."""
    before = len(listener.told)
    with library.open_log(webhook=listener.url) as log:
        log.ingest("in", maps="maps")
    return listener.told[before:]


def test_each_event_is_told_once(plant, listener):
    both_steps()
    assert ingest(listener) == []

    Path("in/junk.stdf").write_bytes(b"\0\1\2")
    probe("in/other.stdf", lot="X", part="ADC")
    told = {each["event"]: each["text"] for each in ingest(listener)}
    assert told.keys() == {"unreadable_file", "unclaimed_file"}
    assert "junk.stdf" in told["unreadable_file"]
    assert "ADC" in told["unclaimed_file"]

    handed = plant.history("L1")["maps"][0]["sha256"]
    probe("in/again.stdf", POOR, retest="Y")
    told = ingest(listener)
    (wrong,) = (each for each in told if each["event"] == "wrong_map")
    assert [(each["name"], each["sha256"]) for each in wrong["maps"]] == [("L1_1.sinf", handed)]
    assert "Do not use L1_1.sinf" in wrong["text"]
    ids = [hold["id"] for each in told for hold in each.get("holds", ())]
    assert sorted(ids) == sorted(hold["id"] for hold in plant.holds())
    assert ingest(listener) == []


def test_a_retest_that_leaves_the_map_as_it_was_is_no_event(plant, listener):
    both_steps()
    ingest(listener)
    probe("in/again.stdf", PLACES[:3], retest="Y")
    assert ingest(listener) == []


@pytest.mark.parametrize("status", [503, 302])
def test_it_is_tried_again_by_another_process(plant, listener, caplog, status):
    plant.ingest(both_steps())
    plant.dispose("hold", "<!channel> @all [see](http://x)", lot="L1")
    listener.status = status
    assert ingest(listener) == []
    assert f"it answered {status}" in caplog.text
    assert SECRET not in caplog.text

    listener.status = 200
    (told,) = ingest(listener)
    assert not any(mark in told["text"] for mark in ("<", "@all", "](", "://"))
    assert told["holds"][0]["message"].endswith("<!channel> @all [see](http://x).")


@pytest.mark.parametrize("url", [f"file:///{SECRET}", f"{SECRET}.test/x", f"http://a:{SECRET}"])
def test_a_bad_url_is_refused_and_not_repeated(tmp_path, url):
    with pytest.raises(InputError, match="CHIPQA_WEBHOOK must be") as error:
        library.open_log(f"sqlite:///{tmp_path}/log", create=True, webhook=url)
    assert SECRET not in str(error.value)


def test_workers_tell_once_and_decide_while_the_listener_hangs(plant, listener, log_url, tmp_path):
    plant.ingest([*both_steps(), *both_steps(wafer="2")])
    chip = {"lot": "L1", "wafer": "2", "x": 0, "y": 0, "scores": {"1": 1.0, "2": 999.0}}
    with Server(tmp_path, workers=2, decision_log=log_url, webhook=listener.url) as server:
        listener.may_answer.clear()
        hold = {"action": "hold", "lot": "L1", "wafer": "1", "reason": "Scratches"}
        server.http.post("/dispositions", json=hold).raise_for_status()
        wait_until(lambda: listener.tries)
        server.http.get("/wafer-map?lot=L1&wafer=2&format=sinf").raise_for_status()
        assert server.http.post("/predict?model=hot", json=chip).json()["decision"] == "reject"
        assert not listener.told

        listener.may_answer.set()
        wait_until(lambda: len(listener.told) == 2)  # the station's retest outdated the download
        time.sleep(1.5)
        assert sorted(each["event"] for each in listener.told) == ["hold", "wrong_map"]
        wait_until(lambda: metric(server.http.get("/metrics").text, "chipqa_open_holds") == 1)
    assert SECRET not in server.output
