"""Fusion, reuse and plan caching, by counts that do not depend on the machine."""

import numpy
import pytest
from support import assert_same, check, counted, sample

import wgarray as wg


def stencil(u):
    return u[1:-1, 1:-1] + 0.1 * (
        u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_stencil_is_one_dispatch_with_numpy_s_bits(dtype):
    host = sample((130, 70), dtype)
    u = wg.array(host)
    with counted() as counts:
        result = stencil(u)
    assert counts["dispatches"] == 1 and counts["extra_bytes"] < 1.1 * host.nbytes
    assert_same(result, stencil(host))


def test_nested_stencils_are_not_recomputed():
    host = sample((200, 200))
    u = wg.array(host)
    with counted() as counts:
        for _ in range(10):
            u, host = stencil(u), stencil(host)
    assert counts["dispatches"] == 10 and counts["compiles"] <= 2
    assert_same(u, host)


def test_a_thousand_shapes_cost_a_handful_of_compiles():
    with counted() as counts:
        for n in range(1000):
            rows, columns = 2 + n % 40, 2 + n // 40
            x = wg.ones((rows, columns), "f4")
            y = x * n + wg.arange(columns, dtype="f4")
            assert float(y.max()) == n + columns - 1
    assert counts["compiles"] <= 6


@pytest.mark.parametrize("shape", [(500,), (500, 64), (20_000,)])
def test_recurrence_allocates_no_second_array(shape, stream):
    host = sample(shape)
    a, plans = wg.array(host), stream.plans.made
    with counted() as counts:
        for i in range(1, 500):
            a[i] = a[i - 1] * 0.5 + 1
            host[i] = host[i - 1] * numpy.float32(0.5) + 1
    assert counts["extra_bytes"] < host.nbytes / 2
    assert stream.plans.made - plans <= 4
    assert_same(a, host)


def test_whole_array_updates_reuse_their_buffer():
    x, y = wg.ones(100_000, "f4"), wg.ones(100_000, "f4") + 1
    with counted() as counts:
        x += y
        x = x * 2
        x[:] = x - 1
    assert (counts["extra_bytes"], counts["dispatches"]) == (0, 1)
    assert x.min() == x.max() == 5


def test_copy_moves_no_bytes_until_a_write():
    x = wg.arange(100_000, dtype="f4")
    with counted() as counts:
        y = x.copy()
    assert (counts["extra_bytes"], counts["dispatches"]) == (0, 0)
    y[0] = 7
    x[1] = 8
    assert (x[:2].tolist(), y[:2].tolist()) == ([0, 8], [7, 1])


def test_views_cost_nothing():
    x = wg.ones((40, 60), "f4")
    with counted() as counts:
        views = [x.T, x[::-2, 3:], x.reshape(2, -1, 3), wg.broadcast_to(x, (5, 40, 60))]
    assert (counts["extra_bytes"], counts["dispatches"]) == (0, 0)
    assert all(view.base is x for view in views)


def test_results_of_one_shape_share_a_kernel():
    x, v = wg.ones(5000, "f4"), wg.ones(5000, "f4") + 1
    with counted() as counts:
        v -= 0.25 * x
        x += v
        moving = x > 0
    assert counts["dispatches"] == 1
    assert moving.all() and x[0] == 2.75


def test_dead_work_is_dropped():
    x = wg.ones(100, "f4")
    with counted() as counts:
        wg.exp(x).sum()
    assert counts["dispatches"] == 0


def nbody(p):
    r = p[:, None] - p[None]
    return (r * (((r * r).sum(axis=-1) + 1e-3) ** -1.5)[..., None]).sum(axis=1)


def test_nbody_never_stores_its_differences():
    host = sample((300, 3))
    p = wg.array(host)
    with counted() as counts:
        forces = nbody(p)
    assert counts["extra_bytes"] < 1.2 * 300 * 300 * 4 and counts["dispatches"] <= 3
    assert_same(forces, nbody(host), scaled_atol=1e-5)


def test_automatic_flushes_do_not_store_them_either():
    p = wg.array(sample((200, 3)))
    with counted() as counts:
        for _ in range(150):
            p += 1e-9 * nbody(p)
    assert counts["submits"] > 1 and counts["extra_bytes"] < 1.5 * 200 * 200 * 4


def test_long_loop_settles_on_a_few_plans(stream):
    """409 operations to a pass is prime to any fixed flush length."""
    x, plans = wg.zeros(8, "i4"), stream.plans.made
    for _ in range(60):
        for k in range(204):
            x = (x + 1 if k % 7 else x ^ 1) - 1
        x = -x
    x.tolist()
    assert stream.plans.made - plans <= 6


def test_cached_plan_is_not_used_when_views_come_to_overlap():
    def shift(np, a):
        for start in (3000, 2000, 1, 0, 1500, 2500):
            a[start : start + 2000] += a[:2000]
            if np is wg:
                wg.flush()
        return a

    check(shift, sample(5000, "int32"))


def test_lazy_value_sees_its_operand_before_a_later_write():
    def program(np, a):
        earlier = a[:4] * 2
        a[:2] = 0
        return earlier + a[:4], a

    check(program, sample(8))


def test_fusion_changes_no_bit_of_a_sum():
    x = wg.array(sample((300, 700)))
    for axis in (None, 0, 1):
        stored = x * x + 1
        wg.flush()
        assert_same((x * x + 1).sum(axis), numpy.asarray(stored.sum(axis))[()])
