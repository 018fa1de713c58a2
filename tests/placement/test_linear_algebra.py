"""Large products and factorisations of emulated float64 run where they are cheaper."""

import numpy
import pytest
from placements import placement
from sides import forced
from support import assert_same, counted, sample

import wgarray as wg
from wgarray._core.policy import policy
from wgarray._numpy.linalg import placement as rule
from wgarray._placement.linear_algebra import DISCRETE, INTEGRATED, METHODS, product_prices

pytestmark = [pytest.mark.usefixtures("auto"), pytest.mark.native_only]

N = 72  # The host keeps a copy of any smaller matrix.


@pytest.fixture
def device_class(auto, monkeypatch):
    """Return a function that sets the device's speeds. Matrices of order N then count as large."""
    policy.limit, policy.wait_price = 100, 1.0  # `auto` restores them
    return lambda speeds: monkeypatch.setattr(rule, "device_speeds", lambda device: speeds)


def on_device(host):
    with forced():
        return wg.array(host)


def positive(dtype="float64"):
    a = sample((N, N), dtype)
    return a @ a.conj().T / N + numpy.eye(N, dtype=dtype)


FACTORISATIONS = {
    **{name: lambda np, a, name=name: getattr(np.linalg, name)(a) for name in METHODS},
    "solve": lambda np, a: np.linalg.solve(a, b=a[0]),
    "lstsq": lambda np, a: np.linalg.lstsq(a, a[:, :2])[0],
    "svdvals": lambda np, a: np.linalg.svdvals(a),
}
PRODUCTS = {
    "matmul": lambda np, a: a[::-1] @ a.T,
    "stacks": lambda np, a: a.reshape(2, 1, 36, N) @ a.reshape(2, N, 36),
    "dot": lambda np, a: np.dot(a, a.reshape(2, N, 36)),
    "tensordot": lambda np, a: np.tensordot(a, a, ([0], [1])),
    "in place": lambda np, a: a.copy().__imatmul__(a),
    "einsum": lambda np, a: np.einsum("ij,jk->ik", a, a),
}


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("name", FACTORISATIONS)
def test_a_laptop_leaves_factorisations_to_lapack(name, dtype, device_class):
    device_class(INTEGRATED)
    host = positive(dtype)
    a = on_device(host)
    with counted() as counts:
        found = FACTORISATIONS[name](wg, a)
    assert (counts["dispatches"], counts["downloads"], counts["host_fallbacks"]) == (0, 1, 0)
    want = FACTORISATIONS[name](numpy, host)
    for got, value in zip(*(x if isinstance(x, tuple) else [x] for x in (found, want))):
        numpy.testing.assert_array_equal(numpy.array(got), value)
        assert got.strides == value.strides or not value.ndim


@pytest.mark.parametrize("name", PRODUCTS)
def test_a_laptop_leaves_products_to_blas(name, device_class):
    device_class(INTEGRATED)
    host = sample((N, N), "int8").astype(float)
    a = on_device(host)
    with counted() as counts:
        found = PRODUCTS[name](wg, a)
    assert counts["host_operations"] >= 1 and counts["host_fallbacks"] == 0
    assert_same(found, PRODUCTS[name](numpy, host))
    assert found.strides == PRODUCTS[name](numpy, host).strides


def test_results_stay_on_the_host_until_the_device_needs_them(device_class):
    device_class(INTEGRATED)
    a = on_device(positive())
    with counted() as counts:
        found = wg.linalg.inv(wg.dot(a, a) @ a)
    assert (counts["downloads"], counts["uploads"], counts["dispatches"]) == (1, 0, 0)
    assert_same(
        found + 0, numpy.linalg.inv(positive() @ positive() @ positive()), scaled_atol=1e-13
    )


def host_operations(function, *arrays):
    with counted() as counts:
        function(*arrays)
    return counts["host_operations"]


