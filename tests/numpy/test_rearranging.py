"""Editing, padding and choosing: large inputs, gradients, read-backs, and Python callbacks."""

import numpy
import pytest
from support import assert_same, check, check_derivatives, counted, sample

import wgarray as wg

pytestmark = pytest.mark.native_only

LENGTH = 5003


def _run(call):
    return lambda np, x, k=None: eval(call, {"np": np, "x": x, "k": k})


@pytest.mark.parametrize(
    "call",
    [
        "np.insert(x, k, x[: len(k)])",
        "np.delete(x, k)",
        "np.delete(x, slice(7, None, 13))",
        "np.pad(x[:7], (2000, 3001), 'reflect')",
        "np.place(x, x > 0, x[:11].copy()) or x",
        "np.put(x, k * 3, k[:50], 'wrap') or x",
        "np.choose(k % 40, list(x[:40]))",
        "np.unpackbits(np.packbits(x > 0), count=len(x))",
        "np.triu_indices(300, -7, 211)",
        "np.ravel_multi_index(np.unravel_index(abs(k), (71, 9, 8)), (71, 9, 8), order='F')",
    ],
)
def test_inputs_larger_than_a_workgroup(call):
    places = numpy.random.default_rng(0).integers(-LENGTH, LENGTH, 3000)
    check(_run(call), sample(LENGTH), places)


@pytest.mark.parametrize(
    "call",
    [
        "np.insert(x, [0, 2, 2], x[0])",
        "np.delete(x, [0, 2], 1)",
        "np.block([[x, np.diag(x[0])[:2]], [np.r_[x[0], 1, 2, 3]]])",
        "np.pad(x, (1, 4), 'reflect', reflect_type='odd')",
        "np.pad(x, 2, 'linear_ramp', end_values=1)",
        "np.resize(x, (4, 4))",
        "np.select([x > 0.3, x < -0.3], [x * x, x[::-1]])",
        "np.choose([1, 0, 1], x)",
        "np.piecewise(x, [x > 0], [np.square, lambda y: 3 * y])",
        "np.place(y := x * 2, x > 0, x[0]) or y",
        "np.put(y := x * 2, [1, 1, 4], x[0]) or y",
        "np.apply_along_axis(np.cumsum, 0, x)",
    ],
)
def test_gradients(call):
    check_derivatives(_run(call), *(sample((2, 3), "float64", seed) for seed in range(2)))


@pytest.mark.parametrize(
    "call",
    [
        "np.insert(x, [5, 1, 5], 0)",
        "np.delete(x, [5, 1, 9])",
        "np.compress([True, False, True], x)",
        "np.pad(x, 3, 'maximum')",
        "np.place(x, x > 0, [1, 2])",
        "np.put(x, k, 1, 'clip')",
        "np.take(x, k, mode='wrap')",
        "np.choose(x > 0, [x, 0])",
        "np.fill_diagonal(x.reshape(-1, 4), [1, 2], wrap=True)",
        "x.reshape(100, -1).__setitem__(np.tril_indices(100), 0)",
        "x.reshape(100, -1).__setitem__(np.ix_([1, 3], [2, 4]), 0)",
        "x.reshape(100, -1).__setitem__(tuple(np.mgrid[:9, :9]), 0)",
    ],
)
def test_nothing_is_read_back(call):
    x, k = wg.array(sample(10_000)), wg.array(sample(10_000, "int32")) + 1
    with counted() as counts:
        _found = _run(call)(wg, x, k)
    assert counts["downloads"] == 0


@pytest.mark.parametrize(
    "call",
    [
        "np.select([x > 1, x > 0], [x, x * x], -1) + 1",
        "np.fromfunction(lambda i, j: i * j, x.shape, dtype='float32') + x",
        "sum(np.ogrid[:30, :40]) + np.tril(x)",
    ],
)
def test_one_dispatch(call):
    x = wg.array(sample((30, 40)))
    with counted() as counts:
        _found = _run(call)(wg, x)
    assert counts["dispatches"] == 1


def test_a_bad_index_writes_nothing():
    x = wg.zeros(5)
    with pytest.raises(IndexError):
        wg.put(x, wg.arange(3) * 3, 1)
    assert not x.any()


