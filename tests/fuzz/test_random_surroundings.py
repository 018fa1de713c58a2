"""A sample of what `python -m tests.fuzz.surroundings` runs."""

import collections

import pytest

from fuzz import surroundings

pytestmark = pytest.mark.native_only


@pytest.mark.parametrize(
    "seeds", [range(60), pytest.param(range(60, 500), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_jit_follows_random_surroundings(seeds):
    counts = collections.Counter()
    for seed in seeds:
        try:
            counts += surroundings.check(surroundings.generate(seed))
        except Exception as error:
            error.add_note(surroundings.describe(seed))
            raise
    surroundings.require_mostly_compared(counts)
