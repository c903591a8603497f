import re

import pytest

from chipqa.core.errors import InputError
from service.api.settings import Settings
from tests.serving import GOOD, in_process

pytestmark = pytest.mark.anyio

KEYS = {"api_keys": ("first-secret", "second-secret")}
STATIONS = {"station_keys": ("station-secret", "spare-secret")}
STATION = {"x-api-key": "station-secret"}
ANONYMOUS = {"allow_anonymous": True}
REMOTE = {"peer": "192.0.2.7"}  # only a label on in-process requests
KEY = {"x-api-key": "second-secret"}
OTHER_HOST = {"host": "other.example:8000"}
OTHER_SITE = OTHER_HOST | {"origin": "http://other.example:8000"}


@pytest.mark.parametrize(
    ("settings", "headers", "status"),
    [
        ({}, {}, 200),
        ({"peer": "::1"}, {"host": "[::1]:8000"}, 200),
        ({"peer": "::ffff:127.0.0.1"}, {"host": "127.0.0.1:8000"}, 200),
        (REMOTE, {}, 403),
        (REMOTE, {"x-forwarded-for": "127.0.0.1"}, 403),
        ({}, {"x-forwarded-for": "192.0.2.7"}, 403),
        ({}, OTHER_HOST, 403),
        ({}, OTHER_SITE, 403),
        ({}, {"host": "localhost.other.example"}, 403),
        ({}, {"origin": "http://localhost"}, 200),
        ({}, {"origin": "http://localhost:3000"}, 403),
        ({}, {"origin": "null"}, 403),
        ({"allowed_hosts": ("other.example",)}, OTHER_SITE, 200),
        (KEYS, {}, 401),
        (KEYS, {"x-api-key": "first"}, 401),
        (KEYS, {"x-api-key": b"\xff"}, 401),
        (KEYS, {"authorization": "Bearer "}, 401),
        (KEYS, {"authorization": "Basic first-secret"}, 401),
        (KEYS | REMOTE, {"authorization": "bearer first-secret"}, 200),
        (KEYS | REMOTE, KEY | OTHER_SITE, 200),
        (KEYS, KEY | {"origin": "http://other.example"}, 403),
        (KEYS | ANONYMOUS, {}, 401),
        (KEYS | STATIONS | REMOTE, KEY, 200),
        (KEYS | STATIONS, STATION | {"authorization": "Bearer first-secret"}, 200),
        (STATIONS, {}, 401),
        (STATIONS | ANONYMOUS, {}, 401),
        (STATIONS, {"x-api-key": "station"}, 401),
        (STATIONS, STATION | {"origin": "http://other.example"}, 403),
        (ANONYMOUS | REMOTE, OTHER_HOST, 200),
        (ANONYMOUS | REMOTE, OTHER_SITE, 403),
        (ANONYMOUS | REMOTE | {"allowed_hosts": ("localhost",)}, OTHER_HOST, 403),
        (ANONYMOUS | {"allowed_hosts": ("qa.example",)}, {"origin": "https://qa.example"}, 200),
    ],
)
async def test_who_is_served(models_dir, settings, headers, status, caplog):
    async with in_process(models_dir, **settings) as client:
        assert (await client.post("/predict", json=GOOD, headers=headers)).status_code == status
        for path in ("/model", "/boundary", "/metrics", "/v2/models/default"):
            assert (await client.get(path, headers=headers)).status_code == status
        for path in ("/health", "/v2/health/live", "/v2/health/ready", "/v2/models/default/ready"):
            assert (await client.get(path, headers=headers)).status_code == 200
    assert "secret" not in caplog.text


async def test_pages_load_without_a_key_but_tell_nothing(models_dir):
    async with in_process(models_dir, **KEYS) as client:
        version = (await client.get("/model", headers=KEY)).json()["version"]
        for path in ("/", "/console/console.js", "/docs", "/openapi.json"):
            response = await client.get(path)
            assert (response.status_code, version in response.text) == (200, False)
        assert version in (await client.get("/openapi.json", headers=KEY)).text
        for path in ("/decisions", "/summary", "/models", "/model/sample"):
            assert (await client.get(path)).status_code == 401


@pytest.mark.parametrize("settings", [STATIONS, KEYS | STATIONS | REMOTE])
async def test_a_stations_key_opens_these_routes_and_no_other(models_dir, settings):
    async with in_process(models_dir, **settings) as client:
        paths = (await client.get("/openapi.json")).json()["paths"]
        later = ["/screen", "/holds", "/holds/release", "/predict/other", "/v2/models/a/config"]
        opened = set()
        for path in (*paths, *later):
            for method in ("GET", "POST", "DELETE"):
                response = await client.request(method, re.sub("[{}]", "", path), headers=STATION)
                if response.status_code == 403:
                    assert "station's key" in response.text
                elif not re.search("health|ready", path):
                    opened.add(f"{method} {path}")
        assert opened == {
            "POST /predict",
            "POST /predict/batch",
            "POST /screen",
            "POST /v2/models/{name}/infer",
            "POST /v2/models/{name}/versions/{version}/infer",
            "GET /model",
            "GET /v2",
            "GET /v2/models/{name}",
            "GET /v2/models/{name}/versions/{version}",
        }
        bearer = {"authorization": "Bearer spare-secret"}
        answer = (await client.post("/predict", json=GOOD, headers=bearer)).json()
        assert answer["decision"] == "accept"
        assert answer["version"] in (await client.get("/openapi.json", headers=STATION)).text
        for path in ("/", "/docs", "/health"):
            assert (await client.get(path, headers=STATION)).status_code == 200


def test_a_key_in_both_settings_is_refused_and_not_shown(monkeypatch):
    monkeypatch.setenv("CHIPQA_STATION_KEYS", "one, secret")
    assert Settings.from_environment().station_keys == ("one", "secret")
    assert "secret" not in repr(Settings.from_environment())
    monkeypatch.setenv("CHIPQA_API_KEYS", "secret,two")
    with pytest.raises(InputError, match="in both") as refusal:
        Settings.from_environment()
    assert "secret" not in str(refusal.value)


def test_settings_from_the_environment(monkeypatch):
    monkeypatch.setenv("CHIPQA_API_KEYS", " a, ,b,")
    monkeypatch.setenv("CHIPQA_DECISION_LOG", "")
    settings = Settings.from_environment()
    assert (settings.api_keys, settings.decision_log) == (("a", "b"), "sqlite:///var/decisions.db")
    monkeypatch.setenv("CHIPQA_ALLOW_ANONYMOUS", "perhaps")
    with pytest.raises(InputError, match="true or false"):
        Settings.from_environment()
