"""The docs' examples run, and their links lead somewhere.

In a `console` block, the lines under a command are its output, with `...` for any text.
"""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.serving import CHIPQA, Server, clean_environment

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# The pages whose examples run, and the server that they run beside.
EXAMPLES = {
    "README.md": "demo",
    "docs/api.md": "demo",
    "docs/decision-log.md": "demo",
    "docs/log-storage.md": "demo",
    "docs/python.md": "demo",
    "docs/outcomes.md": "demo",
    "docs/later-verdicts.md": "demo --wafers",
}
LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


@pytest.mark.slow
@pytest.mark.parametrize("page", EXAMPLES)
def test_examples(page, tmp_path, require):
    require(shutil.which("curl") and shutil.which("jq"), "curl or jq")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": tmp_path, "env": clean_environment() | {"PATH": path}}
    with Server(tmp_path, command=[*CHIPQA, *EXAMPLES[page].split()]) as server:
        text = (ROOT / page).read_text().replace("localhost:8000", f"localhost:{server.port}")
        examples = "".join(blocks(text, "console")).split("$ ")[1:]
        assert examples or blocks(text, "python")
        for example in examples:
            command, _, expected = example.partition("\n")
            if command.startswith("export "):
                name = command.removeprefix("export ").partition("=")[0]
                command += f" && printf %s ${name}"
                options["env"][name] = subprocess.check_output(
                    command, shell=True, text=True, **options
                )
                continue
            output = subprocess.check_output(command, shell=True, text=True, **options)
            assert doctest.OutputChecker().check_output(expected, output, LOOSELY), output[:2_000]
        for program in blocks(text, "python"):
            subprocess.run([sys.executable, "-c", program], check=True, **options)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
