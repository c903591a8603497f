"""A child process for long jobs, which in a thread would hold the GIL and stall single chips."""

import asyncio
import logging
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from starlette.requests import Request

from service.api import limits
from service.api.errors import ApiError
from service.memory import settle_memory

logger = logging.getLogger(__name__)

_CHECK_SECONDS = 1.0
_PICKLING_TRIES = 20

Result = TypeVar("Result")


class ChildProcess:
    """Started by its first job, and replaced when it ends or is late with one."""

    def __init__(self, purpose: str, seconds: float) -> None:
        self.failure: str | None = None  # until a replacement has answered
        self._purpose = purpose
        self._seconds = seconds
        self._turn, self._callers_turn = asyncio.Lock(), asyncio.Lock()
        self._process: _Process | None = None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        task = asyncio.create_task(self._check_while_idle())
        try:
            yield
        finally:
            task.cancel()
            self._discard()

    async def run(
        self, job: Callable[..., Result], *arguments: Any, extra_seconds: float = 0
    ) -> Result:
        async with self._turn:
            return await self._run(self._seconds + extra_seconds, job, *arguments)

    async def run_for(self, caller: Request, job: Callable[..., Result], *arguments: Any) -> Result:
        """Skips the job if its caller has given up by the time its turn comes."""
        async with self._callers_turn:
            if await caller.is_disconnected():
                raise ApiError(408, "the caller stopped waiting")
            return await self.run(job, *arguments)

    async def _run(self, seconds: float, job: Callable[..., Result], *arguments: Any) -> Result:
        try:
            if self._process is None or self._process.has_ended():
                self._discard()
                self._process = _Process()
            result: Result | Exception = await asyncio.wait_for(
                self._process.exchange((job, arguments)), seconds
            )
        except TimeoutError:
            raise self._fail(f"gave no answer in {seconds:.0f} s") from None
        except (OSError, EOFError, pickle.UnpicklingError):
            raise self._fail("ended; is memory short?") from None
        self.failure = None
        if isinstance(result, Exception):
            raise result
        return result

    async def _check_while_idle(self) -> None:
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            if (self._process or self.failure) and not self._turn.locked():
                with suppress(ApiError):
                    async with self._turn:
                        await self._run(limits.BATCH_SECONDS, os.getpid)

    def _fail(self, cause: str) -> ApiError:
        self._discard()
        failure = f"the process for {self._purpose} {cause}"
        if failure != self.failure:
            logger.error(failure)
        self.failure = failure
        return ApiError(503, failure)

    def _discard(self) -> None:
        if self._process:
            self._process.end()
        self._process = None


class _Process:
    """A child process. It ends when its input does, so it never outlives the server."""

    def __init__(self) -> None:
        self.popen = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        )
        self._thread = ThreadPoolExecutor(1, "child-process")

    def has_ended(self) -> bool:
        return self.popen.poll() is not None

    def exchange(self, call: Any) -> asyncio.Future[Any]:
        return asyncio.wrap_future(self._thread.submit(self._exchange, call))

    def _exchange(self, call: Any) -> Any:
        assert self.popen.stdin
        assert self.popen.stdout
        self.popen.stdin.write(_pickled(call))
        self.popen.stdin.flush()
        return pickle.load(self.popen.stdout)

    def end(self) -> None:
        self.popen.kill()
        self._thread.submit(self.popen.__exit__, None, None, None)  # closes the pipes, and waits
        self._thread.shutdown(wait=False)


def _pickled(call: Any) -> bytes:
    """Whole before any is sent, as half of one would garble the next.

    It fails if another thread fills one of a model's cached properties meanwhile, which each does
    only once.
    """
    for _ in range(_PICKLING_TRIES - 1):
        with suppress(RuntimeError):
            return pickle.dumps(call)
    return pickle.dumps(call)


def _work() -> None:
    # Ctrl-C and systemd signal every process, but the server finishes its requests first.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if sys.platform != "win32":
        os.nice(5)  # single chips go first, where the two share a core
    settle_memory()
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
