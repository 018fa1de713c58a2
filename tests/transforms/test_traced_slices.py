"""Slices of a fixed length at a traced start, and traced rows, beside NumPy's."""

import contextlib

import numpy
import pytest
from support import assert_same, counted, sample

import wgarray as wg
from wgarray._core.links import links

pytestmark = pytest.mark.native_only

HOST = sample((7, 6), "float32")
KEYS = {
    "after": lambda i: numpy.s_[i : i + 2],
    "around": lambda i: numpy.s_[i - 1 : i + 2],
    "before": lambda i: numpy.s_[i - 2 : i],
    "blocks": lambda i: numpy.s_[i * 3 : (i + 1) * 3],
    "mirrored": lambda i: numpy.s_[-i - 2 : -i],
    "rounded": lambda i: numpy.s_[i // 2 * 2 : 2 + 2 * (i // 2)],
    "stepped": lambda i: numpy.s_[i : i + 6 : 2],
    "backwards": lambda i: numpy.s_[i + 2 : i : -1],
    "backwards in steps": lambda i: numpy.s_[i : i - 4 : -3],
    "columns": lambda i: numpy.s_[..., None, i : i + 2],
    "both axes": lambda i: numpy.s_[i : i + 2, i + 1 : i + 4],
    "beside an integer": lambda i: numpy.s_[i % 5, i : i + 2],
    "beside an array": lambda i: numpy.s_[i : i + 2, [3, 0, 3]],
    "beside a mask": lambda i: numpy.s_[HOST[:, 0] > 0, i : i + 2],
}


def read(x, key):
    return x[key].copy()


def assign(x, key):
    x[key] = 2 * x[key][::-1]
    return x


def fill(x, key):
    x[key] = 5
    return x


def add(x, key):
    x[key] += 1
    return x


def fitting(key):
    """Return the starts at which a slice has its full length, and then some others."""
    sizes = {i: HOST[key(i)].size for i in range(-10, 11)}
    full = [i for i, size in sizes.items() if size == max(sizes.values())]
    return full, [i for i in sizes if i not in full]


@pytest.mark.parametrize("name", KEYS)
@pytest.mark.parametrize("use", [read, assign, add])
def test_every_start_gives_numpys_value_or_raises(name, use):
    key = KEYS[name]
    f, (full, others) = wg.jit(lambda x, i: use(x, key(i))), fitting(key)
    for i in full:
        assert_same(f(wg.array(HOST), wg.asarray(i)), use(HOST.copy(), key(i)))
    for i in others:
        with pytest.raises(IndexError, match=r"traced start.*test_traced_slices\.py"):
            f(wg.array(HOST), wg.asarray(i)).tolist()
    with contextlib.suppress(IndexError):  # a second slice may have failed too
        wg.synchronize()


@pytest.mark.parametrize("name", ["around", "beside an array", "beside an integer"])
@pytest.mark.parametrize("use", [read, assign, fill, add])
def test_batched_starts(name, use, either):
    key = KEYS[name]
    starts = fitting(key)[0]
    want = numpy.stack([use(HOST.copy(), key(i)) for i in starts])
    f = wg.vmap(lambda i: use(wg.array(HOST), key(i)))
    assert_same(f(wg.array(starts)), want)
    assert_same(wg.jit(f)(wg.array(starts)), want)
    rows = wg.array([HOST] * len(starts))
    assert_same(wg.vmap(lambda x, i: use(x, key(i)))(rows, wg.array(starts)), want)


def test_a_batched_start_that_does_not_fit():
    with pytest.raises(IndexError, match="length 2"):
        wg.vmap(lambda i: wg.arange(5)[i : i + 2])(wg.array([0, 4])).tolist()


def test_derivatives_through_a_loop():
    def energy(loop, x):
        def step(i, u):
            u[i : i + 2] += wg.sin(u[i - 1 : i + 2]).sum(0) * x[i : i + 1]
            u[:, i - 1 : i + 1] = u[:, i : i + 2] * 0.5
            return u

        return (loop(1, 4, step, x) ** 2).sum()

    def unrolled(lower, upper, step, x):
        x = x.copy()
        for i in range(lower, upper):
            x = step(i, x)
        return x

    x = wg.array(HOST)
    for derivative in wg.grad, lambda f: lambda x: wg.jvp(f, (x,), (x,))[1]:
        want = numpy.array(derivative(lambda x: energy(unrolled, x))(x))[()]
        assert_same(derivative(lambda x: energy(wg.fori_loop, x))(x), want, scaled_atol=1e-6)


def test_starts_of_any_origin():
    x, starts, width = wg.arange(10), wg.array([4, 1]), wg.int32(2)
    found = wg.scan(lambda _, i: (None, x[i : i + 2]), None, starts)[1]
    assert found.tolist() == [[4, 5], [1, 2]]
    assert wg.jit(lambda s: x[s[1] : s[1] + 2])(starts).tolist() == [1, 2]
    assert wg.jit(lambda k: x[starts[k] : starts[k] + 2])(wg.asarray(0)).tolist() == [4, 5]
    assert wg.jit(lambda i: x[i : i + wg.int32(2)])(numpy.uint8(3)).tolist() == [3, 4]
    assert wg.jit(lambda i: x[i.astype("i4") : i + 1])(numpy.uint64(3)).tolist() == [3]
    assert wg.vmap(lambda i: x[i * width : (i + 1) * width])(starts).tolist() == [[8, 9], [2, 3]]


def test_bounds_that_overflow_raise():
    f = wg.jit(lambda i: wg.arange(300)[i : i + 2])
    assert f(numpy.uint8(253)).tolist() == [253, 254]
    with pytest.raises(IndexError):
        f(numpy.uint8(254)).tolist()


def changed_between(x, i, j):
    i = wg.array(i)
    stop = i + 2
    i[...] = j
    return x[i:stop]


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i, j: x[i:],
        lambda x, i, j: x[i:4],
        lambda x, i, j: x[i : j + 1],
        lambda x, i, j: x[i : 2 * i + 1],
        lambda x, i, j: x[i * j : (i + 1) * j],
        lambda x, i, j: x[i : i - 1],
        lambda x, i, j: x[i : i + 2 : j],
        lambda x, i, j: x[i : wg.minimum(i + 2, 4)],
        changed_between,
    ],
)
def test_a_length_that_may_vary_is_refused(function):
    x, i = wg.arange(5), wg.asarray(1)
    j = i.copy()
    calls = [
        lambda: wg.jit(lambda: function(x, i, j))(),
        lambda: wg.vmap(function, (None, 0, 0))(x, wg.array([1]), wg.array([1])),
    ]
    for call in calls:
        with pytest.raises(wg.TracingError, match="a value is read"):
            call()


