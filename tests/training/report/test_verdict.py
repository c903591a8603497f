import json
import re
from pathlib import Path

import pytest

import chipqa
from chipqa.store.repository import Repository
from chipqa.training.options import Options
from service.cli.training_run import train_and_save
from tests.training.chips import chips_of, stop_on_fail
from tests.training.report.pages import sections, text


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path, "line")


@pytest.fixture
def train(repository, capsys):
    """Returns the version, and the title and text of the page's first section."""

    def run(seed, objections=(), promote=False):
        chips = chips_of(*stop_on_fail(seed=seed), objections=list(objections))
        train_and_save(chips, Options(), repository, promote=promote, as_json=True)
        saved = json.loads(capsys.readouterr().out)
        title, markup = next(iter(sections(Path(saved["report"]).read_text("utf-8")).items()))
        assert title.startswith("Live") == saved["live"]
        return saved["version"], title, text(markup)

    return run


def test_the_page_opens_with_what_became_of_the_version(train):
    version, title, why = train(0, ["a file is cut short", "so is another"])
    assert title == "Held back"
    assert "No version is live" in why
    assert "A file is cut short. So is another." in why
    assert f"chipqa models promote {version} --models" in why

    first, title, _ = train(1)
    assert title == "Live"
    _, title, why = train(2)
    assert title == "Not live"
    assert f"Version {first} stays live" in why
    assert train(1)[1] == "Live"

    _, title, why = train(3, ["a file is cut short"], promote=True)
    assert title == "Live, against advice"
    assert "A file is cut short." in why


def test_a_report_has_its_date_and_command_and_is_never_rewritten(train, repository, monkeypatch):
    monkeypatch.setattr("sys.argv", ["/bin/chipqa", "train", "<lot> 1.csv"])
    path = repository.path(train(1)[0]).with_suffix(".html")
    filed = path.read_text("utf-8")
    assert re.search(r"on 20\d\d-\d\d-\d\d .* with chipqa train '<lot> 1.csv'", text(filed))
    train(2, promote=True)
    train_and_save(chips_of(*stop_on_fail(seed=1)), Options(), repository, promote=False)
    assert path.read_text("utf-8") == filed


def test_a_report_from_python_has_the_call(tmp_path):
    saved = chipqa.train(chips_of(*stop_on_fail()), escape_cost=9).save(tmp_path)
    assert "chipqa.train(<Chips>, escape_cost=9)" in text(saved.report.read_text("utf-8"))


@pytest.mark.parametrize(
    "step",
    ["chipqa.training.report.page.ranking_section", "chipqa.training.saving.write_atomically"],
)
def test_no_version_goes_live_without_its_report(train, repository, monkeypatch, step):
    def fail(*_):
        raise OSError("no space left")

    monkeypatch.setattr(step, fail)
    with pytest.raises(OSError, match="no space left"):
        train(0, promote=True)
    assert repository.live_version() is None
