"""A child process for long jobs, which in a thread would hold the GIL and stall single chips."""

import asyncio
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from starlette.requests import Request

from service.api.errors import ApiError

Result = TypeVar("Result")


class ChildProcess:
    """Started by its first job. It ends when its input does, so it never outlives the server."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "sidecar")
        self._turn = asyncio.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    async def run(self, job: Callable[..., Result], *arguments: Any) -> Result:
        loop = asyncio.get_running_loop()
        result: Result | Exception = await loop.run_in_executor(
            self._thread, self._exchange, (job, arguments)
        )
        if isinstance(result, Exception):
            raise result
        return result

    async def run_for(self, caller: Request, job: Callable[..., Result], *arguments: Any) -> Result:
        """Skips the job if its caller has given up by the time its turn comes."""
        async with self._turn:
            if await caller.is_disconnected():
                raise ApiError(408, "the caller stopped waiting")
            return await self.run(job, *arguments)

    def _exchange(self, call: Any) -> Any:
        if self._process is None or self._process.poll() is not None:
            self.close()
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
                process_group=0,  # Ctrl-C is for the server, which finishes its requests first
            )
        assert self._process.stdin
        assert self._process.stdout
        try:
            pickle.dump(call, self._process.stdin)
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self.close()
            return ApiError(503, "the process for large requests ended; is memory short?")

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(BrokenPipeError), process:
                process.kill()


def _work() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # systemd sends it to all; the server ends this
    os.nice(5)  # single chips go first, where the two share a core
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        while True:
            pickle.dump(_attempt(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.buffer.flush()


def _attempt(job: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    try:
        return job(*arguments)
    except Exception as error:
        return error


if __name__ == "__main__":
    _work()
