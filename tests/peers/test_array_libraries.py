"""array-api-extra, einops, opt_einsum, xarray and DLPack."""

import array_api_extra as xpx
import einops
import einops.array_api
import numpy
import opt_einsum
import pytest
import xarray
from support import assert_same, counted, run_python, sample

import wgarray as wg

T = sample((4, 6, 8), "f8")
LIBRARIES = {"xpx": xpx, "einops": einops, "opt_einsum": opt_einsum}

CALLS = [
    "xpx.at(t, 1).set(5.0, copy=True)", "xpx.at(t, t > 0).add(1.0)", "xpx.at(t.sum(), ()).add(1)",
    "xpx.at(xp.broadcast_to(t[0, 0], (2, 8)), 0).set(0.0)", "xpx.pad(t, 2)", "xpx.cov(t[0])",
    "xpx.isclose(t, t + 1e-7)", "xpx.kron(t[0], t[1])", "xpx.sinc(t)", "xpx.nunique(t > 0)",
    "xpx.atleast_nd(t, ndim=5)", "xpx.create_diagonal(t[0])", "xpx.nan_to_num(t)",
    "xpx.one_hot(t.argmax(0), 4)", "xpx.setdiff1d(t[0, 0], t[0, 0, :3])",
    "xpx.apply_where(t > 0, t, xp.sqrt, fill_value=0.0)",
    "xpx.lazy_apply(numpy.tanh, t, as_numpy=True)",
    "einops.rearrange(t, 'a (b c) d -> (d a) b c', c=2)",
    "einops.rearrange([t, t], 'n a b c -> a (n b) c')",
    *(f"einops.reduce(t, 'a (b 2) c -> b a', '{x}')" for x in ("sum", "mean", "max", "prod")),
    "einops.repeat(t, 'a b c -> a (b 2) 3 c')",
    "einops.einsum(t, t, 'a row c, a other c -> row other')",
    "einops.unpack(*einops.pack([t, t[:, 0]], 'a * c'), 'a * c')[1]",
    "einops.array_api.rearrange(t, 'a b c -> c (a b)')",
    "einops.array_api.reduce(t, 'a b c -> c', 'min')",
    "opt_einsum.contract('abc,dbc,def->af', t, t, t)",
    "opt_einsum.contract('aab,cb->bc', t[:, :4], t[0])",
    "opt_einsum.contract_expression('ab,cb,cd->ad', (6, 8), (6, 8), (6, 8))(*t[:3])",
]  # fmt: skip


@pytest.mark.parametrize("call", CALLS)
def test_call(call):
    got, want = (
        eval(call, LIBRARIES | {"numpy": numpy, "xp": xp, "t": xp.array(T)}) for xp in (wg, numpy)
    )
    assert wg.is_wgarray(got) or wg.isscalar(got)
    assert_same(wg.asarray(got), numpy.asarray(want), scaled_atol=1e-13)


def test_einops_and_opt_einsum_are_differentiable():
    def f(t):
        rows = einops.rearrange(t, "a b c -> (c a) b")
        return opt_einsum.contract("ij,ij->", rows, rows)

    assert_same(wg.jit(wg.grad(f))(T), 2 * T, rtol=1e-14)


def labelled(xp):
    values = numpy.where(T > 1.5, numpy.nan, T)
    coordinates = {"y": numpy.arange(6.0), "t": numpy.arange(8), "season": ("t", [0, 1, 2, 1] * 2)}
    return xarray.DataArray(xp.array(values), coordinates, ("x", "y", "t"))


@pytest.mark.parametrize(
    "call",
    [
        "d * 2 + d.mean('t')", "numpy.exp(d) - d.T", "d.where(d > 0, 0)", "d.fillna(1)",
        "d + d.y", "abs(d).clip(0.1, 1)", "d.isnull()", "d.astype('f4').round(1)",
        *(f"d.{x}('t')" for x in ("sum", "prod", "mean", "std", "var", "min", "max", "median")),
        "d.count('y')", "d.argmax('t')", "d.cumsum('y')", "d.diff('t')", "d.quantile(0.3, 't')",
        *(f"d.groupby('season').{x}()" for x in ("mean", "sum", "max", "std", "count")),
        "d.groupby('season') - d.groupby('season').mean()",
        *(f"d.rolling(t=3, min_periods=1).{x}()" for x in ("mean", "sum", "max", "std")),
        "d.rolling(y=3, t=2, center=True).mean()",
        "d.coarsen(t=2).mean()", "d.weighted(d.fillna(0) ** 2).mean('t')", "d.shift(t=2)",
        "d.sel(y=2.0)", "d.isel(t=[0, 5], x=slice(2))", "d.roll(t=1)", "d.pad(x=1)",
        "xarray.concat([d, d], 'x')", "xarray.dot(d, d, dim='t')", "d.stack(z=('x', 'y'))",
        "d.integrate('y')", "d.differentiate('y')", "d.sortby('season')",
        "d.to_dataset(name='a').assign(b=d * 2).mean('x').b",
    ],
)  # fmt: skip
def test_xarray(call):
    got, want = (
        eval(call, {"d": labelled(xp), "xarray": xarray, "numpy": numpy}) for xp in (wg, numpy)
    )
    assert got.dims == want.dims and list(got.coords) == list(want.coords)
    assert_same(got.data, want.data, scaled_atol=1e-13)


def test_xarray_reads_nothing_back_until_asked():
    d = labelled(wg)
    with counted() as counts:
        anomaly = (d - d.mean("t")).rolling(t=2).sum()
    assert counts["downloads"] == 0
    assert type(anomaly.to_numpy()) is type(anomaly.values) is numpy.ndarray
    assert "x: 4" in repr(anomaly)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "float16", "float32", "complex64"])
@pytest.mark.parametrize("name", ["torch", "jax.numpy"])
def test_dlpack_both_ways(name, dtype):
    library, host = __import__(name, fromlist=["_"]), sample((4, 6), dtype)
    theirs = library.from_dlpack(wg.array(host)[::-1, ::2].T)
    assert_same(wg.from_dlpack(theirs), host[::-1, ::2].T)
    assert_same(wg.from_dlpack(theirs.T), host[::-1, ::2])


def test_importing_wgarray_imports_none_of_them():
    names = (
        "array_api_extra dask einops jax matplotlib opt_einsum pandas scipy sklearn torch xarray"
    )
    code = f"import sys, wgarray.nn; print(*set(sys.modules) & {set(names.split())})"
    assert run_python("-c", code).stdout == "\n"
