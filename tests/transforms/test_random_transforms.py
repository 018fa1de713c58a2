"""The random programs under each transform."""

import fuzz
import pytest
from fuzz.running import RUNNERS


@pytest.mark.parametrize("mode", [mode for mode in RUNNERS if mode != "plain"])
@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(n, marks=pytest.mark.slow) for n in (2, 3, 4, 5, 6))]
)
def test_random_program(seed, mode):
    case = fuzz.generate(300 + 10 * list(RUNNERS).index(mode) + seed, mode=mode)
    assert fuzz.difference(case) is None, fuzz.shrink(case).script()
