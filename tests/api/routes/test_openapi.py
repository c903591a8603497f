import subprocess
import sys

import pytest

from chipqa.store.repository import Repository
from tests.artifacts import model_of, publish
from tests.serving import Server, in_process


@pytest.mark.anyio
@pytest.mark.parametrize("name", ["default", "the-only-one"])
async def test_the_examples_use_the_served_tests_and_work(tmp_path, name):
    publish(tmp_path, model_of([1, 0, 0], ["Vref [V]", "Idd/µA"], 1), name)
    async with in_process(tmp_path) as client:
        paths = (await client.get("/openapi.json")).json()["paths"]
        for path in ("/outcomes", "/screen", "/holds/release", "/dispositions"):
            del paths[path]  # it has no scores, and the browser's tests run it
        posts = {path: item["post"] for path, item in paths.items() if "post" in item}
        assert len(posts) == 5
        for path, operation in posts.items():
            example = operation["requestBody"]["content"]["application/json"]["example"]
            assert "Idd/µA" in str(example)
            assert "passed" in str(example)
            assert "`bin`" in operation["description"] or "'bin'" in str(example)
            given = {p["name"]: p["example"] for p in operation["parameters"] if "example" in p}
            query = None if path.startswith("/v2") else given
            response = await client.post(path.format(**given), params=query, json=example)
            assert "above_threshold" in response.text


@pytest.mark.parametrize("names_the_model", [True, False])
def test_schemathesis_finds_no_fault(models_dir, tmp_path, names_the_model):
    if names_the_model:  # or most requests would end at a 404
        version = Repository(models_dir, "default").live_version()
        config = f'[parameters]\nmodel = "default"\nname = "default"\nversion = "{version}"\n'
        (tmp_path / "schemathesis.toml").write_text(config)
    phases = "examples,coverage,fuzzing" if names_the_model else "fuzzing"
    checks = (
        "not_a_server_error,status_code_conformance,content_type_conformance,"
        "response_schema_conformance"
    )
    with Server(tmp_path) as server:
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
        command += ["--url", server.url, "--checks", checks, "--seed", "1", "--max-examples", "12"]
        command += ["--phases", phases, "--generation-database", "none"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout
    assert "Tested: 34" in done.stdout, done.stdout
    assert "traceback" not in server.output
