"""Which models files go to, and which of their wafers are yet to be screened."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from chipqa.files.options import ReadOptions
from chipqa.files.routing import Router
from chipqa.log.database import Database
from chipqa.log.ingest.datalogs import Ingested
from chipqa.log.ingest.wafers import WaferEvent, screen_wafers
from chipqa.log.wafers import Scope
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

    def refresh(self) -> None:
        """Follows promotions."""
        if (models := self.router.models.now()) is not self.router.models:
            self.router = Router(models, self.router.options)

    def map_folders(self) -> dict[str, MapFolder]:
        """By model."""
        models = self.router.models
        for model in models.wanted:
            if self._maps and model not in self._folders:
                others = set(models.wanted) - {*models.of_product(models.product_name(model))}
                folder = MapFolder(self.database, model, self._maps, self._format, others)
                self._folders[model] = folder
        return self._folders

    def note(self, result: Ingested) -> Ingested:
        if result.model and result.wafers:
            self.to_screen[result.model].update(result.wafers)
        return result

    def screen(self) -> Iterator[WaferEvent]:
        """The maps come last, as a lot's last wafer may hold the whole lot."""
        models = self.router.models
        waiting = {
            m: sorted(self.to_screen[m]) for m in sorted(self.to_screen) if m in models.wanted
        }
        for model, scopes in waiting.items():
            yield from screen_wafers(self.database, model, models, scopes)
        for model, folder in self.map_folders().items():
            yield from folder.update(waiting.get(model, ()))
        self.to_screen.clear()
