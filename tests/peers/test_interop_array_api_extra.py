"""The patch in `_interop/array_api_compat.py` reaches array-api-extra's own `at`."""

import array_api_extra

import wgarray as wg


def test_at_copies_what_cannot_be_written_and_nothing_else():
    x = wg.zeros(2, "f4")
    assert array_api_extra.at(x, 0).set(1) is x
    assert array_api_extra.at(x[1], ...).set(2).tolist() == 2
    x.flags.writeable = False
    assert array_api_extra.at(x, 1).set(3).tolist() == [1, 3]
    assert x.tolist() == [1, 0]