def test_a_slice_that_never_fits_raises_at_the_call():
    with pytest.raises(IndexError, match=r"length 6.*size 5"):
        wg.jit(lambda i: wg.arange(5)[i : i + 6])(wg.asarray(0))


def chained(x, i):
    x[i][0] = 1
    x[i : i + 2][1][i : i + 2] *= 3
    x.T[i].fill(2)


def swapped(x, i):
    x[i], x[i + 1] = x[i + 1], x[i]  # as these are views, both rows end up equal


def read_later(x, i):
    window, row = x[i : i + 2], x[i]
    x[1:3] += 1
    window[:, 0] = 9
    x[6] = row
    x *= 2
    x[4:6] = window


def stored_elsewhere(x, i):
    row = x[i]
    row += 1
    x[6] = row
    x[i] = row[::-1]
    x[i + 1] = row


def transposed(x, i):
    block = x[i : i + 2, i : i + 2]
    x[i : i + 2, i : i + 2] = block.T
    x.T[i : i + 3] += block[0, 1]


def across_a_loop(x, i):
    row = x[i]

    def step(k, _):
        x[k] += row
        row[k] = 0.5

    if isinstance(x, numpy.ndarray):
        step(0, None), step(1, None), step(2, None)
    else:
        wg.fori_loop(0, 3, step, None)
    x[6] = row


@pytest.mark.parametrize(
    "change", [chained, swapped, read_later, stored_elsewhere, transposed, across_a_loop]
)
def test_traced_rows_and_slices_are_views(change):
    def changed(x, i):
        x = x.copy()
        change(x, i)
        return x

    def slope(i):
        """Return the gradient of the sum, which is linear, from NumPy's results."""
        units = numpy.eye(HOST.size, dtype="f4").reshape(-1, *HOST.shape)
        sums = numpy.array([changed(unit, i).sum() for unit in units])
        return (sums - changed(0 * HOST, i).sum()).reshape(HOST.shape)

    x, want = wg.array(HOST), numpy.stack([changed(HOST, i) for i in (1, 2)])
    assert_same(wg.jit(changed)(x, numpy.int64(1)), want[0])
    assert_same(wg.vmap(changed)(wg.stack([x, x]), wg.array([1, 2])), want)
    gradient = wg.jit(wg.grad(lambda x, i: changed(x, i).sum()))
    assert_same(gradient(x, numpy.int64(1)), slope(1))
    assert not links


def test_a_batched_row_follows_small_writes_to_an_array_from_outside(either):
    x = wg.zeros((3, 2))

    def f(i):
        row = x[i]
        for _ in range(100):
            x[1, 0] += 1
        return row

    assert wg.vmap(f)(wg.arange(2)).tolist() == [[0, 0], [100, 0]]


