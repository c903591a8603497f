"""The docs' examples run, and their links lead somewhere.

In a `console` block, the lines under a command are its output, with `...` for any text.
"""

import doctest
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.serving import CHIPQA, Server, clean_environment

ROOT = Path(__file__).parents[1]
GUIDE = sorted(ROOT.glob("docs/guide/*.md"))
PAGES = [ROOT / "README.md", *GUIDE, *sorted(ROOT.glob("docs/*.md"))]
BESIDE_THE_DEMO = "README.md", "api.md", "decision-log.md", "outcomes.md"
LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
PROGRESS = re.compile(r"^\[ *\d+ s\] .*\n", re.M)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def name(page):
    return page.relative_to(ROOT).as_posix()


class Terminal(ExitStack):
    """Keeps what is exported, and runs a command that ends in `&` as a server on a free port."""

    def __init__(self, folder):
        super().__init__()
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.folder, self.port, self.env = folder, None, clean_environment() | {"PATH": path}

    def enter(self, command):
        """The exit status and the output."""
        if command.endswith(" &"):
            own = (key for key in self.env if key.startswith("CHIPQA_"))
            settings = {key.removeprefix("CHIPQA_"): self.env[key] for key in own}
            server = Server(self.folder, command=[*CHIPQA, *command.split()[1:-1]], **settings)
            self.port = self.enter_context(server).port
            return 0, ""
        if export := re.match(r"export (\w+)=", command):
            status, self.env[export[1]] = self.run("sh", f"{command} && printf %s ${export[1]}")
            return status, ""
        return self.run("sh", command)

    def run(self, interpreter, text):
        done = subprocess.run(
            [interpreter, "-c", text.replace("localhost:8000", f"localhost:{self.port}")],
            cwd=self.folder,
            env=self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        return done.returncode, PROGRESS.sub("", done.stdout)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if page in GUIDE or blocks(page, "console")], ids=name
)
def test_examples(page, tmp_path, require):
    require(all(map(shutil.which, ("curl", "jq", "openssl"))), "curl, jq or openssl")
    for folder in "examples", "scripts":
        shutil.copytree(ROOT / folder, tmp_path / folder)
    examples = re.split(r"^\$ ", "".join(blocks(page, "console")), flags=re.M)[1:]
    assert examples
    with Terminal(tmp_path) as terminal:
        if page.name in BESIDE_THE_DEMO:
            terminal.enter("chipqa demo &")
        for example in examples:
            command, _, expected = example.partition("\n")
            status, output = terminal.enter(command)
            is_held = command.startswith("chipqa screen") and "holds:" in expected
            assert status == is_held, f"{command}\n{output[:3_000]}"
            is_as_shown = doctest.OutputChecker().check_output(expected, output, LOOSELY)
            assert is_as_shown, f"{command}\n{output[:3_000]}"
        for program in blocks(page, "python"):
            status, output = terminal.run(sys.executable, program)
            assert status == 0, output


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
