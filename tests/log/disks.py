"""A small disk that a test may fill."""

import subprocess
from contextlib import contextmanager, suppress

import pytest


@contextmanager
def small_disk(folder, megabytes):
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root on Linux")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk):
    """As another program would, to the last byte. Returns the file."""
    assert disk.is_mount()
    with suppress(OSError), (disk / "ballast").open("ab", buffering=0) as ballast:
        for _ in range(1_024):
            ballast.write(bytes(2**16))
    return disk / "ballast"
