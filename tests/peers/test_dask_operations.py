"""dask.array on device chunks, beside the same call on NumPy's."""

import dask
import dask.array as da
import numpy as np
import pytest
from support import run_python

import wgarray as wg
from wgarray._array.core import Array

rng = np.random.default_rng(0)
GAPS = rng.normal(size=(12, 8))
GAPS[rng.random(GAPS.shape) < 0.15] = np.nan
INPUTS = {
    "x": (rng.normal(size=(12, 8)), (6, 4)),
    "y": (rng.normal(size=(12, 8)), (4, 8)),
    "gaps": (GAPS, (6, 4)),
    "tall": (rng.normal(size=(12, 4)), (6, 4)),
    "v": (rng.normal(size=12), 6),
    "n": (rng.integers(0, 8, 12), 6),
}


def assigned(x, key, value):
    x = x.copy()
    x[key] = value
    return x


def blur(u):
    return (np.roll(u, 1, 0) + u + np.roll(u, -1, 1)) / 3


def qr_product(tall):
    q, r = da.linalg.qr(tall)
    return q @ r


def svd_product(tall):
    u, s, v = da.linalg.svd(tall)
    return (u * s) @ v


# Each case names the inputs that it takes.
CASES = {
    "arithmetic": lambda x, y: (x + 2 * y) / (1 + x**2),
    "ufuncs": lambda x: da.exp(-abs(x)) + np.tanh(x),
    "two results": lambda x: da.modf(x)[1],
    "where": lambda x, y: da.where(x > y, x, 0),
    "clip": lambda x: x.clip(-0.5, 0.5).round(1),
    "astype": lambda x: (x * 9).astype("int16"),
    "complex": lambda x, y: (x + 1j * y).conj().imag,
    "isclose": lambda x, y: da.isclose(x, y, atol=1),
    "nan_to_num": lambda gaps: da.nan_to_num(gaps),
    "a NumPy operand": lambda x: x * np.arange(8),
    "sum": lambda x: x.sum(),
    "sum of rows": lambda x: x.sum(1, keepdims=True),
    "prod": lambda x: x.prod(0),
    "mean": lambda x: x.mean(),
    "mean of columns": lambda x: x.mean(0),
    "std": lambda x: x.std(),
    "var": lambda x: x.var(0, ddof=1),
    "moment": lambda x: da.moment(x, 3, axis=0),
    "min": lambda x: x.min(),
    "max": lambda x: x.max(0),
    "any": lambda x: (x > 1).any(0),
    "all": lambda x: (x > -9).all(),
    "nansum": lambda gaps: da.nansum(gaps),
    "nanmean": lambda gaps: da.nanmean(gaps, 0),
    "nanstd": lambda gaps: da.nanstd(gaps, 0),
    "nanmax": lambda gaps: da.nanmax(gaps, 0),
    "cumsum": lambda x: x.cumsum(0),
    "cumsum by tree": lambda x: x.cumsum(0, method="blelloch"),
    "nancumsum": lambda gaps: da.nancumsum(gaps, 0),
    "median": lambda x: da.median(x, 0),
    "nanmedian": lambda gaps: da.nanmedian(gaps, 0),
    "quantile": lambda x: da.quantile(x, 0.3, axis=0),
    "nanquantile": lambda gaps: da.nanquantile(gaps, 0.3, axis=0),
    "percentile": lambda v: da.percentile(v, [10, 50, 90]),
    "average": lambda x, y: da.average(x, 0, weights=abs(y)),
    "topk": lambda v: v.topk(3),
    "argtopk": lambda v: v.argtopk(3),
    "count_nonzero": lambda n: da.count_nonzero(n),
    "trace": lambda x: da.trace(x),
    "centred": lambda x: (x - x.mean()) / x.std(),
    "of scalars": lambda x, y: da.sqrt(abs(x.sum() * y.max())).astype("float32"),
    "stacked scalars": lambda x, y: da.stack([x.sum(), y.sum()]),
    "sum of a scalar": lambda x: x.sum().mean(),
    "reshaped scalar": lambda x: x.sum().reshape(1, 1),
    "slice": lambda x: x[1:11:2, ::-1],
    "element": lambda x: x[7, 5],
    "new axis": lambda x: x[None, 3, :, None],
    "empty slice": lambda x: x[:0],
    "list index": lambda x: x[[9, 0, 3, 3]],
    "device index": lambda x, n: x[n],
    "mask": lambda x: x[x > 0],
    "mask of rows": lambda x, v: x[v > 0],
    "vindex": lambda x: x.vindex[[0, 7, 11], [1, 5, 2]],
    "take": lambda x: da.take(x, [7, 1], axis=1),
    "set a slice": lambda x: assigned(x, np.s_[2:9, ::3], -1),
    "set to an array": lambda x, y: assigned(x, np.s_[2:9], y[:7]),
    "set by a list": lambda x: assigned(x, [1, 8], 5),
    "set by a mask": lambda x: assigned(x, x < 0, 0),
    "set by a host index": lambda x: assigned(x, da.arange(3, 9, chunks=4), 3),
    "rechunk": lambda x: x.rechunk((5, 3)),
    "reshape": lambda x: x.reshape(4, 3, 8).ravel(),
    "transpose": lambda x: x.T,
    "concatenate": lambda x, y: da.concatenate([x, y], 1),
    "stack": lambda x, y: da.stack([x, y], 1),
    "block": lambda x, y: da.block([[x, y], [y, x]]),
    "broadcast_to": lambda v: da.broadcast_to(v, (3, 12)),
    "roll": lambda x: da.roll(x, 3, 0),
    "rot90": lambda x: da.rot90(x),
    "repeat": lambda x: da.repeat(x, 2, 0),
    "tile": lambda v: da.tile(v, 2),
    "pad": lambda x: da.pad(x, 2),
    "pad by reflection": lambda x: da.pad(x, 2, "reflect"),
    "pad by the edge": lambda x: da.pad(x, 2, "edge"),
    "pad by the mean": lambda x: da.pad(x, 2, "mean"),
    "pad by a ramp": lambda x: da.pad(x, 2, "linear_ramp"),
    "delete": lambda v: da.delete(v, [2, 7], 0),
    "tril": lambda x: da.tril(x),
    "diag": lambda v: da.diag(v),
    "diagonal": lambda x: da.diagonal(x),
    "view": lambda x: x.view("int32"),
    "ones_like": lambda x: da.ones_like(x),
    "full_like": lambda x: da.full_like(x, 3),
    "meshgrid": lambda v: da.meshgrid(v, v)[0],
    "diff": lambda x: da.diff(x, axis=0),
    "gradient": lambda x: da.gradient(x, axis=0),
    "coarsen": lambda x: da.coarsen(np.sum, x, {0: 2, 1: 2}),
    "windows": lambda v: da.lib.stride_tricks.sliding_window_view(v, 3),
    "matmul": lambda x, y: x @ y.T,
    "dot": lambda x, v: v.dot(x),
    "tensordot": lambda x, y: da.tensordot(x, y, 2),
    "einsum": lambda x, y: da.einsum("ij,ik->jk", x, y),
    "outer": lambda v: da.outer(v, v),
    "cov": lambda x: da.cov(x),
    "corrcoef": lambda x: da.corrcoef(x),
    "norm": lambda x: da.linalg.norm(x),
    "qr": qr_product,
    "svd": svd_product,
    "singular values": lambda tall: da.linalg.svd(tall)[1],
    "cholesky": lambda tall: da.linalg.cholesky(tall.T @ tall),
    "fft": lambda y: da.fft.fft(y),
    "rfft and back": lambda y: da.fft.irfft(da.fft.rfft(y)),
    "fft2": lambda x: da.fft.fftshift(da.fft.fft2(x.rechunk(-1))),
    "histogram": lambda x: da.histogram(x, 5, (-2, 2))[0],
    "weighted histogram": lambda x: da.histogram(x, [-2, 0, 1], weights=abs(x))[0],
    "bincount": lambda n: da.bincount(n, minlength=8),
    "digitize": lambda x: da.digitize(x, np.array([-1, 0, 1])),
    "searchsorted": lambda v: da.searchsorted(abs(v).cumsum(0), v + 3),
    "isin": lambda n: da.isin(n, [1, 2, 5]),
    "compress": lambda v: da.compress(v > 0, v),
    "choose": lambda n, v: da.choose(n % 2, [v, -v]),
    "select": lambda x, y: da.select([x > 1, y > 0], [x, y]),
    "unravel_index": lambda n: da.unravel_index(n, (2, 4))[1],
    "map_blocks": lambda x: x.map_blocks(lambda block: np.sort(block, 0)),
    "blockwise": lambda x: da.blockwise(lambda b: b.sum(1), "i", x, "ij", concatenate=True),
    "apply_along_axis": lambda x: da.apply_along_axis(np.sum, 0, x),
    "apply_gufunc": lambda y: da.apply_gufunc(lambda b: b.max(-1), "(i)->()", y),
    "map_overlap": lambda x: x.map_overlap(blur, 1, boundary="none"),
    "map_overlap, periodic": lambda x: x.map_overlap(blur, 1, boundary="periodic"),
    "map_overlap, reflected": lambda x: x.map_overlap(blur, 1, boundary="reflect"),
    "map_overlap, nearest": lambda x: x.map_overlap(blur, 1, boundary="nearest"),
    "map_overlap, constant": lambda x: x.map_overlap(blur, 1, boundary=0),
}

