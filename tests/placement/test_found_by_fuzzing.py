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
