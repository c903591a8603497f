"""How a route calls a method of the decision log, away from the event loop."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ParamSpec, Self, TypeVar

from fastapi import Request
from pydantic import TypeAdapter

from chipqa.core.errors import InputError
from chipqa.log.errors import LogUnavailableError, NotLoggedError, NotReadyError
from chipqa.monitoring.charts import position_of
from chipqa.store.artifact import Artifact
from chipqa.store.products import LiveModels
from service.api.errors import JSON, ApiError, Reply, invalid
from service.api.state import State

if TYPE_CHECKING:
    from chipqa.decision_log import DecisionLog

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Asking:
    """One request's way to the log. An error of its input is `blamed` on one of its fields."""

    def __init__(
        self,
        state: State,
        request: Request | None = None,
        blamed: tuple[str, ...] = ("query", "last"),
    ) -> None:
        if state.log is None:
            raise ApiError(404, "the decision log is off; set CHIPQA_DECISION_LOG to keep one")
        self.log, self.model = state.log.by(state.log.models), ""  # a webhook stays in its process
        self._state, self._request, self._blamed = state, request, blamed
        self._process = state.query_process

    def to_write(self) -> Self:
        """Chooses the process for writing. Then it waits behind no engineer's query."""
        if self._state.writer and self._state.writer.failure:
            raise LogUnavailableError(self._state.writer.failure)
        self._process = self._state.outcome_process
        return self

    async def about(self, model: str | None, lot: str | None = None) -> Self:
        """The log is given the served versions of that model's product."""
        if model is None and lot is not None:
            model = await self.in_thread(self.log.model_of, lot)
        registry = self._state.registry
        served = await registry.choose(model, None)
        self.model = served.decider.model
        artifacts = {name: each.artifact for name, each in registry.live.items()}
        live = LiveModels(artifacts | {self.model: served.artifact}, self.model)
        own = {name: live.artifacts[name] for name in live.wanted}
        self.log = self.log.by(LiveModels(own, self.model, self._state.settings.models_dir))
        return self

    def with_every_model(self) -> Self:
        artifacts = {name: each.artifact for name, each in self._state.registry.live.items()}
        self.log = self.log.by(LiveModels(artifacts, None, self._state.settings.models_dir))
        return self

    @property
    def artifact(self) -> Artifact:
        return self.log.models.artifacts[self.model]

    async def in_thread(
        self,
        job: Callable[Arguments, Result],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Result:
        """Runs a job in a thread, for what takes a moment."""
        return await asyncio.to_thread(_attempt, self._blamed, job, arguments, keywords)

    async def in_process(
        self,
        job: Callable[Arguments, Result],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Result:
        """Runs in a child process what would hold the GIL for long, and stall single chips."""
        call = _attempt_and_close, self.log, self._blamed, job, arguments, keywords
        found: Result = await (
            self._process.run_for(self._request, *call)
            if self._request
            else self._process.run(*call)
        )
        return found


def check_test(artifact: Artifact, test: str | None) -> None:
    try:
        if test is not None:
            position_of(artifact, test)
    except InputError as error:
        raise invalid(str(error), "query", "test") from None


def _attempt(
    blamed: tuple[str, ...], job: Callable[..., Result], arguments: Any, keywords: Any
) -> Result:
    try:
        return job(*arguments, **keywords)
    except NotLoggedError as error:
        raise ApiError(404, str(error)) from None
    except NotReadyError as error:
        raise ApiError(409, str(error)) from None
    except InputError as error:
        raise invalid(str(error), *blamed) from None


def _attempt_and_close(log: "DecisionLog", *call: Any) -> Any:
    with log:
        return _attempt(*call)


def as_reply(kind: TypeAdapter[Any], answer: object) -> Reply:
    """A reply for the POST routes: checked against its type, as FastAPI does for the others."""
    return kind.dump_json(kind.validate_python(answer)), JSON
