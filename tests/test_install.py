"""Installed away from the checkout, as users install it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.artifacts import disc_model, publish
from tests.serving import CHIPQA, Server

ROOT = Path(__file__).parents[1]
UV = [sys.executable, "-m", "uv", "--quiet"]

pytestmark = pytest.mark.slow


def assert_demo_trains_and_serves(chipqa, folder):
    folder.mkdir()
    with Server(folder, command=[chipqa, "demo"]) as server:
        answer = server.http.post("/predict", json={"scores": {"test1": 0, "test2": 0}}).json()
        assert (answer["model"], answer["decision"]) == ("demo", "accept")
        for path in ("/", "/console/console.js", "/console/icon.svg", "/docs", "/summary"):
            assert server.http.get(path).status_code == 200
    assert [path.name for path in (folder / "model_artifacts").iterdir()] == ["demo"]


def test_from_a_git_url_and_from_a_wheel(tmp_path, monkeypatch, require):
    """In one environment, as most of the time goes into first importing the libraries."""
    require((ROOT / ".git").exists() and shutil.which("git"), "git, with a clone,")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    subprocess.run([*UV, "venv", "--python", sys.executable, tmp_path / "venv"], check=True)
    install = [*UV, "pip", "install", "--python", tmp_path / "venv", "--reinstall-package=chipqa"]
    install += ["--constraint", ROOT / "requirements" / "dev.txt"]
    chipqa = tmp_path / "venv" / "bin" / "chipqa"

    subprocess.run([*install, f"git+{ROOT.as_uri()}"], check=True)
    assert_demo_trains_and_serves(chipqa, tmp_path / "git")

    # The wheel is built from the source distribution, so that both are shown to be whole.
    subprocess.run([*UV, "build", ROOT, "--out-dir", tmp_path], check=True)
    subprocess.run([*install, next(tmp_path.glob("*.whl"))], check=True)
    assert_demo_trains_and_serves(chipqa, tmp_path / "wheel")

    subprocess.run([chipqa, "train", ROOT / "examples" / "chips.csv"], cwd=tmp_path, check=True)
    with Server(tmp_path, command=[chipqa, "serve"]) as server:
        answer = server.http.post("/predict", json={"scores": {"vref": 1.2, "idd": 320}}).json()
        assert (answer["model"], answer["decision"]) == ("default", "accept")


def test_output_is_utf_8_where_the_code_page_is_windows_1252(models_dir):
    version = publish(models_dir, disc_model(1), live=False)
    options = {"cwd": models_dir.parent, "env": os.environ | {"PYTHONIOENCODING": "cp1252"}}
    subprocess.run(
        [*CHIPQA, "models", "promote", version, "--reason", "Ω 良品"], check=True, **options
    )
    assert "Ω 良品" in subprocess.check_output([*CHIPQA, "models", "list"], **options).decode()
