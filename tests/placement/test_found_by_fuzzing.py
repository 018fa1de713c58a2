"""Faults of placement that the random programs have found."""

import pytest
from placements import placement

import wgarray as wg
from wgarray._core.policy import policy


def test_a_read_does_not_prefetch_a_result_that_the_host_has_since_written():
    with placement("device"):
        x = wg.arange(4.0)
        written, other = x + 1, x + 2
    with placement("restless"):
        written[0] = 7  # this runs on the device, and pays for a fetch
        written[1] = 8
        wg.reset_stats()
        assert other.tolist() == [2, 3, 4, 5]
        assert wg.stats()["uploads"] == 0
        assert written.tolist() == [7, 8, 3, 4]


def test_a_masked_ufunc_that_overlaps_its_output_keeps_the_masked_elements(auto):
    x = wg.array([5, 6, 7, 8])
    wg.logical_not(x[2:3], out=x[::-1], where=wg.array([True, False, False, True]))
    assert x.tolist() == [0, 6, 7, 0]


@pytest.mark.parametrize("count", [1, 12])
def test_fetching_one_operand_leaves_the_others_on_the_host(count):
    """Each fetch of a large array ages the other host copies, and a dozen drop the first."""
    with placement("device"):
        target, *sources = [wg.arange(20.0) + n for n in range(1 + count)]
    with placement("restless"):
        policy.limit = 16
        for x in target, *sources:
            x[:2] + 1  # this pays for a fetch
        wg.reset_stats()
        wg.concatenate([x[1:2] for x in sources], out=target[:count])
        assert wg.stats()["host_operations"] == 1
        assert target.tolist() == [*range(2, 2 + count), *range(count, 20)]


def test_a_view_of_a_fetched_element_forgets_its_place_in_the_array():
    with placement("device"):
        element = wg.array([1 + 2j, 3 + 4j, 5 + 6j])[2]
    with placement("auto"):
        assert complex(element) == 5 + 6j
        assert element.reshape(1, 1).tolist() == [[5 + 6j]]
        assert (element.real, element.imag) == (5, 6)
        assert element[None].view("float64").tolist() == [5, 6]


@pytest.mark.parametrize("name", ["auto", "device"])
def test_an_element_takes_an_array_of_one_as_in_numpy(name):
    with placement(name):
        flags, one = wg.zeros(2, bool), wg.ones(1)
        flags[1] = one
        assert flags.tolist() == [False, True]
        with pytest.raises(TypeError):
            wg.zeros(2, complex)[0] = one


def test_complex_special_values_are_the_standards_on_the_host_too(auto):
    infinity = float("inf")
    assert wg.expm1(wg.array([complex(-infinity, infinity)])).tolist() == [-1]
    assert not wg.signbit(wg.tanh(wg.array([complex(infinity, 2)])).imag)
