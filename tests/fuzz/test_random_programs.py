"""A sample of what `python -m tests.fuzz` runs."""

import placements
import pytest

import fuzz
import wgarray as wg
from fuzz import selections
from fuzz.names import Unspecified
from fuzz.running import RUNNERS, InvalidProgram, run


def seeds(quick, thorough, slow):
    """Return consecutive seeds, with this many of each kind."""
    marks = [()] * quick + [pytest.mark.thorough] * thorough + [pytest.mark.slow] * slow
    return [pytest.param(seed, marks=mark) for seed, mark in enumerate(marks)]


@pytest.mark.parametrize(
    "fuse, reuse", [(True, True), (True, False), (False, True), (False, False)]
)
@pytest.mark.parametrize("seed", seeds(4, 8, 12))
def test_random_program(seed, fuse, reuse):
    fuzz.assert_agrees(fuzz.generate(seed, mode="plain")._replace(fuse=fuse, reuse=reuse))


@pytest.mark.parametrize("seed", seeds(4, 8, 24))
def test_random_program_on_a_short_stream(seed):
    fuzz.assert_agrees(fuzz.generate(100 + seed, mode="plain")._replace(short_stream=True))


@pytest.mark.native_only
@pytest.mark.parametrize("seed", seeds(20, 20, 30))
def test_random_program_under_the_default_placement(seed):
    fuzz.assert_agrees(fuzz.generate(200 + seed, mode="plain", placement="auto"))


@pytest.mark.native_only
@pytest.mark.parametrize("placement", ["restless", "thrifty"])
@pytest.mark.parametrize("seed", seeds(2, 2, 4))
def test_random_program_whose_arrays_keep_moving(seed, placement):
    fuzz.assert_agrees(fuzz.generate(seed, mode="plain", placement=placement))


@pytest.mark.parametrize("placement, count", [("auto", 2), ("thrifty", 1), ("device", 0)])
def test_a_case_runs_under_its_placement(placement, count):
    wg.reset_stats()
    fuzz.check("v0, v1 = np.arange(4), np.arange(1000)", placement=placement)
    assert wg.stats()["host_operations"] == count


@pytest.mark.native_only
@pytest.mark.thorough
@pytest.mark.parametrize("placement", ["auto", "restless", "thrifty"])
@pytest.mark.parametrize("mode", [mode for mode in RUNNERS if mode != "plain"])
def test_random_program_under_a_transform_and_a_placement(mode, placement):
    seed = 300 + 10 * list(RUNNERS).index(mode)  # tests/transforms has compiled most of its shaders
    fuzz.assert_agrees(fuzz.generate(seed, mode=mode, placement=placement))


def test_a_wrong_result_is_noticed_and_shrunk():
    wrong = "v1 = np.array([np.__name__ == 'numpy'])"
    case = fuzz.Case(("v0 = np.ones(3)", wrong, "v2 = v0 + 1"))
    assert fuzz.difference(case) and fuzz.shrink(case).lines == (wrong,)


def test_a_wrong_order_is_noticed():
    line = "v0 = noted(np.ones((2, 3), order='F' if np.__name__ == 'numpy' else 'C')).copy()"
    assert "orders" in fuzz.difference(fuzz.Case((line,)))


def test_an_exact_subnormal_rules_a_program_out():
    lines = "v0 = np.float32([2.0**-64]) / 2.0**64", "v1 = np.array([np.__name__ == 'numpy'])"
    with pytest.raises(Unspecified):
        run(fuzz.Case(lines))


def test_an_error_on_numpy_is_not_taken_for_an_unspecified_result():
    with pytest.raises(InvalidProgram, match="NameError"):
        run(fuzz.Case(("v1 = v0 + 1",)))


@pytest.mark.parametrize("line", ["v0 = np.ones(0)", "v0 = fits(np.inf, 'int8')", "v1 = v0"])
def test_a_program_that_compares_nothing_fails(line):
    with pytest.raises(AssertionError, match="nothing was compared"):
        fuzz.assert_agrees(fuzz.Case((line,)))


@pytest.mark.native_only
@pytest.mark.parametrize("seed", seeds(4, 0, 4))
def test_random_selections(seed):
    with placements.placement("restless" if seed % 2 else "device"):
        selections.check(seed)
