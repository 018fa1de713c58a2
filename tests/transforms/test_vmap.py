"""The interface of `vmap`."""

import numpy
import pytest
from support import assert_same, counted, sample

import wgarray as wg


def test_axes_and_trees():
    def f(p, s, *, k):
        return {"y": p["a"] * p["b"] + s + k, "same": p["b"] * 2}

    a, b, k = sample((2, 3), "int32"), sample(2, "int32"), sample(3, "int32")
    mapped = wg.vmap(f, ({"a": -1, "b": None}, None), {"y": 1, "same": None})
    found = mapped({"a": a, "b": wg.array(b)}, 5, k=k)
    assert_same([found["y"], found["same"]], [a * b[:, None] + 5 + k, b * 2])
    assert_same(wg.vmap(lambda: 1.0, axis_size=2)(), numpy.ones(2))


def test_nesting_and_closures():
    x, y = wg.arange(3), wg.arange(4)
    table = wg.vmap(lambda a: wg.vmap(lambda b: wg.stack([a * b, a]))(y))(x)
    assert table.tolist() == [[[a * b, a] for b in range(4)] for a in range(3)]


@pytest.mark.parametrize("size", [0, 1, 500])
def test_the_work_does_not_grow_with_the_batch(size):
    def f(x):
        y = wg.zeros(3, "f4")
        y[1:] = wg.sort(x)[:2]
        return y @ y

    host = sample((size, 5))
    x = wg.array(host)
    with counted() as counts:
        found = wg.vmap(f)(x)
    assert counts["dispatches"] < 8
    assert_same(found, (numpy.sort(host)[:, :2] ** 2).sum(1), rtol=1e-6)


def test_writes_reach_mapped_arguments():
    def bump(row, i):
        row[i] += 1

    for x in (wg.zeros((3, 2), int), numpy.zeros((3, 2), int)):
        wg.vmap(bump, (1, 0))(x, wg.array([2, 0]))
        assert x.tolist() == [[0, 1], [0, 0], [1, 0]]


def test_a_write_to_an_outside_array_raises_and_loses_nothing():
    total = wg.ones(2)
    for write in (total.__iadd__, lambda x: total.__setitem__(0, x)):
        with pytest.raises(wg.TracingError, match=r"test_vmap\.py.*map that array too"):
            wg.vmap(write)(wg.arange(3.0))
        assert total.tolist() == [1, 1]


@pytest.mark.parametrize("side", ["left", "right"])
def test_searching_a_row_for_each_element(side):
    rows = numpy.array([[0, 1, 1, 3, numpy.nan], [-2, -1, 0, 0, 5]], "f4")
    values = numpy.array([[1, numpy.nan, -1], [0, 9, -2]], "f4")
    want = numpy.stack([numpy.searchsorted(*pair, side) for pair in zip(rows, values)])
    assert_same(wg.vmap(lambda a, v: wg.searchsorted(a, v, side))(rows, values), want)


def test_each_element_draws_its_own_numbers():
    rng = wg.random.device_rng(1)
    draw = wg.vmap(wg.vmap(lambda _: rng.integers(0, 2**60, 2)))
    assert (
        len({*draw(wg.zeros((2, 3))).ravel().tolist(), *draw(wg.zeros((2, 3))).ravel().tolist()})
        == 24
    )


def test_a_gradient_passes_through_from_either_side():
    w, x = sample((4, 5)), sample((6, 4), seed=1)

    def loss(w, row):
        return ((row @ w) ** 2).sum() + wg.stop_gradient(row @ w).sum()

    each = 2 * x[:, :, None] * (x @ w)[:, None]
    assert_same(wg.vmap(wg.grad(loss), (None, 0))(w, x), each, scaled_atol=1e-6)
    assert_same(
        wg.grad(lambda w: wg.vmap(loss, (None, 0))(w, x).sum())(w), each.sum(0), scaled_atol=1e-6
    )


@pytest.mark.parametrize("outer", [lambda f: f, wg.jit])
@pytest.mark.parametrize("batch", [(0,), (3,), (2, 3)])
@pytest.mark.parametrize("narrow, wide", [("i1", "u2"), ("u1", "i8"), ("f4", "c8")])
def test_a_wider_view_of_slices_of_odd_length(narrow, wide, batch, outer):
    def f(row):
        seen = row[8:24].view(wide)
        before = seen[::-1] + 1
        seen[1:] = seen[:-1] * 2
        seen[[0]] = 3
        return before

    want = sample((*batch, 25), narrow)
    x, mapped = wg.array(want), f
    for _ in batch:
        mapped = wg.vmap(mapped)
    found = outer(mapped)(x)
    assert found.shape == (*batch, 16 * want.itemsize // found.itemsize)
    for index in numpy.ndindex(batch):
        assert_same(found[index], f(want[index]))
    assert_same(x, want)


def test_a_gradient_passes_through_a_wider_view():
    def f(row):
        pairs = row[:4].view("c16")
        pairs[1:] *= pairs[:1]
        return (row**2).sum()

    x = sample((3, 5), "float64")
    want = numpy.stack([numpy.asarray(wg.grad(lambda r: f(r * 1))(row)) for row in x])
    assert_same(wg.grad(lambda x: wg.vmap(f)(x * 1).sum())(x), want, rtol=1e-12)
    assert_same(wg.vmap(wg.grad(lambda r: f(r * 1)))(x), want, rtol=1e-12)


@pytest.mark.parametrize(
    "options, args, message",
    [
        ({}, (numpy.ones(2), numpy.ones(3)), "lengths"),
        ({}, (numpy.ones(2), 1.0), "cannot map axis 0"),
        ({"in_axes": None}, (1.0, 1.0), "nothing to map"),
        ({"in_axes": (0,)}, (numpy.ones(2),) * 2, "in_axes does not fit"),
        ({"out_axes": None}, (numpy.ones(2),) * 2, "differs along the batch"),
        ({"out_axes": 1}, (numpy.ones(2),) * 2, "out of bounds"),
    ],
)
def test_misuse(options, args, message):
    with pytest.raises(ValueError, match=message):
        wg.vmap(wg.add, **options)(*args)