def test_a_traced_row_is_as_writeable_as_its_array_and_take_copies():
    def taken(x, i):
        x.take(i, 0)[...] = 1
        wg.take(x, i, 1)[...] = 1
        x[wg.array(i)][...] = 1

    x = wg.zeros((2, 2))
    wg.jit(taken)(x, numpy.int64(1))
    assert not x.any()
    with pytest.raises(ValueError, match="read-only"):
        wg.jit(lambda i: wg.broadcast_to(x, (2, 2, 2))[i].fill(1))(numpy.int64(1))


def test_a_write_and_its_gradient_touch_only_the_window():
    x, i = wg.zeros(100_000, "f4"), wg.asarray(7)
    step = wg.jit(lambda x, i: add(x, numpy.s_[i : i + 2]).size)
    step(x, i)
    with counted() as counts:
        step(x, i)
    assert counts["extra_bytes"] < 4096 and counts["downloads"] == 0
    with counted() as counts:
        wg.jit(wg.grad(lambda x, i: x[i : i + 50].sum()))(x, i)
    assert counts["dispatches"] <= 3  # nothing is sorted


WINDOWS = {
    "row": lambda x, i: x[i],
    "rows": lambda x, i: x[i : i + 2],
    "column": lambda x, i: x[:, i],
    "reversed row": lambda x, i: x[i, ::-1],
    "patch": lambda x, i: x[i : i + 2, i : i + 3],
    "row of a patch": lambda x, i: x[i : i + 2, i : i + 3][1],
    "traced row of a patch": lambda x, i: x[i : i + 2, i : i + 3][i],
    "traced rows of a patch": lambda x, i: x[i : i + 3, i : i + 3][i : i + 2],
    "transposed patch": lambda x, i: x.T[i : i + 2, i : i + 3],
    "transposed rows": lambda x, i: x[i : i + 2].T,
}
VIEWS_OR_COPIES = [
    lambda np, x: x.ravel(),
    lambda np, x: x.ravel("A"),
    lambda np, x: x.ravel("K"),
    lambda np, x: x.reshape(-1),
    lambda np, x: x.reshape(-1, order="F"),
    lambda np, x: x.reshape(1, *x.shape),
    lambda np, x: np.ascontiguousarray(x),
    lambda np, x: np.asfortranarray(x),
    lambda np, x: x.astype(x.dtype, order="C", copy=False),
]


@pytest.mark.parametrize("window", WINDOWS.values(), ids=WINDOWS)
def test_a_traced_view_is_copied_just_where_numpy_s_would_be(window):
    def run(np, x, i):
        part = window(x, i)
        made = [make(np, part) for make in VIEWS_OR_COPIES]
        x[...] = -x
        return made, [part.flags.c_contiguous, part.flags.f_contiguous]

    found, flags = wg.jit(lambda x, i: run(wg, x, i))(wg.array(HOST), numpy.int64(1))
    wanted, its_flags = run(numpy, HOST.copy(), 1)
    assert [x.tolist() for x in found] == [x.tolist() for x in wanted] and flags == its_flags


def test_a_write_to_a_flattened_patch_leaves_the_image_alone():
    image = wg.array(HOST)

    def centred(i):
        patch = image[i : i + 2, i : i + 2].ravel()
        patch -= patch[0]
        return patch

    wanted = [HOST[i : i + 2, i : i + 2].ravel() - HOST[i, i] for i in range(3)]
    assert_same(wg.vmap(centred)(wg.arange(3)), numpy.array(wanted))
    assert_same(image, HOST)


def test_a_traced_view_may_share_memory_with_its_array():
    x, i = wg.array(HOST), numpy.int64(1)
    assert wg.jit(lambda x, i: wg.may_share_memory(x[i], x[0]))(x, i)
    assert not wg.jit(lambda x, i: wg.shares_memory(x[i], x.copy()))(x, i)
    with pytest.raises(wg.TracingError, match="may_share_memory"):
        wg.jit(lambda x, i: wg.shares_memory(x[i], x[0]))(x, i)


def test_a_traced_view_with_gaps_cannot_be_given_other_strides():
    restrided = wg.lib.stride_tricks.as_strided
    x, i = wg.array(HOST), numpy.int64(1)
    assert_same(wg.jit(lambda i: restrided(x[i : i + 2], (2, 2), x.strides))(i), HOST[1:3, :2])
    with pytest.raises(wg.TracingError, match="sliding_window_view"):
        wg.jit(lambda i: restrided(x[i : i + 5, :2], (2, 2), x.strides))(i)
