"""Programs made of small steps, run with only their import changed."""

import pathlib

import pytest
from support import assert_program_agrees, counted, run_program

from wgarray._runtime.stats import counters

pytestmark = [pytest.mark.native_only, pytest.mark.usefixtures("auto")]

FOLDER = pathlib.Path(__file__).parents[1] / "loops"

# The most dispatches, read-backs and bytes moved that a run at the small sizes may take,
# with its inputs and results.
BUDGETS = {
    "claims_reserve": (17, 4, 8_561_464),
    "crystal_growth": (26, 17, 8_008_608),
    "enzyme_posterior": (0, 0, 0),
    "fibre_pulse": (0, 0, 0),
    "river_catchment": (0, 0, 0),
    "robot_arm": (0, 0, 0),
    "seismic_deblurring": (74, 2, 4_243_536),
    "spiking_neurons": (0, 0, 0),
    "spin_echo": (0, 0, 0),
    "time_warping": (0, 0, 0),
}
# A GPU also draws these programs' large inputs, which a software adapter leaves to NumPy. That
# takes so many more dispatches and read-backs.
DRAWS = {"crystal_growth": (9, 3, 0), "seismic_deblurring": (9, 3, 0)}


def test_each_program_has_a_budget():
    assert sorted(BUDGETS) == sorted(path.stem for path in FOLDER.glob("*.py"))


@pytest.mark.parametrize("name", BUDGETS)
def test_program_matches_numpy_within_its_budget(name, stream):
    stream.clear_caches()
    with counted() as counts:
        results = run_program(FOLDER / f"{name}.py", "wgarray")
    found = counts["dispatches"], counts["downloads"], counters.moved_bytes
    draws = DRAWS.get(name, (0, 0, 0)) if stream.device.kind != "software" else (0, 0, 0)
    assert all(x <= most + more for x, most, more in zip(found, BUDGETS[name], draws)), found
    assert_program_agrees(FOLDER / f"{name}.py", results)
