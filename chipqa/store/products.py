"""The live models of a folder, and the products that they make up."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from chipqa.core.errors import InputError
from chipqa.store.artifact import Artifact
from chipqa.store.repository import Repository, model_names
from chipqa.wafer.product import Product

DEFAULT = "default"


@dataclass(frozen=True)
class LiveModels:
    artifacts: Mapping[str, Artifact]  # by name
    named: str | None = None  # the one whose product alone is wanted
    folder: Path | None = None
    is_pinned: bool = False  # the named one's version was chosen, and need not be the live one

    @classmethod
    def load(cls, folder: Path, name: str | None = None, version: str | None = None) -> Self:
        """A `version` takes the live one's place. With no name, it is of the default model."""
        if name is None and version is None and model_names(folder):
            return cls({}, None, folder).now()
        name = DEFAULT if name is None else name
        return cls(
            {name: Repository(folder, name).load(version)}, name, folder, bool(version)
        ).now()

    def now(self) -> Self:
        """Itself, unless the folder's live versions are others by now.

        A damaged model is an error, as it may be of a step that the others' wafers need.
        """
        if self.folder is None or not (names := model_names(self.folder)):  # a share may be away
            return self
        known, artifacts = (
            self.versions,
            {n: a for n, a in self.artifacts.items() if n == self.named},
        )
        for name in (name for name in names if not (self.is_pinned and name == self.named)):
            repository = Repository(self.folder, name)
            is_known = repository.live_version() == known.get(name)
            artifacts[name] = self.artifacts[name] if is_known else repository.load()
        current = replace(self, artifacts=artifacts)
        return self if current.versions == known else current

    def with_versions(self, versions: Mapping[str, str], only: Collection[str] | None) -> Self:
        """The models in these versions. Where the folder no longer has one, the live one stays."""
        artifacts = {n: a for n, a in self.artifacts.items() if only is None or n in only}
        for name, version in versions.items():
            if self.folder and version != artifacts[name].version:
                with suppress(InputError):
                    artifacts[name] = Repository(self.folder, name).load(version)
        return replace(self, artifacts=artifacts)

    @property
    def versions(self) -> dict[str, str]:
        return {name: artifact.version for name, artifact in self.artifacts.items()}

    @property
    def fallback(self) -> str | None:
        """The model for a file that says too little to choose one."""
        return self.named or (DEFAULT if DEFAULT in self.artifacts else None)

    @property
    def wanted(self) -> list[str]:
        return self.siblings(self.named) if self.named else [*self.artifacts]

    def product_name(self, model: str) -> str:
        return self.artifacts[model].wafer_step.trained_on.product or model

    def siblings(self, model: str) -> list[str]:
        """The models of its product, itself among them."""
        return [
            each for each in self.artifacts if self.product_key(each) == self.product_key(model)
        ]

    def product_key(self, model: str) -> str:
        """Fit to stand among models' names, between commas."""
        return self.product_name(model).casefold().replace(",", " ")

    def names_of(self, model: str) -> list[str]:
        """All that its product goes by, so that a disposition outlasts any one model."""
        return sorted({*self.siblings(model), self.product_key(model)})

    def is_a_trial(self, model: str, of: str) -> bool:
        """Whether it is another model of the same product and step."""
        own, theirs = (self.artifacts[name].wafer_step.trained_on for name in (model, of))
        return model != of and model in self.siblings(of) and theirs.has_steps_of(own)

    def judged_with(self, model: str) -> list[str]:
        """The models whose results make up its wafers. A trial of the default stands alone."""
        siblings = sorted(each for each in self.siblings(model) if not self._tries_default(each))
        return siblings if model in siblings else [model]

    @property
    def shipping(self) -> list[str]:
        """The models whose maps are wanted."""
        if self.named:
            return self.judged_with(self.named)
        return [each for each in self.artifacts if not self._tries_default(each)]

    def _tries_default(self, model: str) -> bool:
        return DEFAULT in self.artifacts and self.is_a_trial(model, DEFAULT)

    def product_of(self, model: str) -> Product:
        names = sorted(self.siblings(model))
        name, artifacts = (
            self.product_name(names[0]),
            {each: self.artifacts[each] for each in names},
        )
        models = {each: artifact.wafer_step.trained_on for each, artifact in artifacts.items()}
        bins = [known.good for each in artifacts.values() if (known := each.model.tester.bins)]
        titles = {test.name: str(test) for each in artifacts.values() for test in each.tests}
        return Product(name, models, frozenset().union(*bins), titles)