# These read sizes, or values that they check or branch on.
READING = {
    "std", "centred", "percentile", "device index", "mask", "mask of rows", "compress",
    "svd", "singular values", "cholesky", "digitize", "choose", "bincount", "unravel_index",
}  # fmt: skip

# Dask itself makes NumPy's chunks for these: it uses records, SciPy, or arrays of its own.
LEAVING = {
    "argmax": lambda x: x.argmax(),
    "argmin": lambda x: x.argmin(0),
    "nanargmax": lambda gaps: da.nanargmax(gaps, 0),
    "insert": lambda v: da.insert(v, 3, 1.5, 0),
    "lstsq": lambda tall, v: da.linalg.lstsq(tall, v)[0],
    "solve": lambda tall: da.linalg.solve(tall.T @ tall, tall[0].to_backend("numpy")),
    "inv": lambda tall: da.linalg.inv(tall.T @ tall),
    "histogram2d": lambda v: da.histogram2d(v, -v, 3, [(-2, 2), (-2, 2)])[0],
    "unique": lambda n: da.unique(n),
    "unique counts": lambda n: da.unique(n, return_counts=True)[1],
    "nonzero": lambda x: da.nonzero(x > 0)[1],
}


def computed(x):
    """Return a device array with no host copy, so that a read of it is counted."""
    return wg.asarray(x) + 0


