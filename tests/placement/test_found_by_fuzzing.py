"""Faults of placement that the random programs have found."""

from placements import placement

import wgarray as wg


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
