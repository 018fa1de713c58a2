"""The behaviours in `habits`, on NumPy and on wgarray."""

import json
import sys

import habits
import numpy
import pytest

import wgarray as wg

CASES = {name[5:]: case for name, case in vars(habits).items() if name.startswith("case_")}

# What wgarray gives in the cases that docs/differences.md lists, or the TypeError that it raises.
DIFFERENT = {
    "scalar_is_a_float_and_a_numpy_scalar": TypeError("not JSON serializable"),
    "division_warns": ([], [], []),
}
if sys.version_info < (3, 12):  # which lets a class written in Python be a buffer
    DIFFERENT["buffer_protocol"] = TypeError("a bytes-like object is required")
DEPENDS_ON_THE_DRIVER = ("subnormals_survive",)

pytestmark = [pytest.mark.filterwarnings("ignore::RuntimeWarning"), pytest.mark.native_only]


@pytest.mark.parametrize(
    "name", [n for n in CASES if n not in (*DIFFERENT, *DEPENDS_ON_THE_DRIVER)]
)
def test_habit_holds(name):
    assert repr(CASES[name](wg)) == repr(CASES[name](numpy))


@pytest.mark.parametrize("name", DIFFERENT)
def test_difference_is_as_documented(name):
    want = DIFFERENT[name]
    assert CASES[name](numpy) != want
    if isinstance(want, TypeError):
        with pytest.raises(TypeError, match=str(want)):
            CASES[name](wg)
    else:
        assert CASES[name](wg) == want


def test_a_device_scalar_is_no_float_or_numpy_scalar_but_its_item_is_json():
    total, element = wg.ones(2).sum(), wg.arange(2)[1]
    assert not any(isinstance(x, float | int | numpy.generic) for x in (total, element))
    assert json.dumps([total.item(), element.item()]) == "[2.0, 1]"
