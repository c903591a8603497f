import os
import subprocess
import sys

import pytest


@pytest.mark.slow
def test_in_ci_a_skip_is_a_failure(tmp_path, pytestconfig):
    (tmp_path / "test_one.py").write_text("def test_one(require): require(None, 'A browser')")
    (tmp_path / "test_all.py").write_text("import pytest; pytest.importorskip('no_such_module')")
    command = [sys.executable, "-m", "pytest", "-p", "tests.conftest", "-p", "no:cacheprovider"]
    command += ["--continue-on-collection-errors", tmp_path]
    environment = os.environ | {"CI": "true", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    run = subprocess.run(
        command, cwd=pytestconfig.rootpath, env=environment, capture_output=True, text=True
    )
    assert " 1 failed, 1 error in " in run.stdout
    assert "A browser is not installed" in run.stdout
