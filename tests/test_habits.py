"""The behaviours in `habits`, on NumPy and on wgarray."""

import contextlib

import habits
import numpy
import pytest

import wgarray as wg

CASES = {name[5:]: case for name, case in vars(habits).items() if name.startswith("case_")}

# Those that the page of differences lists. Whether subnormals survive depends on the driver.
DIFFERENT = (
    "frombuffer_aliases_host_memory",
    "scalar_is_a_float_and_a_numpy_scalar",
    "buffer_protocol",
    "division_warns",
    "layout_is_inherited",
    "subclass_through_view",
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize("name", [n for n in CASES if n not in (*DIFFERENT, "subnormals_survive")])
def test_habit_holds(name):
    assert repr(CASES[name](wg)) == repr(CASES[name](numpy))


@pytest.mark.parametrize("name", DIFFERENT)
def test_documented_difference_is_still_one(name):
    found = None
    with contextlib.suppress(TypeError):
        found = CASES[name](wg)
    assert repr(found) != repr(CASES[name](numpy))
