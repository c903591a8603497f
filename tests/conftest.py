import inspect
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from chipqa import open_log, train
from chipqa.core.errors import wording
from service.cli.options import as_flag
from tests.artifacts import disc_model, publish
from tests.postgres import Postgres, find_programs
from tests.serving import in_process
from tests.wafer.probing import STEPS, past

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# Python's images set this, and then every process that a test starts compiles all its imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

SLOW_FIXTURES = {"browser", "postgres", "server"}


@pytest.hookimpl(tryfirst=True)  # before -m chooses
def pytest_collection_modifyitems(items):
    for item in items:
        starts_a_server = "Server" in inspect.unwrap(item.function).__code__.co_names
        if starts_a_server or SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _no_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _no_skip_in_ci((yield))


def _no_skip_in_ci(report):
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"CI may skip nothing. {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def public_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def require():
    """Skips for want of a program."""

    def check(found, what):
        if not found:
            pytest.skip(f"{what} is not installed")
        return found

    return check


@pytest.fixture(scope="session")
def postgres(require):
    with Postgres(require(find_programs(), "PostgreSQL")) as server:
        yield server


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def log_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/var/decisions.db"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def models_dir(tmp_path):
    """Holds `disc_model` as the live default."""
    publish(tmp_path / "model_artifacts", disc_model())
    return tmp_path / "model_artifacts"


@pytest.fixture
async def client(models_dir):
    async with in_process(models_dir) as client:
        yield client


@pytest.fixture
async def logging_client(models_dir, log_url):
    async with in_process(models_dir, decision_log=log_url) as client:
        yield client


@pytest.fixture
def flags():
    """Messages name parameters as the command line does."""
    with wording(as_flag):
        yield


@pytest.fixture
def chipqa(capsys):
    """Runs a command in this process, and returns its exit code, output and errors."""
    from service.cli.main import main

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def two_steps(tmp_path_factory):
    """A folder with `hot` and `cold`, the models of one product from the simulated prober."""
    folder = tmp_path_factory.mktemp("two_steps")
    past(folder / "past", STEPS)
    for step in STEPS:
        train(folder / "past", step=step, dpat=8).save(folder / "models", step.lower())
    return folder / "models"


@pytest.fixture
def plant(two_steps, log_url, tmp_path, monkeypatch):
    """An empty log under those models, where the commands find it too."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CHIPQA_DECISION_LOG", log_url)
    shutil.copytree(two_steps, "model_artifacts")
    with open_log(create=True) as log:
        log.database.check()
        yield log
