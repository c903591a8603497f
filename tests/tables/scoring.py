"""Reading chips for a model that is only a list of tests."""

from service.store.artifact import Profile
from service.tables.reading import read_chips_to_score


def to_score(paths, tests, units=None, **options):
    profiles = [
        Profile.model_construct(name=test, unit=unit, low_limit=None, high_limit=None)
        for test, unit in zip(tests, units or [None] * len(tests), strict=True)
    ]
    return read_chips_to_score(paths, profiles, tests, **options)
