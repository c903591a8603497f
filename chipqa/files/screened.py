"""Datalogs to their products' bins, holds and maps, and those as tables."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from chipqa.core.arrays import Floats
from chipqa.core.chips import Chips
from chipqa.core.errors import InputError
from chipqa.core.identity import Coded
from chipqa.files.options import ReadOptions, Source
from chipqa.files.output import Columns, as_arrow, decision_columns
from chipqa.files.reading import standing_for
from chipqa.files.routing import PassedOver, Router
from chipqa.store.map_folder import write_maps
from chipqa.store.products import LiveModels
from chipqa.wafer.explanation import Why, used_limits, whys
from chipqa.wafer.holds import Check, Hold
from chipqa.wafer.maps import MapFormat
from chipqa.wafer.screening import Runs, Screening
from chipqa.wafer.units import Judgement, judge

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True, eq=False)
class Screened:
    judgements: Sequence[Judgement]  # one for each product
    screenings: Mapping[str, Screening]  # by model, in the order of the table
    passed_over: Sequence[PassedOver] = ()
    check_folder: Callable[[Path], None] = lambda _: None  # raises if maps must not go there

    @classmethod
    def of_files(cls, source: Source, models: LiveModels, options: ReadOptions) -> Self:
        router = Router(models, options)
        records, passed_over = router.read(source)
        if not records:
            causes = " ".join(each.message for each in passed_over[:5])
            raise InputError(f"there is no file to screen. {causes}".removesuffix("."))
        chips = {
            name: standing_for(records.pop(name), router.expected[name]) for name in [*records]
        }
        return cls.of(chips, models, passed_over)

    @classmethod
    def of(
        cls, chips: Mapping[str, Chips], models: LiveModels, passed_over: Sequence[PassedOver] = ()
    ) -> Self:
        """The chips are by model, each once and with that model's tests first."""
        products = defaultdict[str, list[str]](list)
        for name in chips:
            products[models.product_of(name).name].append(name)
        judgements, screenings = [], dict[str, Screening]()
        for names in products.values():
            artifacts = {name: models.artifacts[name] for name in names}
            runs = [Runs.of(a.model, a.wafer_step, chips[name]) for name, a in artifacts.items()]
            left_out = defaultdict[Any, dict[str, Check]](dict)
            for each in (each for each in passed_over if set(each.models) & set(names)):
                for wafer in each.wafers:
                    left_out[wafer][each.file] = Check.left_out
            judgements.append(judge(models.product_of(names[0]), runs, left_out))
            screenings.update(zip(names, judgements[-1].screenings, strict=True))
        return cls(judgements, screenings, passed_over)

    @property
    def holds(self) -> list[Hold]:
        return [hold for judgement in self.judgements for hold in judgement.holds]

    @property
    def table(self) -> "pa.Table":
        return as_arrow(self.columns())

    @property
    def limits(self) -> "pa.Table":
        """The dynamic PAT limits that were used on each wafer."""
        return as_arrow(self.limit_columns())

    def why(self, row: int) -> Why | None:
        """Why the wafer step rejected the chip in this row of the table; None if it did not."""
        return self._whys.get(row)

    def write_maps(
        self,
        folder: str | PathLike[str],
        map_format: MapFormat = "sinf",
        *,
        device: str | None = None,
        force: bool = False,
    ) -> list[Path]:
        """A held wafer gets none, and loses any that it had, unless `force` releases it."""
        self.check_folder(Path(folder))
        return write_maps(self.judgements, Path(folder), map_format, device=device, force=force)

    def columns(self) -> Columns:
        """The table's columns, with `product` and `step` where those tell the rows apart."""
        columns = _joined(list(self._columns_by_model()))
        if any(len(np.unique(columns[name].codes)) > 1 for name in ("product", "step")):
            return columns
        return {name: cells for name, cells in columns.items() if name not in ("product", "step")}

    def _columns_by_model(self) -> Iterator[Columns]:
        for judgement in self.judgements:
            for screening in judgement.screenings:
                chips, trained_on = screening.runs.chips, screening.runs.wafer_step.trained_on
                yield decision_columns(chips, screening.decisions) | {
                    "bin": screening.bins,
                    "rule": screening.rules,
                    "product": Coded.repeated(judgement.product.name, len(chips)),
                    "step": chips.identity["datalog"].map(lambda d: trained_on.step_name(d.step)),  # noqa: B023
                }

    def limit_columns(self) -> Columns:
        rows = [row for each in self.screenings.values() for row in used_limits(each.runs)]
        columns = dict[str, Coded | Floats]()
        for name in ("lot", "wafer", "file"):
            columns[name] = Coded.of(getattr(row.group.unit, name) for row in rows)
        for name in ("step", "site", "test", "source"):
            columns[name] = Coded.of(getattr(row, name) for row in rows)
        for name in ("dies", "median", "sigma", "low", "high"):
            columns[name] = np.array([getattr(row, name) for row in rows])
        return columns

    @cached_property
    def _whys(self) -> dict[int, Why]:
        found, start = dict[int, Why](), 0
        for screening in self.screenings.values():
            found |= {start + row: why for row, why in whys(screening).items()}
            start += len(screening.runs.chips)
        return found


def _joined(parts: Sequence[Columns]) -> dict[str, Any]:
    def joined(cells: list[Any]) -> Any:
        return Coded.joined(cells) if isinstance(cells[0], Coded) else np.concatenate(cells)

    return {name: joined([part[name] for part in parts]) for name in parts[0]}
