"""Installed away from the checkout, as users install it."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.serving import Server

ROOT = Path(__file__).parents[1]
UV = [sys.executable, "-m", "uv", "--quiet"]


def wheel(folder):
    """Built from the source distribution, so that both are shown to be whole."""
    subprocess.run([*UV, "build", ROOT, "--out-dir", folder], check=True)
    return next(folder.glob("*.whl"))


def git_url(_folder):
    if not (ROOT / ".git").exists() or not shutil.which("git"):
        pytest.skip("this is not a git clone")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_demo_train_and_serve(tmp_path, source):
    subprocess.run([*UV, "venv", "--python", sys.executable, tmp_path / "venv"], check=True)
    install = [*UV, "pip", "install", "--python", tmp_path / "venv", source(tmp_path)]
    subprocess.run([*install, "--constraint", ROOT / "requirements" / "dev.txt"], check=True)
    chipqa = tmp_path / "venv" / "bin" / "chipqa"

    with Server(tmp_path, command=[chipqa, "demo"]) as server:
        answer = server.http.post("/predict", json={"scores": {"test1": 0, "test2": 0}}).json()
        assert (answer["model"], answer["decision"]) == ("demo", "accept")
        for path in ("/", "/console/console.js", "/console/icon.svg", "/docs", "/summary"):
            assert server.http.get(path).status_code == 200
    assert [path.name for path in (tmp_path / "model_artifacts").iterdir()] == ["demo"]

    subprocess.run([chipqa, "train", ROOT / "examples" / "chips.csv"], cwd=tmp_path, check=True)
    with Server(tmp_path, command=[chipqa, "serve"]) as server:
        answer = server.http.post("/predict", json={"scores": {"vref": 1.2, "idd": 320}}).json()
        assert (answer["model"], answer["decision"]) == ("default", "accept")
