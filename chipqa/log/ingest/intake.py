"""Which models files go to, and which of their wafers are yet to be screened."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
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
        self._maps = cache(
            lambda model: MapFolder(database, model, maps, map_format) if maps else None
        )
        self.to_screen = defaultdict[str, set[Scope]](set)

    def refresh(self) -> None:
        """Follows promotions."""
        if (models := self.router.models.now()) is not self.router.models:
            self.router = Router(models, self.router.options)

    def map_folders(self) -> Iterator[MapFolder]:
        return filter(None, map(self._maps, self.router.models.wanted))

    def note(self, result: Ingested) -> Ingested:
        if result.model and result.wafers:
            self.to_screen[result.model].update(result.wafers)
        return result

    def screen(self) -> Iterator[WaferEvent]:
        models = self.router.models
        for model in sorted(self.to_screen.keys() & models.artifacts):
            scopes = sorted(self.to_screen[model])
            yield from screen_wafers(self.database, model, models, scopes, self._maps(model))
            del self.to_screen[model]
