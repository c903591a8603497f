"""The models being served, which follow the live pointers on disk."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import lru_cache
from pathlib import Path

from chipqa.core.errors import InputError
from chipqa.store.artifact import Artifact
from chipqa.store.repository import NAME, Repository, UnknownVersionError, model_names
from service.api.deciding.many import Version
from service.api.deciding.pooling import Pool
from service.api.errors import ApiError

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.25  # polled, as network mounts send no events
_RETRY_SECONDS = 5.0
# What can be decided in a few milliseconds, without the child process.
_INLINE_CHIPS, _INLINE_PRODUCTS = 16_384, 2**20  # the latter is chips times tests and terms


class Served(Version):
    """One version, ready to answer. A request holds one from start to end."""

    def __init__(self, name: str, artifact: Artifact, *, is_trial: bool = False) -> None:
        super().__init__(name, artifact.version, artifact.model, is_trial)
        self.artifact = artifact
        self.pool = Pool(self.model)
        self.inline_chips = min(
            _INLINE_CHIPS, _INLINE_PRODUCTS // (len(self.model.tests) + len(artifact.theta))
        )
        self.model.decide(artifact.typical_scores[None])  # fills the model's caches


class Registry:
    def __init__(self, models_dir: Path, default: str) -> None:
        self.default = Repository(models_dir, default).name
        # Both are replaced whole, never changed, as another thread refreshes them.
        self.live: dict[str, Served] = {}
        self.problems: dict[str, str] = {}
        self._models_dir = models_dir
        self._tried: dict[str, tuple[object, float]] = {}
        self._pinned = lru_cache(maxsize=8)(self._load_pinned)

    async def choose(self, name: str | None, version: str | None) -> Served:
        name = self.default if name is None else name
        served = self.live.get(name)
        if served and version in (None, served.decider.version):
            return served
        if version is not None and NAME.fullmatch(name):
            return await asyncio.to_thread(self._pinned, name, version)
        if name in self.problems:
            raise ApiError(503, self.problems[name])
        raise ApiError(404, f"no model named {name!r} is live; GET /models lists them")

    def _load_pinned(self, name: str, version: str) -> Served:
        try:
            return Served(name, Repository(self._models_dir, name).load(version), is_trial=True)
        except InputError as error:
            status = 404 if isinstance(error, UnknownVersionError) else 503
            raise ApiError(status, str(error)) from None

    @asynccontextmanager
    async def following(self) -> AsyncIterator[None]:
        self.refresh()
        task = asyncio.create_task(self._follow())
        try:
            yield
        finally:
            task.cancel()

    async def _follow(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                await asyncio.to_thread(self.refresh)
            except Exception:
                logger.exception("cannot look for new models")

    def refresh(self) -> None:
        for name in {self.default, *self.live, *self.problems, *model_names(self._models_dir)}:
            try:
                self._refresh(Repository(self._models_dir, name))
            except InputError as error:
                if self.problems.get(name) != str(error):
                    kept = self.live[name].decider.version if name in self.live else None
                    logger.error(str(error), extra={"model": name, "serving": kept})
                self.problems = {**self.problems, name: str(error)}

    def _refresh(self, repository: Repository) -> None:
        name = repository.name
        state, now = repository.fingerprint(), time.monotonic()
        tried_state, tried_at = self._tried.get(name, (None, 0.0))
        if state == tried_state and (name not in self.problems or now < tried_at + _RETRY_SECONDS):
            return
        self._tried[name] = state, now
        served = Served(name, repository.load())
        self.live = {**self.live, name: served}
        self.problems = {other: text for other, text in self.problems.items() if other != name}
        logger.info("serving a model", extra={"model": name, "version": served.decider.version})
