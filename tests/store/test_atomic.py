import signal
import subprocess
import sys

import pytest

from chipqa.store.atomic import replacing, write_atomically

STALLING_COMMAND = """
import pathlib, signal, sys, time
from service.cli.main import app, main
from chipqa.store.atomic import replacing

@app.command()
def stall(path: pathlib.Path):
    with replacing(path) as file:
        file.write(b"half")
        print(flush=True)
        time.sleep(60)

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
main()
"""


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_command_leaves_no_partial_file_or_the_next_clears_it(
    tmp_path, stop, pytestconfig
):
    (tmp_path / "out").write_bytes(b"old")
    command = [sys.executable, "-c", STALLING_COMMAND, "stall", tmp_path / "out"]
    with subprocess.Popen(command, cwd=pytestconfig.rootpath, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        write_atomically(tmp_path / "other", b"")
        assert len(list(tmp_path.glob("*.partial"))) == 1  # its writer is alive
        process.send_signal(stop)
    if stop == signal.SIGKILL:
        write_atomically(tmp_path / "other", b"")
    else:
        assert process.returncode == 128 + stop
    assert (names(tmp_path), (tmp_path / "out").read_bytes()) == (["other", "out"], b"old")


def test_only_our_own_partial_files_are_cleared(tmp_path):
    others = [".notes.partial", "lot.0123abcd.partial", "video.partial"]
    for name in [*others, ".lot[1].csv.0123abcd.partial"]:
        (tmp_path / name).touch()
    write_atomically(tmp_path / ("x" * 255), b"")
    assert names(tmp_path) == [*others, "x" * 255]


def test_a_failed_write_leaves_nothing(tmp_path):
    with pytest.raises(ZeroDivisionError), replacing(tmp_path / "out") as file:
        file.write(bytes(1 // 0))
    assert names(tmp_path) == []
