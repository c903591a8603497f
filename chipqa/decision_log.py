"""`chipqa.open_log`: the one way into the log, for the commands, the routes and a notebook."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, Self, Unpack

import numpy as np
from pydantic import TypeAdapter, ValidationError

from chipqa.core.errors import InputError, parameter
from chipqa.core.identity import Identity
from chipqa.core.signature import own_account
from chipqa.core.text import storable
from chipqa.files.options import FilePath, Source
from chipqa.library import DecideKeywords, decide_options
from chipqa.log import entries, files, lots, outcomes
from chipqa.log.database import Database
from chipqa.log.dispositions import releases
from chipqa.log.dispositions.actions import Disposer
from chipqa.log.dispositions.records import Said
from chipqa.log.dispositions.targets import Named
from chipqa.log.errors import NotLoggedError
from chipqa.log.export import Export
from chipqa.log.logged import scores_in_parts
from chipqa.log.notices.webhook import Webhook
from chipqa.log.query import (
    ALIKE_BY_DEFAULT,
    EXAMPLE_CHIP,
    LAST_BY_DEFAULT,
    DecisionFilters,
    DecisionQuery,
    Filters,
    as_time,
    to_nanoseconds,
)
from chipqa.log.record import column_of
from chipqa.log.results import (
    Action,
    Disposed,
    File,
    History,
    Hold,
    LotYield,
    MapFile,
    Page,
    Receipt,
    ScreenResult,
    Trace,
    Wafer,
    WaferDies,
)
from chipqa.log.search import Chosen
from chipqa.log.survey import Kind, first_tests, survey
from chipqa.log.upkeep import backup, pruning
from chipqa.log.wafers import handouts, holds, screenings
from chipqa.log.wafers.handouts import MapFolder
from chipqa.log.wafers.screening import NotScreened, screen_units
from chipqa.log.writer import Writer
from chipqa.monitoring import charts, comparison, summary, wafers
from chipqa.monitoring.alarms import ALARM_DECISIONS, Alarm, Monitor
from chipqa.monitoring.charts import Capabilities, Counts
from chipqa.monitoring.history import history
from chipqa.monitoring.summary import Alarms, By, Summary
from chipqa.monitoring.trace import Wanted, trace
from chipqa.store.artifact import Artifact
from chipqa.store.products import DEFAULT, LiveModels
from chipqa.store.repository import Repository
from chipqa.wafer.maps import MapFormat, check_format

if TYPE_CHECKING:  # a server reads no files and trains nothing, and its image lacks their libraries
    from chipqa.core.chips import Chips
    from chipqa.log.ingest import Event, Intake
    from chipqa.log.outcome_files import Added
    from chipqa.training.inheritance import Parent
    from chipqa.training.options import Options

Paths = FilePath | Sequence[FilePath]
_VERDICTS = TypeAdapter(list[bool])


class DecisionLog:
    """The decision log, as `open_log` returns it.

    Where a method takes a `model`, that is by default the one that last decided the lot, and
    else the default one.
    """

    def __init__(
        self, database: Database, models: LiveModels | Path, webhook: Webhook | None = None
    ) -> None:
        """With a folder of `models`, it follows their promotions."""
        self.database, self._models, self.webhook = database, models, webhook
        self._loaded: LiveModels | None = None

    def by(self, models: LiveModels) -> Self:
        """The same log and connections, with these as the live models, and no webhook."""
        return type(self)(self.database, models)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the log. It waits for the webhook to be told of what this process found."""
        if self.webhook:
            self.webhook.close()
        self.database.close()

    @property
    def models(self) -> LiveModels:
        if isinstance(self._models, LiveModels):
            return self._models
        self._loaded = self._loaded.now() if self._loaded else LiveModels.load(self._models)
        return self._loaded

    # Reading

    def decisions(
        self, *, limit: int = 100, cursor: str | None = None, **filters: Unpack[DecisionFilters]
    ) -> Page:
        """Newest first. Pass a page's `next` as the `cursor` for the one after it."""
        with self.database.reading() as connection:
            return entries.page(connection, _query(filters), limit, cursor)

    def files(
        self, *, model: str | None = None, unreadable: bool = False, limit: int | None = 100
    ) -> list[File]:
        """The files that were taken in, or could not be read, newest first."""
        with self.database.reading() as connection:
            return files.newest_files(connection, model, unreadable, limit)

    def unreadable_files(self) -> dict[str, int]:
        """How many there are, by model."""
        with self.database.reading() as connection:
            return files.count_unreadable(connection)

    def model_of(self, lot: str) -> str | None:
        """The one that last decided the lot."""
        with self.database.reading() as connection:
            return lots.model_of(connection, lot)

    def lots(self, model: str | None = None) -> list[LotYield]:
        """The newest first."""
        name, _ = self._live(model)
        with self.database.reading() as connection:
            return lots.newest_lots(connection, name, self.models.judged_with(name))

    def summary(
        self, *, by: By | None = None, last: int | None = None, **filters: Unpack[Filters]
    ) -> Summary:
        """One model's yield, outcomes, drift and alarms."""
        name, live, query, last = self._of_chips(filters, last)
        kinds = self._survey(query, last, monitor := Monitor(live), summary.columns_of(by))
        return summary.summarize(kinds, monitor, name, live, self._versions(name, live), by)

    def histogram(
        self, test: str, *, last: int | None = None, **filters: Unpack[Filters]
    ) -> Counts:
        """One test's scores on the line and in training, in the same bins."""
        _, live, query, last = self._of_chips(filters, last)
        with self.database.reading() as connection:
            chips = Chosen.chips(connection, query, last)
            return charts.histogram(live, test, chips.scored(connection, [test], "final_reason"))

    def capability(self, *, last: int | None = None, **filters: Unpack[Filters]) -> Capabilities:
        """Each test's Cpk on the line, against the live version's limits."""
        _, live, query, last = self._of_chips(filters, last)
        with self.database.reading() as connection:
            chips = Chosen.chips(connection, query, last)
            return charts.capabilities(
                live.model.limits, chips.scored(connection, live.model.tests)
            )

    def line_alarms(self, model: str | None = None) -> list[Alarm]:
        """The alarms on the reject rate and on drift, from the newest decisions."""
        name, live = self._live(model)
        self._survey(DecisionQuery(model=name), ALARM_DECISIONS, monitor := Monitor(live))
        return monitor.alarms()

    def escape_alarms(self, model: str | None = None) -> Alarms:
        """Outcomes come late, so it takes far more decisions to see them."""
        name, live = self._live(model)
        kinds = self._survey(DecisionQuery(model=name), LAST_BY_DEFAULT)
        return summary.escapes(kinds, live, self._versions(name, live))

    def alarms(self, model: str | None = None) -> Alarms:
        """The alarms on escapes, on the reject rate and on drift."""
        escapes = self.escape_alarms(model)
        return escapes.model_copy(update={"alarms": escapes.alarms + self.line_alarms(model)})

    def has_outcomes(self) -> bool:
        with self.database.reading() as connection:
            return outcomes.has_any(connection)

    def compare(
        self, a: Artifact, b: Artifact, *, last: int | None = None, **filters: Unpack[Filters]
    ) -> dict[str, Any]:
        """How two versions would decide the logged chips."""
        with self.database.reading() as connection:
            chips = Chosen.chips(connection, _query(filters), last)
            return comparison.compare_logged(connection, chips, a, b)

    def trace(
        self,
        chip_id: str | int | None = None,
        *,
        lot: str | None = None,
        wafer: str | int | None = None,
        x: int | None = None,
        y: int | None = None,
        file: FilePath | None = None,
        cursor: str | None = None,
        limit: int = ALIKE_BY_DEFAULT,
        model: str | None = None,
    ) -> Trace:
        """The screens that would have stopped a returned chip, and the accepted dies like it."""
        named, own_id = Named.of(lot, wafer, file), None if chip_id is None else str(chip_id)
        wanted = Wanted(own_id and storable(own_id), x=x, y=y, cursor=cursor, **named._asdict())
        return trace(self.database, self.models, model, wanted, limit)

    def training_set(
        self,
        repository: Repository,
        options: "Options",
        *,
        unlisted_good: bool = False,
        **filters: Unpack[Filters],
    ) -> "tuple[Chips, Options, Parent]":
        from chipqa.log.training_set import logged_training_set

        query = _query(filters | {"model": repository.name})
        return logged_training_set(
            self.database, query, repository, options, unlisted_good=unlisted_good
        )

    def export(
        self,
        file: BinaryIO,
        file_format: Literal["csv", "parquet"] = "csv",
        *,
        wide: bool = False,
        **filters: Unpack[DecisionFilters],
    ) -> int:
        """Oldest first. Returns the number of decisions."""
        table = Export(self.database, _query(filters), wide=wide)
        return table.write_parquet(file) if file_format == "parquet" else table.write_csv(file)

    # Wafers

    def wafers(self, lot: str, model: str | None = None) -> list[Wafer]:
        """A lot's, with their yields, and whether each may ship."""
        name, _ = self._live(model, lot)
        with self.database.reading() as connection:
            return wafers.wafers_of_lot(connection, self.models, name, lot)

    def dies(
        self,
        lot: str | None = None,
        wafer: str | None = None,
        *,
        test: str | None = None,
        model: str | None = None,
    ) -> WaferDies:
        """The dies of the newest wafer that matches, each with its score on `test`."""
        name, live = self._live(model, lot)
        query = DecisionQuery(model=name, lot=lot, wafer=wafer)
        with self.database.reading() as connection:
            return wafers.wafer_dies(connection, query, test, live.wafer_step.geometry)

    def wafer_map(
        self,
        lot: str,
        wafer: str,
        map_format: MapFormat = "sinf",
        *,
        model: str | None = None,
        account: str | None = None,
    ) -> MapFile:
        """Hands out the map of a wafer that may ship, and records that."""
        check_format(map_format)
        product = self.models.judged_with(self._live(model, lot)[0])
        how = {"map_format": map_format, "account": account or own_account()}
        while True:  # again if the wafer was screened anew while its map was drawn
            with self.database.reading() as connection:
                found = wafers.shipping(connection, product, lot, wafer)
                drawn = screenings.map_of(connection, found.screening or 0)
            content = drawn.content(map_format)
            with self.database.writing() as connection:
                if wafers.shipping(connection, product, lot, wafer).screening == found.screening:
                    handouts.record_download(connection, product, found, content, **how)
                    return MapFile(drawn.file_name(map_format), content)

    def keeps_maps_in(self, folder: FilePath) -> bool:
        """Whether `ingest` has written maps to this folder."""
        with self.database.reading(migrated=False) as connection:
            return handouts.has_handed_to(connection, Path(folder))

    def screen(
        self, lot: str | None = None, wafer: str | None = None, model: str | None = None
    ) -> ScreenResult:
        """One wafer or all of a lot's, by the live versions. A second run changes nothing."""
        if lot is None and wafer is None:
            raise InputError("name the lot, and the wafer if there is one")
        (name, _), models = self._live(model, lot), self.models
        with self.database.reading() as connection:
            scopes = [unit.scope for unit in wafers.units_of(connection, name, lot, wafer)]
        if not scopes and lot != EXAMPLE_CHIP["lot"]:
            raise NotLoggedError(f"model {name} has decided no chip of that lot and wafer")
        self._tell()
        for event in list(screen_units(self.database, models, name, scopes, on_request=True)):
            if isinstance(event, NotScreened):
                raise event.error
        with self.database.reading() as connection:
            return wafers.screened(
                connection, models, name, wafers.units_of(connection, name, lot, wafer)
            )

    def holds(
        self, *, model: str | None = None, lot: str | None = None, released: bool = False
    ) -> list[Hold]:
        """The open ones, newest first: of every model, unless one is named."""
        with self.database.reading() as connection:
            return holds.find(connection, model, lot, released=released)

    def open_holds(self) -> dict[str, int]:
        """How many there are, by model."""
        with self.database.reading() as connection:
            return holds.count_open(connection, "model")

    def history(
        self,
        lot: str | None = None,
        wafer: str | None = None,
        *,
        file: str | None = None,
        model: str | None = None,
        limits: bool = True,
    ) -> History:
        """A lot's or wafer's files, screenings, holds, dispositions and maps, of any model."""
        with self.database.reading() as connection:
            return history(connection, Named.of(lot, wafer, file), model, with_limits=limits)

    # What people decide. The `account` is this process's, unless a server gives its caller's.

    def dispose(
        self,
        action: Action,
        reason: str,
        *,
        lot: str | None = None,
        wafer: str | None = None,
        dies: Sequence[Sequence[int]] = (),
        file: FilePath | None = None,
        id: int | None = None,
        by: str | None = None,
        model: str | None = None,
        account: str | None = None,
    ) -> Disposed:
        """Holds or scraps a wafer or a lot, inks `dies`, withdraws a `file`, or undoes an `id`."""
        # Not `self.models`, which refuses a folder with no model: a hold or a scrap needs none.
        live = self._models
        if not isinstance(live, LiveModels):
            live = LiveModels({}, None, live).now()
        disposer = Disposer(self.database, live, Said.of(reason, by, account))
        self._tell()
        return disposer.dispose(action, model, Named.of(lot, wafer, file), dies, id)

    def release(
        self,
        reason: str,
        *,
        ids: Sequence[int] = (),
        lot: str | None = None,
        wafer: str | None = None,
        every_wafer: bool = False,
        by: str | None = None,
        model: str | None = None,
        account: str | None = None,
    ) -> list[Hold]:
        """A lot with no wafer stands for the lot's own holds."""
        said = Said.of(reason, by, account)
        self._tell()
        with self.database.writing() as connection:
            return releases.release(
                connection, said, model, ids=ids, lot=lot, wafer=wafer, every_wafer=every_wafer
            )

    def writer(self) -> Writer:
        """The writer for a server's decisions."""
        return Writer(self.database)

    def ingest(
        self,
        paths: Paths,
        *,
        maps: FilePath | None = None,
        map_format: MapFormat = "sinf",
        tell: "Callable[[Event], object] | None" = None,
        **reading: Unpack[DecideKeywords],
    ) -> "list[Event]":
        """Decides, logs and screens files, which it reads as `decide` does.

        Returns what became of each file, wafer and map, which `tell` hears as it happens.
        """
        intake, listed = self._intake(paths, maps, map_format, reading)
        events = []
        self._tell()
        for event in intake.take_all(listed):
            if tell:
                tell(event)
            events.append(event)
        return events

    def watch(
        self,
        paths: Paths,
        *,
        settle: float = 5,
        maps: FilePath | None = None,
        map_format: MapFormat = "sinf",
        **reading: Unpack[DecideKeywords],
    ) -> "Iterator[Event]":
        """Does as `ingest`, for ever, of each file that has not changed for `settle` seconds."""
        from chipqa.log.ingest import watch

        self._tell(watching=True)
        return watch(*self._intake(paths, maps, map_format, reading), settle)

    def add_outcomes(self, source: Source, **options: Any) -> "Added":
        """Records outcomes from files or frames, with the options of `chipqa outcomes add`."""
        from chipqa.log import outcome_files

        return outcome_files.add(self.database, source, outcome_files.OutcomeOptions(**options))

    def record_outcomes(
        self, sent: Sequence[Mapping[str, Any]], *, correct: bool = False
    ) -> Receipt:
        """Each has `good`, its chip's name and perhaps a `stage`, as in `POST /outcomes`."""
        fields = "lot", "wafer", "chip_id", "x", "y", "stage"
        identity = Identity.of(len(sent), **{name: column_of(sent, name) for name in fields})
        try:
            good = np.array(_VERDICTS.validate_python(column_of(sent, "good")), bool)
        except ValidationError as error:
            (at,) = error.errors()[0]["loc"]
            raise InputError(f"outcome {at} must have `good`, as true or false") from None
        return outcomes.add(self.database, outcomes.Sent.of(identity, good), correct=correct)

    # Upkeep

    def prune(self, before: datetime | str, model: str | None = None) -> int:
        """Deletes the decisions made before a time, with their outcomes. Returns how many."""
        before = as_time(before) or datetime.min
        if to_nanoseconds(before) > to_nanoseconds(datetime.now(UTC)):
            raise InputError(
                f"{before.isoformat()} is in the future, so that would delete every decision"
            )
        return pruning.prune(self.database, to_nanoseconds(before), model)

    def back_up(self, file: FilePath) -> int:
        """Copies the log to a new SQLite file. Returns the number of decisions."""
        if Path(file).exists():  # it may be the log itself, or all that is left of pruned decisions
            raise InputError(f"{file} exists already; name another file")
        return backup.back_up(self.database, Path(file))

    def restore(self, file: FilePath) -> int:
        """Fills a new or empty log from a backup. Returns the number of decisions."""
        return backup.restore(Path(file), self.database)

    def _tell(self, *, watching: bool = False) -> None:
        if self.webhook:
            self.webhook.start(watching=watching)

    def _live(self, model: str | None, lot: str | None = None) -> tuple[str, Artifact]:
        models = self.models
        name = model or (lot is not None and self.model_of(lot)) or models.fallback or DEFAULT
        if name not in models.artifacts:
            raise InputError(
                f"no model named {name!r} is live; choose one with {parameter('model')}"
            )
        return name, models.artifacts[name]

    def _of_chips(
        self, filters: Filters, last: int | None
    ) -> tuple[str, Artifact, DecisionQuery, int | None]:
        name, live = self._live(filters.get("model"), filters.get("lot"))
        query = _query(filters | {"model": name})
        return name, live, query, last or (None if query.is_bounded else LAST_BY_DEFAULT)

    def _survey(
        self,
        query: DecisionQuery,
        last: int | None,
        monitor: Monitor | None = None,
        by: Sequence[str] = (),
    ) -> Counter[Kind]:
        """A `monitor` watches the chip step, as the wafer step has its holds."""
        kinds = Counter[Kind]()
        with self.database.reading() as connection:
            for part in survey(connection, Chosen.chips(connection, query, last), by):
                kinds.update(part.kinds)
                if monitor:
                    first = first_tests(connection, str(query.model), part)
                    # A whole lot begins at its first test, even if a retest has replaced that.
                    monitor.add_turns(part.ids if last or query.since else first, first)
                    for own, scores in scores_in_parts(
                        connection, part.ids, part.blocks, monitor.tests
                    ):
                        monitor.add(scores, part.rejected[own], part.times[own])
        return kinds

    def _versions(self, name: str, live: Artifact) -> Callable[[str], Artifact | None]:
        """Looks up a version, for what its training promised. One that is gone is None."""
        folder = self.models.folder

        @cache
        def artifact_of(version: str) -> Artifact | None:
            if version == live.version:
                return live
            with suppress(InputError, OSError):
                return Repository(folder, name).load(version) if folder else None
            return None

        return artifact_of

    def _intake(
        self, paths: Paths, maps: FilePath | None, map_format: MapFormat, reading: DecideKeywords
    ) -> "tuple[Intake, list[Path]]":
        from chipqa.log.ingest import Intake

        listed = [Path(paths)] if isinstance(paths, str | PathLike) else list(map(Path, paths))
        if maps and any(Path(maps).resolve().is_relative_to(path.resolve()) for path in listed):
            raise InputError(
                "the maps would be taken for datalogs; "
                f"put {parameter('maps')} outside their folder"
            )
        check_format(map_format)
        folder = MapFolder(self.database, Path(maps), map_format) if maps else None
        return Intake(self.database, self.models, decide_options(reading), folder), listed


def _query(filters: Any) -> DecisionQuery:
    return DecisionQuery(**filters)
