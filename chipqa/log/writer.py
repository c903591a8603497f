"""Group commit: requests wait while one thread makes all their decisions durable at once."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import partial

from chipqa.log.database import Database
from chipqa.log.errors import LogUnavailableError
from chipqa.log.record import ChipDecision, Decider, Record, pack_singles

logger = logging.getLogger(__name__)

PATIENCE_SECONDS = 3.0
MAX_WAITING_CHIPS = 1_000_000
_CHECK_SECONDS = 1.0
_RETRY_SECONDS = 0.25
_GATHER_SECONDS, _IDLE_TURNS = 0.005, 6  # a request takes about five turns of the event loop
_MAX_INTERRUPT_SECONDS = 600.0
_COMMIT_CHIPS = 10_000  # about; other workers wait while a commit holds the write lock

Entry = ChipDecision | list[Record]  # one request's


class Writer:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.failure: str | None = "the decision log is not open yet"
        self._thread = ThreadPoolExecutor(1, "decision-log")
        self._entries: list[Entry] = []
        self._waiters: list[asyncio.Future[None]] = []
        self._committing: list[asyncio.Future[None]] = []
        self._waiting_chips = 0
        self._wake = asyncio.Event()
        self._interrupt_seconds = PATIENCE_SECONDS

    def write(self, entry: Entry) -> asyncio.Future[None]:
        """Resolves once the entry is durable, or raises LogUnavailableError."""
        if self.failure:
            raise LogUnavailableError(self.failure)
        if self._waiting_chips >= MAX_WAITING_CHIPS:
            raise LogUnavailableError("the decision log cannot keep up; send the chips again")
        self._waiting_chips += sum(r.chips for r in entry) if type(entry) is list else 1
        self._entries.append(entry.copy() if isinstance(entry, list) else entry)
        self._waiters.append(waiter := self._loop.create_future())
        self._wake.set()
        return waiter

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._loop = asyncio.get_running_loop()
        opened = asyncio.Event()
        task = asyncio.create_task(self._run(opened))
        # A database that hangs must not keep the server from starting and saying so.
        with suppress(TimeoutError):
            await asyncio.wait_for(opened.wait(), PATIENCE_SECONDS + 1)
        try:
            yield
        finally:
            task.cancel()
            self._fail("the server is stopping", logging.DEBUG)
            closed = self._loop.run_in_executor(self._thread, self.database.close)
            self._thread.shutdown(wait=False)
            await asyncio.wait([closed], timeout=PATIENCE_SECONDS)
            self.database.interrupt()  # a stuck thread would keep the process from ending

    async def _run(self, opened: asyncio.Event) -> None:
        next_check = 0.0
        while True:
            if self.failure:
                if await self._attempt(self.database.reopen):
                    self.failure, self._interrupt_seconds = None, PATIENCE_SECONDS
                    logger.info("the decision log is open")
                opened.set()
                await asyncio.sleep(_RETRY_SECONDS if self.failure else 0)
            elif self._loop.time() >= next_check:
                await self._attempt(self.database.check)
                next_check = self._loop.time() + _CHECK_SECONDS
                self._loop.call_later(_CHECK_SECONDS + 0.01, self._wake.set)
            elif self._entries:
                await self._gather()
                await self._commit_waiting()
            else:
                self._wake.clear()
                await self._wake.wait()

    async def _gather(self) -> None:
        """While requests keep coming, more can share the commit. An idle loop waits no time."""
        until, idle_turns = time.monotonic() + _GATHER_SECONDS, 0
        while idle_turns < _IDLE_TURNS and time.monotonic() < until:
            count = len(self._entries)
            await asyncio.sleep(0)
            idle_turns = idle_turns + 1 if len(self._entries) == count else 0

    async def _commit_waiting(self) -> None:
        """A large batch takes several commits, and single chips go with the next of them."""
        waiting = zip(self._entries, self._waiters, strict=True)
        self._entries, self._waiters, self._committing = [], [], []
        records, singles, chips = list[Record](), defaultdict[Decider, list[ChipDecision]](list), 0
        for entry, waiter in waiting:
            if isinstance(entry, ChipDecision):
                singles[entry.decider].append(entry)
                chips += 1
            else:
                while entry and chips < _COMMIT_CHIPS:
                    records.append(entry.pop(0))
                    chips += records[-1].chips
                if entry:
                    self._entries.append(entry)
                    self._waiters.append(waiter)
                    continue
            self._committing.append(waiter)
        self._waiting_chips -= chips
        records += (record for group in singles.values() for record in pack_singles(group))
        if not await self._attempt(partial(self.database.append, records)) or self.failure:
            return
        for waiter in self._committing:
            if not waiter.done():
                waiter.set_result(None)

    async def _attempt(self, work: Callable[[], None]) -> bool:
        """Runs work; False if it fails. If late, callers are refused; later, it is stopped."""
        self._watchdog = self._loop.call_later(PATIENCE_SECONDS, self._time_out)
        try:
            await self._loop.run_in_executor(self._thread, work)
        except Exception as error:
            self._fail(str(error) or repr(error))
            return False
        finally:
            self._watchdog.cancel()
        return True

    def _time_out(self) -> None:
        self._fail(f"the decision log is unavailable: no answer in {PATIENCE_SECONDS:g} s")
        self._watchdog = self._loop.call_later(self._interrupt_seconds, self._interrupt)

    def _interrupt(self) -> None:
        self.database.interrupt()
        # Work that is only slow gets longer each time.
        self._interrupt_seconds = min(2 * self._interrupt_seconds, _MAX_INTERRUPT_SECONDS)
        self._time_out()

    def _fail(self, cause: str, level: int = logging.ERROR) -> None:
        if cause != self.failure:
            logger.log(level, cause)
        self.failure = cause
        for waiter in self._committing + self._waiters:
            if not waiter.done():
                waiter.set_exception(LogUnavailableError(cause))
        self._entries, self._waiters, self._committing, self._waiting_chips = [], [], [], 0
