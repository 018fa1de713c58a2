"""Arrays in each state of placement, and reads of what each side holds."""

import contextlib

import numpy
import pytest
from placements import placement
from support import assert_same

import wgarray as wg
from wgarray._core.policy import FORCED, policy

STATES = ["host", "both", "patched", "evicted", "device"]


@pytest.fixture(params=["auto", "restless"], autouse=True)
def placed(request, auto):
    """Run each test of a file that imports this under both placements that use the host."""
    with placement(request.param):
        yield request.param


def large_size():
    """Return a number of 4-byte elements that is born on the host, but not kept there for ever."""
    return 100_000 if policy.limit > 100 else 60


@contextlib.contextmanager
def forced():
    """Send all work to the device during a `with` block, and keep the policy's other figures."""
    limit, policy.limit = policy.limit, FORCED
    try:
        yield
    finally:
        policy.limit = limit


def device_side(x):
    """Return the elements that a kernel sees."""
    with forced():
        return numpy.asarray(x * x.dtype.type(1))


def in_state(host, state):
    """Return an array with the values of a NumPy one, in one of `STATES`."""
    if state == "device":
        with forced():
            return wg.array(host)
    x, first = wg.array(host), (0,) * host.ndim
    if state == "patched":
        x[first] += 1
    if state != "host":
        device_side(x)
    if state == "patched":
        x[first] = host[first]
    if state == "evicted":
        wg.empty_cache()
    return x


def assert_both_sides(x, *allowed):
    """Assert that both sides hold one of the allowed values, and still take writes."""
    found = numpy.array(x)
    assert any((found == want).all() for want in allowed), found
    numpy.testing.assert_array_equal(device_side(x), found)
    x[-1] = found[-1] = 77
    numpy.testing.assert_array_equal(device_side(x), found)
    assert_same(x, found)