def test_other_work_stays_on_the_device(device_class):
    a, single = on_device(positive()), on_device(positive("float32"))
    device_class(None)
    assert host_operations(lambda: (a @ a, wg.linalg.inv(a))) == 0
    device_class(DISCRETE)
    assert host_operations(lambda: a @ a) == 0
    device_class(INTEGRATED)
    assert host_operations(lambda: (single @ single, wg.linalg.inv(single), a @ a[0])) == 0
    corner = on_device(numpy.ones((2000, 2000)))[:N, :N]  # All of its array would be fetched.
    assert host_operations(lambda: corner @ corner) == 0
    assert host_operations(wg.linalg.inv, on_device(numpy.full((N, N), numpy.nan))) == 0
    with placement("device"):
        assert host_operations(lambda: (a @ a, wg.linalg.inv(a))) == 0


def test_a_huge_view_of_little_memory_is_not_copied_for_blas(device_class, monkeypatch):
    device_class(INTEGRATED)
    monkeypatch.setattr(rule, "MAX_COPIED_BYTES", N * N * 8 - 1)
    monkeypatch.setattr(rule, "matmul", lambda a, b: "device")
    a = on_device(positive())
    windows = wg.lib.stride_tricks.sliding_window_view(a.ravel()[: 2 * N - 1], N)
    for view in wg.broadcast_to(a[0], (N, N)), wg.broadcast_to(a[:, :1], (N, N)), windows:
        assert rule.placed_matmul(view, a) == rule.placed_matmul(a, view) == "device"
    for view in a[::-1], a.T, wg.broadcast_to(a, (3, N, N)), windows[1:]:
        assert host_operations(rule.placed_matmul, view, a) == 1


def test_float64_that_a_probe_turns_off_is_priced_as_emulated(stream, monkeypatch):
    monkeypatch.setattr(stream, "target", stream.target._replace(float64=False))
    assert rule.device_speeds.__wrapped__(stream.device) is not None


@pytest.mark.slow
def test_nothing_inside_a_transform_goes_to_the_host(device_class, monkeypatch):
    device_class(INTEGRATED)
    monkeypatch.setattr(rule, "_on_host", lambda *_: pytest.fail("the host was given large work"))
    a = on_device(positive()[:17, :17])

    def function(x):
        return wg.linalg.eigh(x)[0].sum() + wg.linalg.det(x) + wg.linalg.inv(a @ a).sum()

    jitted = wg.jit(function)
    jitted(a), jitted(a), wg.grad(function)(a), wg.vmap(function)(a[None])


def test_errors_are_those_of_numpy(device_class):
    device_class(INTEGRATED)
    with pytest.raises(numpy.linalg.LinAlgError, match="Singular"):
        wg.linalg.inv(on_device(numpy.zeros((N, N))))
    with pytest.raises(ValueError, match="mismatch"):
        wg.linalg.solve(on_device(positive()), numpy.ones(3))
    with pytest.raises(ValueError, match="broadcast"):
        on_device(numpy.ones((2, N, N))) @ on_device(numpy.ones((3, N, N)))


@pytest.mark.parametrize(
    "name, shapes, on_discrete, on_integrated",
    [
        ("solve", [(2300, 2300), (2300,)], "host", "host"),
        ("solve", [(16_000, 16_000), (16_000,)], "device", "host"),
        ("solve", [(300, 300), (5000, 300, 1)], "device", "device"),
        ("inv", [(100_000, 3, 3)], "device", "device"),
        ("cholesky", [(2300, 2300)], "device", "host"),
        ("eigh", [(500, 500)], "host", "host"),
        ("svd", [(40_000, 600)], "device", "host"),
    ],
)
def test_the_prices_of_factorisations(name, shapes, on_discrete, on_integrated):
    for speeds, side in (DISCRETE, on_discrete), (INTEGRATED, on_integrated):
        host, device, _ = METHODS[name].prices(speeds, shapes, False)
        assert (host < device) == (side == "host")


def test_a_laptop_s_blas_wins_at_any_size():
    for n in 200, 20_000:
        host, device, _ = product_prices(INTEGRATED, 1, n, n, n, False)
        assert host < device / 2
