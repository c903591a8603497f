"""Throwaway PostgreSQL and PgBouncer servers on loopback, which tests may stop and start."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg

from tests.serving import free_port, wait_until

_USER = "nobody" if os.geteuid() == 0 else None  # both refuse to run as root


def find_programs():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    return found[-1] and Path(found[-1]).parent


def _memory_disk():
    """Where there is a large one: a disk may take many seconds to delete the servers' files."""
    disk = Path("/dev/shm")
    return disk if disk.is_dir() and shutil.disk_usage(disk).free > 2**33 else None


def execute(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


class Postgres:
    """With `standby_of`, a streaming replica of that server. `on_disk`, it syncs as a site's."""

    def __init__(self, programs, standby_of=None, *, on_disk=False):
        self.programs, self.port = programs, free_port()
        self.url = f"postgresql://chipqa:hush@127.0.0.1:{self.port}"
        self._folder = TemporaryDirectory(dir=None if on_disk else _memory_disk())
        self._numbers, self._syncs = count(), on_disk
        if _USER:
            shutil.chown(self._folder.name, _USER)
        if standby_of:
            source = f"--dbname={standby_of.url}"
            self._run("pg_basebackup", source, "--write-recovery-conf", "-c", "fast", "--no-sync")
        else:
            self._run("initdb", "--username=chipqa", "--auth=trust", "--no-sync", "--encoding=UTF8")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        if Path(self._folder.name, "data", "postmaster.pid").exists():
            self.stop()
        self._folder.cleanup()

    def _run(self, program, *arguments):
        command = [self.programs / program, "--pgdata=data", *arguments]
        subprocess.run(
            command, cwd=self._folder.name, user=_USER, check=True, stdout=subprocess.DEVNULL
        )

    def start(self):
        # A test can crash the server but not the machine, so what it has written is as safe.
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c fsync={self._syncs}"
        self._run("pg_ctl", "start", "--wait", "--log=log", f"--options={options}")

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")  # as a crash would

    def promote(self):
        self._run("pg_ctl", "promote", "--wait")

    def new_database(self, options=""):
        name = f"d{next(self._numbers)}"
        execute(f"{self.url}/postgres", f"CREATE DATABASE {name} {options}")
        return f"{self.url}/{name}"


@contextmanager
def pgbouncer(program, postgres, folder):
    """In transaction mode, with all its clients on one session. Yields its port."""
    port = free_port()
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=chipqa\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = any\npool_mode = transaction\ndefault_pool_size = 1\n"
    )

    def is_listening():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    as_user = ["--user", _USER] if _USER else []
    with subprocess.Popen([program, "--quiet", *as_user, folder / "pgbouncer.ini"]) as process:
        try:
            wait_until(is_listening)
            yield port
        finally:
            process.kill()
