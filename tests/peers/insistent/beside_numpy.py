"""Running a line of a script once with wgarray and once with NumPy."""

import numpy
import pytest
from placements import placement

import wgarray as wg

RANDOM = numpy.random.default_rng(0)
ARRAYS = {
    "x": RANDOM.random(6),
    "m": RANDOM.random((6, 4)),
    "square": numpy.cov(RANDOM.random((6, 20))) + numpy.eye(6),
    "i": numpy.arange(6),
    "mask": numpy.arange(6) > 2,
    "labels": RANDOM.integers(0, 3, (6, 4), "i4"),
}


@pytest.fixture(params=["auto", "device"])
def both_placements(request, allow_fallback):
    with placement(request.param):
        yield


def outcome(np, code, libraries):
    """Return the value of the last statement of `code`, and then what each array holds."""
    arrays = {name: np.array(array) for name, array in ARRAYS.items()}
    names = libraries | arrays | {"np": np, "s": arrays["x"][1], "n": arrays["i"][2]}
    steps, _, last = code.rpartition("; ")
    exec(steps, names)
    return [eval(last, names), *arrays.values()]


def assert_alike(got, want):
    if isinstance(want, tuple | list):
        for pair in zip(got, want, strict=True):
            assert_alike(*pair)
    elif numpy.asarray(want).dtype.kind in "fc":
        numpy.testing.assert_allclose(numpy.array(got), numpy.array(want), 1e-9, 1e-12, strict=True)
    else:
        numpy.testing.assert_array_equal(numpy.array(got), numpy.array(want), strict=True)


def assert_as_with_numpy(code, libraries, original=None):
    """Assert that `code` gives and leaves what it, or else `original`, does with NumPy."""
    assert_alike(outcome(wg, code, libraries), outcome(numpy, original or code, libraries))
