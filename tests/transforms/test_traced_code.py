"""What code can and cannot do where values are not known."""

import numpy
import pytest

import wgarray as wg

TRACERS = {
    "jit": lambda f, x: wg.jit(f)(x),
    "vmap": lambda f, x: wg.vmap(f)(x[None])[0],
    "scan": lambda f, x: wg.scan(lambda _, row: (None, f(row.copy())), None, x[None])[1][0],
}


@pytest.fixture(params=TRACERS)
def traced(request):
    return lambda f: TRACERS[request.param](f, wg.array([2.0, 0.0, 7.0]))


def written_through_a_row(x):
    a = wg.zeros((3, 3))
    a[x.argmax()][0] = 1
    return a


def test_a_write_to_a_traced_row_reaches_its_array(traced):
    assert traced(written_through_a_row).ravel().tolist() == [0] * 6 + [1, 0, 0]


@pytest.mark.parametrize(
    "function, remedy",
    [
        (lambda x: x if x[0] > 0 else -x, "`where` or `cond`"),
        (lambda x: float(x[0]), "make the value static"),
        (lambda x: numpy.asarray(x), "a value is read"),
        (lambda x: x[: x.argmax()], "arrays instead of slices"),
        (lambda x: x[x > 0], "shape of a result depends on values"),
        (lambda x: wg.unique(x), "shape of a result depends on values"),
        (lambda x: wg.bincount(x.astype(int)), "minlength"),
        (lambda x: x + wg.random.default_rng(0).random(3), "device_rng"),
        (lambda x: x + wg.random.device_rng(0).zipf(2.0), "device_rng"),
    ],
)
def test_misuse_names_the_line_and_the_remedy(traced, function, remedy):
    with pytest.raises(wg.TracingError, match=remedy) as caught:
        traced(function)
    caught.match(r"test_traced_code\.py\", line \d+")
    assert (wg.ones(2) + 1).tolist() == [2, 2]


def test_a_host_fallback_raises_whatever_the_policy(traced, allow_fallback):
    with pytest.raises(wg.HostFallbackError, match=r"eigvals.*test_traced_code"):
        traced(lambda x: wg.linalg.eigvals(wg.diag(x)))


def written_through(x):
    x[x.astype(int)] = 1
    return x


@pytest.mark.parametrize(
    "function, kind",
    [
        (lambda x: x[x.astype(int)], IndexError),
        (written_through, IndexError),
        (lambda x: wg.linalg.inv(wg.diag(x)), numpy.linalg.LinAlgError),
        (lambda x: 2 ** -x.astype(int), ValueError),
        (lambda x: wg.bincount(x.astype(int), minlength=3), ValueError),
        (lambda x: wg.digitize(1, x), ValueError),
        (lambda x: wg.nanargmax(x * wg.nan), ValueError),
        (lambda x: wg.average(x, weights=x - 3), ZeroDivisionError),
    ],
)
def test_value_errors_arrive_at_the_next_read(traced, function, kind):
    found = traced(function)
    with pytest.raises(kind, match=r"test_traced_code\.py"):
        found.tolist()
    wg.synchronize()


def test_constants_can_be_read_and_values_printed(traced):
    def f(x):
        assert f"{x.sum():.2f}" == repr(x[0]) == "<traced float64 of shape ()>"
        steps = wg.arange(3)
        with wg.errstate(all="raise"):
            return x[steps > 0] * int(steps.sum()) / x[1]

    assert str(traced(f)) == "[nan inf]"


def test_an_array_that_escapes_is_right_or_has_no_value(traced, request):
    kept = []
    found = traced(lambda x: kept.extend([x + 1, wg.ones(2) * 3]) or x)
    assert kept[1].tolist() == [3, 3]
    if request.node.callspec.id == "jit":
        assert kept[0].tolist() == (found + 1).tolist()
        return
    with pytest.raises(wg.TracingError, match="no value outside"):
        (kept[0] * 2).tolist()
