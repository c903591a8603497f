"""Reading chips for a model that is only a list of tests."""

from dataclasses import replace

from chipqa.core.specs import TestSpec
from chipqa.files.options import Expected, ReadOptions
from chipqa.files.reading import read_to_decide


def to_score(paths, tests, units=None, trained_on=None, **options):
    """With only the model's scores."""
    specs = list(map(TestSpec, tests, units or [None] * len(tests)))
    chips = read_to_decide(paths, Expected(specs, tests, trained_on), ReadOptions(**options))
    return replace(chips, scores=chips.scores[:, : len(tests)])
