"""The random programs under each transform."""

import fuzz
import pytest
from fuzz.running import RUNNERS, Program, Slopes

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


@pytest.mark.parametrize("distance", [2e-7, 1e-6 / 3, 6e-7, 9e-7])
def test_finite_differences_step_short_of_a_kink(distance):
    """Beside the large variable, this kink is slight, but it would pass for a wrong slope."""
    start = "v0 = data(1, (1,), 'float64', 'smooth')\nv1 = v0 * 0 + 1e5\n"
    line = Slopes(Program(start), 0)
    kink = float(line.point[1][0] + distance * line.direction[1][0])
    found = Slopes(Program(f"{start}v2 = np.abs(v0 - {kink!r})"), 0)
    assert found.slopes["v2"] == pytest.approx(-abs(line.direction[1]), rel=1e-6)
