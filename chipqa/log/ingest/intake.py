"""Which models files go to, and which of their wafers are yet to be screened."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from chipqa.files.options import ReadOptions
from chipqa.files.routing import Router
from chipqa.log.database import Database
from chipqa.log.ingest.datalogs import Ingested
from chipqa.log.ingest.wafers import WaferEvent, screen_wafers
from chipqa.log.wafers import Scope, holds
from chipqa.log.wafers.shipping import MapFolder
from chipqa.store.products import LiveModels
from chipqa.wafer.maps import MapFormat


class Intake:
    def __init__(
        self,
        database: Database,
        models: LiveModels,
        options: ReadOptions,
        maps: Path | None = None,
        map_format: MapFormat = "sinf",
    ) -> None:
        self.database, self.router = database, Router(models, options)
        self._maps, self._format, self._folders = maps, map_format, dict[str, MapFolder]()
        self.to_screen = defaultdict[str, set[Scope]](set)
        self._left_out = defaultdict[tuple[str, Scope], set[str]](set)  # files, by model and wafer

    def refresh(self) -> None:
        """Follows promotions."""
        if (models := self.router.models.now()) is not self.router.models:
            self.router = Router(models, self.router.options)

    def map_folders(self) -> dict[str, MapFolder]:
        """By model."""
        models = self.router.models
        for model in models.wanted:
            if self._maps and model not in self._folders:
                others = set(models.wanted) - {*models.siblings(model)}
                folder = MapFolder(self.database, model, self._maps, self._format, others)
                self._folders[model] = folder
        return self._folders

    def note(self, result: Ingested) -> Ingested:
        if result.model and result.wafers:
            self.to_screen[result.model].update(result.wafers)
        for each in result.passed_over:
            for model, (lot, wafer) in product(each.models, each.wafers):
                self.to_screen[model].add(scope := Scope.of(lot, wafer, None))
                self._left_out[model, scope].add(each.file)
        return result

    def screen(self) -> Iterator[WaferEvent]:
        """The maps come last, as a lot's last wafer may hold the whole lot."""
        models = self.router.models
        waiting = {
            m: sorted(self.to_screen[m]) for m in sorted(self.to_screen) if m in models.wanted
        }
        for model, scopes in waiting.items():
            for scope in scopes:
                for file in sorted(self._left_out.get((model, scope), ())):
                    with self.database.writing() as connection:
                        holds.for_left_out(connection, model, models.versions[model], scope, file)
            yield from screen_wafers(self.database, model, models, scopes)
        for model, folder in self.map_folders().items():
            yield from folder.update(waiting.get(model, ()))
        self.to_screen.clear()
