"""The serving benchmark's simulated products: their models, their chips and the requests."""

import json
import struct
from dataclasses import asdict, dataclass, replace
from functools import cached_property

import numpy as np

from benchmarks.serving_rig import Work
from chipqa.core.specs import TestSpec, beyond
from chipqa.core.verdicts import KnownBins
from chipqa.model.decision import Model
from chipqa.model.limits import Limits
from chipqa.model.regression import Regression
from chipqa.model.tester import TesterRules
from chipqa.training.inputs import fit_guard
from chipqa.training.options import Options
from chipqa.training.selection import select
from tests.artifacts import publish

CHIPS = 1_000  # in a batch


def dumps(value):
    return json.dumps(value, separators=(",", ":")).encode()


@dataclass(frozen=True)
class Product:
    name: str
    model: Model
    scores: np.ndarray  # of CHIPS chips; NaN where a test was not run

    def save(self, folder):
        """For chipqa, and as plain numbers for the peers."""
        publish(folder / "model_artifacts", self.model, self.name)
        parts = {"limits": asdict(self.model.limits), "regression": asdict(self.model.regression)}
        numbers = json.dumps(parts, default=lambda value: value.tolist())
        (folder / f"{self.name}.model.json").write_text(numbers)

    def chip(self, number, with_verdicts=False):
        row = zip(self.model.tests, self.scores[number % CHIPS].tolist(), strict=True)
        scores = {test: score for test, score in row if score == score}
        chip = {"scores": scores, "chip_id": f"C{number:08}", "lot": "L4471"}
        if with_verdicts:
            chip |= {name: values[number % CHIPS] for name, values in self.verdicts.items()}
        return chip

    @cached_property
    def verdicts(self):
        """The tester fails the chips that break a limit."""
        limits = self.model.limits
        failed = beyond(self.scores, limits.low, limits.high).any(axis=1)
        return {"passed": (~failed).tolist(), "bin": np.where(failed, 7, 1).tolist()}

    def one_chip(self, **options):
        count = 50_000 if len(self.model.tests) == 2 else 5_000
        bodies = [dumps(self.chip(number, **options)) for number in range(count)]
        return Work(f"/predict?model={self.name}", bodies)

    def batch(self, chips=CHIPS, **options):
        body = dumps({"chips": [self.chip(number, **options) for number in range(chips)]})
        return Work(f"/predict/batch?model={self.name}", [body])

    def tensors(self, chips=CHIPS, *, with_ids=False, **options):
        # As many different ids as fit in some tens of megabytes.
        count = min(500, 4_000_000 // self.scores.size) if with_ids else 1
        first_ids = [number * chips if with_ids else None for number in range(count)]
        requests = [self._tensors(self.scores[:chips], first, **options) for first in first_ids]
        bodies, lengths = zip(*requests, strict=True)
        return Work(f"/v2/models/{self.name}/infer", bodies, lengths[0])

    def _tensors(self, scores, first_id, binary=False, with_verdicts=False, **request):
        required = self.model.limits.required
        arrays = {"scores": scores[:, required]}
        arrays |= {self.model.tests[at]: scores[:, at] for at in np.flatnonzero(~required)}
        inputs = [{"name": n, "datatype": "FP64", "shape": a.shape} for n, a in arrays.items()]
        data = [a.tobytes() if binary else a.ravel().tolist() for a in arrays.values()]
        if first_id is not None:
            inputs.append({"name": "chip_id", "datatype": "BYTES", "shape": [len(scores)]})
            ids = [f"C{first_id + number:08}" for number in range(len(scores))]
            packed = b"".join(struct.pack("<I", len(text)) + text.encode() for text in ids)
            data.append(packed if binary else ids)
        if with_verdicts:
            for name, datatype, dtype in (("passed", "BOOL", "?"), ("bin", "INT32", "<i4")):
                inputs.append({"name": name, "datatype": datatype, "shape": [len(scores)]})
                values = self.verdicts[name]
                data.append(np.array(values, dtype).tobytes() if binary else values)
        for tensor, each in zip(inputs, data, strict=True):
            tensor |= {"parameters": {"binary_data_size": len(each)}} if binary else {"data": each}
        head = dumps({"inputs": inputs, "parameters": {"binary_data_output": binary}, **request})
        return (head + b"".join(data), len(head)) if binary else (head, None)


def _model(limits, fitted, degree, scores, good):
    tests, scores = [limits.tests[at] for at in fitted], scores[:, fitted]
    fit = select(tests, scores, good, Options(degree=degree, regularization=1, scale="none")).fit
    theta = tuple(map(float, fit.theta))
    tester = TesterRules(KnownBins("bin", good=frozenset("1"), failing=frozenset("7")))
    return Model(limits, Regression(theta, fit.features, fit_guard(scores, good)), tester=tester)


def two_tests():
    """28 weights, and no limits."""
    random = np.random.default_rng(1)
    scores = random.uniform(-1, 1, (2_000, 2))
    good = (scores**2).sum(axis=1) + random.normal(0, 0.1, len(scores)) < 0.55
    model = _model(Limits.of([TestSpec("test1"), TestSpec("test2")]), [0, 1], 6, scores, good)
    # Four decimals, as testers give them.
    return Product("two", model, random.uniform(-0.7, 0.7, (CHIPS, 2)).round(4))


def wide(name, every, degree):
    """200 tests with limits, of which one in `every` is fitted."""
    random = np.random.default_rng(2)
    scores = random.normal(0, 1, (4_000, 200))
    good = scores[:, :40:10].sum(axis=1) + random.normal(0, 1, len(scores)) < 3
    limits = Limits.of([TestSpec(f"test{number + 1}", None, -6, 6) for number in range(200)])
    model = _model(limits, list(range(0, 200, every)), degree, scores, good)
    return Product(name, model, random.normal(0, 1, (CHIPS, 200)).round(4))


def mixed(product):
    """A tenth of the chips fail a test and stop there; a tenth of the tests run on half of them."""
    random, scores = np.random.default_rng(3), product.scores.copy()
    optional = np.arange(200) % 10 == 5
    scores[np.ix_(random.random(CHIPS) < 0.5, optional)] = np.nan
    for chip in range(9, CHIPS, 10):
        failed = random.integers(200)
        scores[chip, failed], scores[chip, failed + 1 :] = 7.5, np.nan
    limits = replace(product.model.limits, required=~optional)
    return Product("mixed", replace(product.model, limits=limits), scores)
