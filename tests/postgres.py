"""A throwaway PostgreSQL server on loopback, which tests may stop and start."""

import os
import shutil
import subprocess
from itertools import count
from pathlib import Path

import psycopg

from tests.serving import free_port


def find_programs():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    return found[-1] and Path(found[-1]).parent


class Postgres:
    def __init__(self, programs, folder):
        self._programs, self._folder, self._port = programs, folder, free_port()
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        self._numbers = count()
        if self._user:
            shutil.chown(folder, self._user)
        self._run("initdb", "--username=chipqa", "--auth=trust", "--no-sync", "--encoding=UTF8")

    def _run(self, program, *arguments):
        command = [self._programs / program, "--pgdata=data", *arguments]
        subprocess.run(
            command, cwd=self._folder, user=self._user, check=True, stdout=subprocess.DEVNULL
        )

    def start(self):
        options = f"-p {self._port} -h 127.0.0.1 -k ''"
        self._run("pg_ctl", "start", "--wait", "--log=log", f"--options={options}")

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")  # as a crash would

    def new_database(self):
        server, name = f"postgresql://chipqa:hush@127.0.0.1:{self._port}", f"d{next(self._numbers)}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"
