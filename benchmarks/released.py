"""The last release, to write a log for a migration, from this clone's history."""

import os
import subprocess
from pathlib import Path

NAME, COMMIT = "0.3.0", "37f7ff9"


def environment(folder):
    """In which Python imports the release, whose source it puts in this folder."""
    (source := Path(folder, NAME)).mkdir(exist_ok=True)
    archive = subprocess.check_output(["git", "archive", COMMIT], cwd=Path(__file__).parents[1])
    subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
    return os.environ | {"PYTHONPATH": str(source)}
