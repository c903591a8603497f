"""A returned die among the ordinary dies of its step, on the wafer step's own measures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import sqlalchemy as sql

from chipqa.log.logged import scores_of
from chipqa.log.results import Verdict
from chipqa.log.search import columns_of
from chipqa.log.units import Unit
from chipqa.model.decision import ACCEPTS
from chipqa.monitoring.trace.logged import Wafer, in_batches, wafers_of
from chipqa.store.artifact import Artifact
from chipqa.wafer.measures.departures import FEWEST_DIES, Sigmas, departures_of, unexplained
from chipqa.wafer.measures.scales import fit_basis, fit_floors, fit_scales
from chipqa.wafer.measures.signs import Ordinary
from chipqa.wafer.step import Screens

_SAMPLE_SCORES, _SAMPLE_DIES = 2_000_000, (2_000, 20_000)


class Look(NamedTuple):
    """A look at one of the die's results."""

    wafer: Wafer  # with that result in the die's place
    die: int
    is_earlier: bool  # a retest has replaced it

    def sigmas(self, screens: Screens) -> Sigmas:
        found = screens.measure(self.wafer.departures(screens.scales))
        return {measure: own[:, self.die] for measure, own in found.items()}


@dataclass(frozen=True, eq=False)
class Comparison:
    """A die beside the others, at one test step."""

    model: str
    artifact: Artifact
    units: Sequence[Unit]  # all of the model's
    looks: list[Look]
    sample: list[Wafer]  # the die's own, and others that were drawn at random

    @classmethod
    def of(
        cls,
        connection: sql.Connection,
        artifact: Artifact,
        units: Sequence[Unit],
        result: Any,
        retested: Sequence[Any],
    ) -> Self:
        """Compares a `result` that stands. `retested` are the die's others, at any step."""
        tests, trained_on = artifact.model.tests, artifact.wafer_step.trained_on
        drawn = [units[at] for at in np.random.default_rng(0).permutation(len(units))]
        drawn.sort(key=lambda unit: unit.id != result.unit)
        size = int(np.clip(_SAMPLE_SCORES // len(tests), *_SAMPLE_DIES))
        wafers = list(wafers_of(connection, next(in_batches(drawn, size)), trained_on, tests))
        own = next(wafer for wafer in wafers if result.id in wafer.ids)
        is_die = own.ids == result.id
        die = int(np.argmax(is_die))

        # A die that is an outlier by any of its passing results would have stayed one.
        looks = []
        for each in (result, *retested):
            is_of_step = each.model == result.model and each.step in (None, result.step)
            if each is result or (is_of_step and ACCEPTS[each.reason] and each.measured):
                scores = own.scores.copy() if each is not result else own.scores
                scores[die] = scores_of(connection, [each.id], [each.block], tests)
                judged, failed = own.judged | (is_die & each.measured), own.failed & ~is_die
                wafer = own._replace(scores=scores, judged=judged, failed=failed)
                looks.append(Look(wafer, die, is_earlier=each is not result))
        sample = [w for w in wafers if w.step == own.step and w.judged.sum() >= FEWEST_DIES]
        return cls(result.model, artifact, units, looks, sample)

    @property
    def can_be_made(self) -> bool:
        return any(wafer.group is self.looks[0].wafer.group for wafer in self.sample)

    def ordinary(self, connection: sql.Connection) -> tuple[Screens, Ordinary]:
        """The screens (the model's, or else uncut ones), and the ordinary dies by them.

        The ordinary dies are the others that were accepted, and are not known to have failed since.
        """
        screens, sigmas = measured(self.sample, self.artifact.wafer_step.screens)
        ids = np.concatenate([wafer.ids for wafer in self.sample])
        among = np.concatenate([wafer.judged & wafer.accepted for wafer in self.sample])
        logged, verdicts = columns_of(connection, ids[among].tolist(), "id", "verdict")
        look = self.looks[0]
        returned = [*np.array(logged)[np.array(verdicts) > Verdict.good], look.wafer.ids[look.die]]
        return screens, Ordinary(sigmas, among & ~np.isin(ids, returned))


def measured(wafers: Sequence[Wafer], screens: Screens | None) -> tuple[Screens, Sigmas]:
    """The screens, which are fitted here if there are none, and every die's sigmas."""
    if screens:
        found = [screens.measure(wafer.departures(screens.scales)) for wafer in wafers]
    else:
        scales, steps = fit_scales([(each.group, each.scores, each.judged) for each in wafers])
        dies = [wafer.departures(scales) for wafer in wafers]
        basis = fit_basis(np.hstack([each.joint_offsets for each in dies]))
        departures = [departures_of(each, unexplained(each.joint_offsets, basis)) for each in dies]
        screens = Screens.uncut(scales, basis, fit_floors(departures, scales, steps))
        found = list(map(screens.sigmas, departures))
    return screens, {name: np.hstack([own[name] for own in found]) for name in found[0]}