def test_host_dtypes_mix_with_device_indices():
    letters, picks = numpy.array(list("abc")), wg.array([2, 0])
    assert wg.take(letters, picks).tolist() == ["c", "a"]
    assert wg.delete(letters, picks).tolist() == ["b"]
    assert wg.select([picks > 0], ["yes"], "no").tolist() == ["yes", "no"]


def test_subok_keeps_a_mask(allow_fallback):
    masked = numpy.ma.array([1, 2], mask=[True, False])
    assert wg.ones_like(masked).tolist() == wg.array(masked - 1, subok=True).tolist() == [None, 1]


def test_vectorize_reads_once_and_has_no_derivative():
    x, step = wg.array(sample(10_000)) + 1, wg.vectorize(lambda value: float(value > 1))
    with counted() as counts:
        found = step(x)
    assert (counts["downloads"], counts["host_fallbacks"]) == (1, 0)
    assert_same(found, (numpy.asarray(x) > 1).astype(float))
    with pytest.raises(wg.HostFallbackError, match="derivative"):
        wg.grad(lambda x: step(x).sum())(x)


def _in_a_block(np, x):
    with np.nditer(x.T[::-1], op_flags=["readwrite"]) as items:
        for number, item in enumerate(items):
            item[...] += number


def _breaking_off(np, x):
    items = np.nditer(x, op_flags=["writeonly"], order="F")
    for item in items:
        item[...] = items.iterindex
        if items.iterindex == 3:
            break
    x += 1


def _buffered(np, x):
    flags = {"op_flags": [["readonly"], ["writeonly"]], "op_dtypes": "float64"}
    with np.nditer([x[0], x[1]], ["buffered", "external_loop"], casting="unsafe", **flags) as items:
        for source, target in items:
            target[...] = source * 2


def _writing_both_ways(np, x):
    items = np.nditer(x, flags=["multi_index"], op_flags=["readwrite"])
    while not items.finished:
        if items.iterindex % 2:
            items[0] = 7
        else:
            x[items.multi_index] = 9
        items.iternext()


def _reading_both_ways(np, x):
    for number, item in enumerate(np.nditer(x, op_flags=["readwrite"])):
        item[...] += x.sum()
        x.flat[(number + 1) % x.size] += float(item)


def _left_open(np, x):
    next(np.nditer(x, op_flags=["readwrite"]))[...] = 5


@pytest.mark.parametrize(
    "loop",
    [_in_a_block, _breaking_off, _buffered, _writing_both_ways, _reading_both_ways, _left_open],
)
def test_nditer_writes_back(loop, either):
    check(lambda np, x: loop(np, x) or x, sample((2, 3), "int8").astype("f4"))
    if loop is not _reading_both_ways:  # its sums would be rounded in another order
        check(lambda np, x: loop(np, x) or x, sample((2, 3)))


def test_nditer_keeps_its_array_beside_other_loans():
    x = wg.zeros(3)
    for element in wg.nditer(x, op_flags=["readwrite"]):
        loan = numpy.asarray(x)
        x += 1
        element[...] *= 2
    assert x.tolist() == loan.tolist() == [4, 5, 6]


def test_resize_refuses_to_leave_a_view_behind(either):
    x = wg.arange(4)
    alias, view = x, x[1:].reshape(3, 1)
    with pytest.raises(ValueError, match="has views"):
        x.resize(6)
    x.resize(2, 2)
    view[0] = 7
    del view
    x.resize(5)
    assert alias.tolist() == [0, 7, 2, 3, 0]


@pytest.mark.parametrize("mode", ["constant", "edge", "wrap", "reflect", "symmetric"])
def test_pad_takes_one_dispatch(mode):
    host, widths = sample((5, 9, 7), "float32"), ((4, 0), (0, 0), (2, 3))
    x = wg.array(host)[::-1, ::2]
    with counted() as work:
        assert_same(wg.pad(x, widths, mode), numpy.pad(host[::-1, ::2], widths, mode))
    assert work["dispatches"] == 1


def test_gradient_along_all_axes_takes_one_dispatch():
    host = sample((2, 9, 7), "float32")
    x = wg.array(host)[:, ::-2]
    with counted() as work:
        found = wg.gradient(x, 2, 0.3, -1.5)
        wg.synchronize()
    assert work["dispatches"] == 1
    assert_same(found, numpy.gradient(host[:, ::-2], 2, 0.3, -1.5))
