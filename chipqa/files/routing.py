"""Which live model each datalog is for."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from chipqa.core.chips import Chips, SourceFile
from chipqa.core.errors import InputError, parameter
from chipqa.core.identity import Datalog
from chipqa.core.text import listed
from chipqa.files.columns import Clues
from chipqa.files.datasets import chips_to_decide
from chipqa.files.options import Expected, Frame, ReadOptions, Source
from chipqa.files.reading import Files, layout_for, records_in
from chipqa.files.salvage import Remains
from chipqa.files.sources import Content, as_tables, header_of, read_content, read_each
from chipqa.files.table import Table
from chipqa.store.products import LiveModels
from chipqa.wafer.hold_limits import changes_in, new_tests
from chipqa.wafer.product import TrainedOn

Sign = Callable[[str], bool | None]  # whether a datalog is like a model's; None if nothing tells


class PassedOver(NamedTuple):
    file: str
    cause: str  # a clause
    is_unclaimed: bool  # as against plainly another product's than the one that was named
    models: Sequence[str]  # the wanted ones that it may yet be for, as it names no other part
    wafers: frozenset[tuple[str, str]]  # that it has results of, by lot and wafer

    @property
    def message(self) -> str:
        return f"Passed over {self.file}, as {self.cause}."


class Routed(NamedTuple):
    records: dict[str, Chips]  # by model
    passed_over: list[PassedOver]


class _Taken(NamedTuple):
    model: str
    content: Sequence[Content]


class Router:
    def __init__(self, models: LiveModels, options: ReadOptions) -> None:
        self.models, self.options = models, options
        self.expected = {name: Expected.by(each) for name, each in models.artifacts.items()}
        self.layouts = {name: layout_for(options, each) for name, each in self.expected.items()}
        self.clues = {n: Clues(options, self.layouts[n].found, e) for n, e in self.expected.items()}
        self.given_axes = layout_for(options, None).wafer
        self.model_axes = {n: layout_for(ReadOptions(), e).wafer for n, e in self.expected.items()}

    def read(self, source: Source) -> Routed:
        """A row for each time that a chip was tested."""
        contents = defaultdict[str, list[Content]](list)
        files = defaultdict[str, list[SourceFile]](list)
        passed_over = []
        for file, routes in read_each(source, self._route):
            passed_over += [each for each in routes if isinstance(each, PassedOver)]
            taken = [each for each in routes if isinstance(each, _Taken)]
            for model, content in taken:
                contents[model] += content
            for model in {each.model for each in taken}:
                files[model] += [file] if file else []
        records = {}
        for model in sorted(contents):
            tables = as_tables(contents[model], self.layouts[model])
            own = Files(tables, files[model], self.layouts[model])
            records[model] = records_in(own, self.given_axes, self.clues[model])
        return Routed(records, passed_over)

    def _route(self, origin: str, item: Path | Frame) -> _Taken | PassedOver:
        models, fallback = self.models, self.models.fallback
        file = _File(self, origin, item)
        has_a_choice = len(models.artifacts) > 1 or not fallback
        wanted, fitting = models.wanted, file.fitting() if has_a_choice else []
        ours = [model for model in fitting if model in wanted]
        if len(ours) == 1:
            return file.taken_by(ours[0])
        fits_only_others = models.named and fitting and models.named not in fitting
        if fallback and not fits_only_others and not file.names_another_part(fallback):
            return file.taken_by(fallback)

        part = file.header.part_type
        if ours:
            cause = f"it fits the models {listed(ours)} alike; choose one with {parameter('name')}"
        elif fitting:
            cause = f"it is of product {listed(dict.fromkeys(map(models.product_name, fitting)))}"
        elif models.named:
            cause = f"it is of part type {part}"
        else:
            cause = f"no live model fits its {_description(file.header)}"
        possible = [model for model in wanted if not file.names_another_part(model)]
        wafers = file.wafers() if possible else frozenset()
        is_unclaimed = bool(ours) or not models.named
        return PassedOver(origin, cause, is_unclaimed, possible, wafers)


def _description(datalog: Datalog) -> str:
    stated = {"part type": datalog.part_type, "step": datalog.step, "program": datalog.program}
    return " or ".join(filter(None, [listed(f"{k} {v}" for k, v in stated.items() if v), "tests"]))


class _File:
    """One file, as each model would read it. Most have one way to find its table."""

    def __init__(self, router: Router, origin: str, item: Path | Frame) -> None:
        self._router = router
        self._read = partial(read_content, origin, item, router.options.encoding)
        self._contents: dict[str, Sequence[Content] | InputError] = {}
        model, self._content = self._first_content()
        self.header = header_of(self._content[0], router.layouts[model])

    def taken_by(self, model: str) -> _Taken:
        layout = self._router.layouts[model]
        way = layout.model_dump_json(include={"file", "rows", "words", "stdf"})
        way += layout.found.stdf.model_dump_json()
        earlier = self._contents.get(way, ())
        if isinstance(earlier, InputError) or any(
            isinstance(each, Table) and layout.found.corrects(each.found) for each in earlier
        ):
            way += layout.found.model_dump_json(include={"headings"})
        if way not in self._contents:
            try:
                self._contents[way] = self._read(layout)
            except InputError as error:
                self._contents[way] = error
        if isinstance(content := self._contents[way], InputError):
            raise content
        return _Taken(model, content)

    def _first_content(self) -> _Taken:
        errors, models = [], self._router.models
        for model in sorted(models.artifacts, key=lambda name: name != models.fallback):
            try:
                return self.taken_by(model)
            except InputError as error:
                errors.append(error)
        raise errors[0]

    def fitting(self) -> list[str]:
        """The models that it is like, by the surest sign that any shows, and then by the others."""
        models, is_shown = self._router.models, False
        pool = [m for m in models.artifacts if False not in (self._has_part(m), self._has_step(m))]
        if models.fallback in pool:
            pool = [model for model in pool if not models.is_a_trial(model, models.fallback)]
        signs: list[Sign] = [self._has_part, self._has_program, self._has_step]
        for sign in (*signs, self._has_tests, self._has_limits):
            if is_shown and len(pool) == 1:
                break
            if like := [model for model in pool if sign(model)]:
                pool = [m for m in pool if m in like or self._keeps_its_claim(m, sign, like)]
                is_shown |= sign != self._has_step  # every product may have a step of that name
        return pool if is_shown else []

    def _keeps_its_claim(self, model: str, sign: Sign, like: Sequence[str]) -> bool:
        """The named or default model, against those of other products that show a sign."""
        models = self._router.models
        if model != models.fallback or set(like) & {*models.siblings(model)}:
            return False
        if sign == self._has_limits:  # those may be a trial's, unless both products were stated
            return not all(self._trained_on(each).product for each in (model, *like))
        return model == models.named and sign(model) is None

    def names_another_part(self, model: str) -> bool:
        own = self._has_part(model)
        return own is False or (own is None and any(map(self._has_part, self._router.layouts)))

    def _trained_on(self, model: str) -> TrainedOn:
        return self._router.models.artifacts[model].wafer_step.trained_on

    def _has_part(self, model: str) -> bool | None:
        return self._trained_on(model).has_part(self.header.part_type)

    def _has_step(self, model: str) -> bool | None:
        return self._trained_on(model).has_step(self.header.step)

    def _has_program(self, model: str) -> bool | None:
        limits = self._router.models.artifacts[model].wafer_step.holds
        names = limits.program.names if limits else []
        return self.header.program in names if names and self.header.program else None

    def _has_tests(self, model: str) -> bool:
        """All that the model needs, and none with limits that it does not know."""
        datalog, artifact = self._as_read_by(model), self._router.models.artifacts[model]
        return datalog is not None and not new_tests(artifact.model, datalog)

    def _has_limits(self, model: str) -> bool:
        datalog, artifact = self._as_read_by(model), self._router.models.artifacts[model]
        return datalog is not None and not any(changes_in(artifact.model, datalog))

    def _as_read_by(self, model: str) -> Datalog | None:
        router = self._router
        with suppress(InputError):
            tables = as_tables(self.taken_by(model).content, self._router.layouts[model])
            chips = chips_to_decide(tables, router.clues[model])
            datalog: Datalog = chips.identity["datalog"][0]
            return datalog
        return None

    def wafers(self) -> frozenset[tuple[str, str]]:
        remains = Remains()
        remains.add_tables(self._content, self._router.layouts.values())
        return frozenset((lot, wafer) for lot, wafer in remains.wafers if wafer)