def build(case, convert):
    names = case.__code__.co_varnames[: case.__code__.co_argcount]
    return case(*(da.from_array(convert(INPUTS[name][0]), INPUTS[name][1]) for name in names))


def assert_as_numpy(found, case):
    expected = build(case, np.asarray).compute()
    np.testing.assert_allclose(np.asarray(found), expected, rtol=1e-12, atol=1e-13, strict=True)


@pytest.mark.parametrize("name", CASES)
def test_operation_stays_on_the_device(name):
    lazy = build(CASES[name], computed)
    wg.reset_stats()
    found, *chunks = dask.compute(lazy, *lazy.to_delayed().flat, scheduler="threads")
    assert wg.stats()["downloads"] == 0 or name in READING
    assert all(isinstance(x, Array) for x in (found, *chunks))
    assert_as_numpy(found, CASES[name])


@pytest.mark.parametrize("name", LEAVING)
def test_operation_that_dask_takes_to_the_host_is_right_and_can_come_back(name):
    found = build(LEAVING[name], computed).to_backend("wgarray").compute(scheduler="threads")
    assert isinstance(found, Array)
    assert_as_numpy(found, LEAVING[name])


SOLVE = """
import dask.array as da, wgarray as wg
a, b = (da.from_array(wg.asarray(x)) for x in ([[2.0, 0], [0, 4]], [2.0, 2]))
print(da.linalg.solve(a, b).compute().tolist())
"""


def test_solve_takes_device_chunks_on_the_right_unless_scipy_dispatches():
    plain = run_python("-c", SOLVE, SCIPY_ARRAY_API=None, WGARRAY_FALLBACK=None)
    assert plain.stdout.strip() == "[1.0, 0.5]", plain.stderr
    assert "TypeError: Multiple namespaces" in run_python("-c", SOLVE).stderr


def test_assignment_through_a_chunked_index_needs_it_on_the_host():
    def case(x, n):
        return assigned(x, n.to_backend("numpy"), 3)

    assert_as_numpy(build(case, computed).compute(), case)
    with pytest.raises(IndexError):
        build(lambda x, n: assigned(x, n, 3), computed).compute()


@pytest.mark.parametrize("module", [np, wg])
def test_store(module):
    target = module.zeros((12, 8))
    da.store(build(lambda x: 2 * x, computed), target)
    np.testing.assert_array_equal(np.asarray(target), 2 * INPUTS["x"][0])


def test_operators_between_the_two_kinds_of_array_give_dask_arrays():
    x, lazy = wg.arange(6.0), da.arange(6.0, chunks=3)
    for found in (x + lazy, lazy + x, np.add(x, lazy), wg.add(x, lazy), lazy * x[2], x[2] * lazy):
        assert isinstance(found, da.Array)
        assert wg.is_wgarray(found.compute())
        assert found.compute().tolist() == [0, 2, 4, 6, 8, 10]


def test_from_array_keeps_the_values_that_it_was_given():
    x = wg.zeros(6)
    before = da.from_array(x, 3)
    x += 1
    assert (da.from_array(x, 3) - before).sum().compute() == 6


def test_pending_chunks_do_not_pile_up():
    """Tasks return before their work has run, yet only a few chunks are ever stored at once."""
    chunk = np.ones(1 << 20, "float32")
    x = da.stack([da.from_array(chunk, name=f"chunk-{n}") for n in range(128)])
    wg.reset_stats()
    before = wg.stats()["bytes_in_use"]
    assert (x.to_backend("wgarray") * 2).max().compute(num_workers=2) == 2
    assert wg.stats()["peak_bytes"] - before < x.nbytes / 3
