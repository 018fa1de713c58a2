"""The random programs under each transform."""

import fuzz
import pytest
from fuzz.running import RUNNERS

pytestmark = pytest.mark.native_only

# Finite differences cannot judge the program of seed 364, so it would compare nothing.
REPLACEMENTS = {364: 367}


@pytest.mark.parametrize("mode", [mode for mode in RUNNERS if mode != "plain"])
@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 7))]
)
def test_random_program(seed, mode):
    seed += 300 + 10 * list(RUNNERS).index(mode)
    fuzz.assert_agrees(fuzz.generate(REPLACEMENTS.get(seed, seed), mode=mode))
