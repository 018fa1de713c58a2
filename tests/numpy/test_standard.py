"""The Array API's inspection and exchange, and its smaller linear algebra."""

import inspect

import array_api_compat
import numpy
import pytest
from support import DTYPES, assert_same, check, sample, tolerance

import wgarray as wg


def test_inspection(stream):
    info = wg.__array_namespace_info__()
    assert wg.__array_api_version__ == "2025.12"
    assert info.default_device() is stream.device and info.devices() == tuple(wg.devices())
    assert info.default_dtypes(device=stream.device)["real floating"] == wg.float64
    assert set(info.dtypes(kind="complex floating")) == {"complex64", "complex128"}
    assert info.capabilities()["data-dependent shapes"]
    x = wg.ones(2, "c8")
    assert (wg.finfo(x).bits, wg.iinfo(wg.ones(1, "i2")).max) == (32, 32767)
    assert array_api_compat.array_namespace(x, api_version="2023.12") is wg


@pytest.mark.parametrize("dtype", DTYPES)
def test_dlpack_imports_a_copy_and_exports_a_loan(dtype):
    host = sample((3, 4), dtype)
    x = wg.from_dlpack(host.T)
    assert_same(x, host.T)
    for exported in (numpy.from_dlpack(x), numpy.from_dlpack(x, device="cpu", copy=True)):
        numpy.testing.assert_array_equal(exported, host.T, strict=True)
    assert wg.shares_memory(numpy.from_dlpack(x, copy=False), x)
    with pytest.raises(BufferError):
        wg.from_dlpack(host, copy=False)
    assert wg.from_dlpack(x) is x and not wg.shares_memory(wg.from_dlpack(x, copy=True), x)


@pytest.mark.parametrize("dtype", ["int32", "complex64"])
@pytest.mark.parametrize(
    "source",
    [
        "np.tril(x)", "np.triu(x, 1)", "np.tril(x[0, 0], -1)", "np.triu(x, -9)", "np.tri(3, 4, 1)",
        "x.trace()", "np.linalg.trace(x, offset=1)", "np.linalg.diagonal(x, offset=-1)",
        "np.tensordot(x, x, ([0, 2], [0, 2]))", "np.tensordot(x, x[0], 2)", "np.tensordot(x, x, 1)",
        "np.tensordot(x[0, 0], x[0], 0)", "np.tensordot(x, x, 3)", "np.vecdot(x, x[0])",
        "np.vecdot(x, x[::-1], axis=0)", "np.vecdot(x[0, 0], x[1, 1])", "np.vecdot(x, x.T)",
        "np.cross(x, x[::-1], axis=1)", "np.linalg.cross(x.mT, x[0].T)", "np.linalg.cross(x, x)",
        "np.linalg.outer(x[0, 0], x[1, 1])", "np.linalg.outer(x, x)",
        "[np.linalg.vector_norm(x, axis=(0, 2), ord=p, keepdims=True) for p in (2, 1, -1, np.inf)]",
        "[np.linalg.matrix_norm(x, ord=p) for p in ('fro', 'nuc', 1, -1, 2, -2, np.inf, -np.inf)]",
        "np.linalg.norm(x, 1, (2, 0), True)", "np.linalg.norm(x, 2)", "np.linalg.norm(x[0], 3)",
    ],
)  # fmt: skip
def test_forms(source, dtype):
    x = sample((2, 3, 4), "int8").astype(dtype)
    x = x + 1j * x[::-1] if dtype == "complex64" else x
    check(lambda np, x: eval(source, {"np": np, "x": x}), x, rtol=tolerance(dtype))


@pytest.mark.parametrize("shape", [(32, 32), (33, 95), (3, 70, 2, 41), (2, 3, 40, 1, 33)])
def test_transposes_in_tiles(shape):
    def program(np, x):
        turned = x.T.copy()
        turned[::-1][1:] += x.T[1:]
        return turned, np.moveaxis(x, -1, 1) * 2

    check(program, sample(shape, "int32"))


def test_parameters_have_the_standard_s_names():
    assert list(inspect.signature(wg.clip).parameters)[1:3] == ["min", "max"]
    assert "axis" in inspect.signature(wg.linalg.vecdot).parameters
