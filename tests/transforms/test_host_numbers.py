"""A differentiated value never turns into a host number that has lost its derivative."""

import array
import cmath
import concurrent.futures
import io
import logging
import math
import operator
import pickle
import struct

import numpy
import pytest
from support import assert_same

import wgarray as np


def put(host, key, w):
    host[key] = w


def added(host, w):
    host += w


CUTS = {
    "float": float,
    "complex": complex,
    "item": lambda w: w.item(),
    "item at": lambda w: (w * np.ones(2)).item(1),
    "tolist": lambda w: (w * np.ones(2)).tolist(),
    "array without axes": lambda w: float(np.asarray(w)),
    "complex value": lambda w: complex(w * 1j),
    "math": math.sin,
    "cmath": cmath.exp,
    "fsum": lambda w: math.fsum([w, w]),
    "math.pow": lambda w: math.pow(2, w),
    "byteswap": lambda w: w.byteswap(),
    "struct": lambda w: struct.pack("d", w),
    "array.array": lambda w: array.array("d", [w]),
    "element": lambda w: put(numpy.zeros(2), 0, w),
    "complex element": lambda w: put(numpy.zeros(2, complex), 0, w),
    "element of a view": lambda w: put(np.ravel(numpy.zeros((2, 2))), 0, w),
    "slice": lambda w: put(numpy.zeros(2), slice(None), w),
    "indices": lambda w: put(numpy.zeros(2), [0], w),
    "mask": lambda w: put(numpy.zeros(2), numpy.ones(2, bool), w),
    "list": lambda w: put(numpy.zeros(2), ..., [w, w]),
    "flat": lambda w: put(numpy.zeros(2).flat, 0, w),
    "field": lambda w: put(numpy.zeros(2, "f8,f8"), 0, (w, w)),
    "fill": lambda w: numpy.zeros(2).fill(w),
    "in place": lambda w: added(numpy.zeros(2), w),
    "out": lambda w: np.sin(w * np.ones(2), out=numpy.zeros(2)),
    "copyto": lambda w: np.copyto(numpy.zeros(2), w),
    "put": lambda w: np.put(numpy.zeros(2), [0], w),
    "putmask": lambda w: np.putmask(numpy.zeros(2), [True, False], w),
    "fill_diagonal": lambda w: np.fill_diagonal(numpy.zeros((2, 2)), w),
    "add.at": lambda w: np.add.at(numpy.zeros(2), [0], w),
    "numpy.float64": numpy.float64,
    "numpy.float32": numpy.float32,
    "numpy.array": lambda w: numpy.array([1.0, w]),
    "numpy.full": lambda w: numpy.full(2, w),
    "numpy.fromiter": lambda w: numpy.fromiter([w], float),
    "np.fromiter": lambda w: np.fromiter([w], float),
    "longdouble": lambda w: w.astype(numpy.longdouble),
    "object": lambda w: (w * np.ones(2)).astype(object),
    "bytes": lambda w: bytes(w * np.ones(2)),
    "tobytes": lambda w: w.tobytes(),
    "data": lambda w: (w * np.ones(2)).data,
    "pickle": pickle.dumps,
    "save": lambda w: np.save(io.BytesIO(), w),
    "dlpack": lambda w: numpy.from_dlpack(w * np.ones(2)),
}


@pytest.fixture(params=["device", "auto"])
def each_placement(request):
    if request.param == "auto":
        request.getfixturevalue("auto")


@pytest.mark.parametrize("name", CUTS)
def test_a_conversion_raises_with_the_line_and_the_remedy(name, each_placement):
    def f(w):
        CUTS[name](w * 2)
        return w

    for derivative in np.grad(f), lambda x: np.jvp(f, (x,), (x,)):
        with pytest.raises((TypeError, np.HostFallbackError), match="stop_gradient") as caught:
            derivative(np.float64(1.5))
        assert __file__ in str(caught.value) and "derivative" in str(caught.value)


def test_an_unrelated_error_is_left_alone():
    def f(w):
        with pytest.raises(TypeError, match="has_aux"):
            float(w)
        return math.sqrt(-1)

    with pytest.raises(ValueError, match=r"domain|nonnegative"):
        np.grad(f)(1.0)


def test_printing_and_formatting_still_work(each_placement, caplog):
    def f(w):
        text = "%.1f"
        text %= w
        assert [str(w), f"{w:.3f}", "%.2f %g" % (w, np.asarray(w)), text] == [  # noqa: UP031
            "1.5", "1.500", "1.50 1.5", "1.5",
        ]  # fmt: skip
        assert "1.5" in repr(w) and str(w * np.ones(2)) == "[1.5 1.5]"
        logging.getLogger(__name__).warning("loss %.3f", w)
        assert caplog.messages == ["loss 1.500"]
        return w * w

    assert np.grad(f)(1.5) == 3


def test_what_has_no_derivative_to_lose_may_be_read(each_placement):
    def f(w):
        assert w > 1 and w and (w > 1).item() and w.astype(int).tolist() == 1
        assert [int(w), round(w), math.floor(w), math.ceil(w), math.trunc(w)] == [1, 2, 1, 2, 1]
        assert float(np.stop_gradient(w)) == 1.5 and float(np.ones(2).sum()) == 2
        return w * int(w) + round(w, 1) + w % 1, w * 2

    gradient, aux = np.grad(f, has_aux=True)(1.5)
    assert (float(gradient), float(aux)) == (2, 3)


def test_a_custom_rule_may_read_its_values(each_placement):
    sine = np.custom_vjp(lambda x: np.asarray(math.sin(x)))
    sine.defvjp(lambda x: (sine(x), x.item()), lambda x, g: (float(g) * math.cos(x),))
    assert float(np.grad(lambda x: 2 * sine(x))(1.0)) == 2 * math.cos(1)


def test_a_scalar_type_is_a_cast(each_placement):
    def f(x):
        parts = np.float32(x), np.float16(x[0]), np.complex64(x), np.double([x[1], 1]), np.int32(x)
        assert [y.dtype for y in parts] == ["f4", "f2", "c8", "f8", "i4"]
        assert np.isscalar(parts[1]) and type(np.float32(2)) is numpy.float32
        return sum(y.real.sum() for y in parts) * 3

    x = np.array([1.5, 2.5])
    for transform in np.grad, np.jacfwd, lambda f: np.jit(np.grad(f)):
        assert transform(f)(x).tolist() == [9, 9]
    assert_same(np.vmap(lambda y: np.float32(y))(x), numpy.array([1.5, 2.5], "f4"))
    assert type(np.float32(x)) is numpy.ndarray and type(np.float32(x[0])) is numpy.float32


def test_the_scalar_types_stay_numpys_own():
    def check():
        assert np.float32 is numpy.float32 and operator.is_(np.float32, numpy.float32)
        assert np.zeros(1, np.float32).dtype.type is np.float32 and np.float32.__name__ == "float32"
        assert isinstance(np.float32(1), np.float32) and np.dtype(np.float32) == "f4"
        assert {numpy.float32: 1}[np.float32] and "float32" in dir(np)

    def f(x):
        check()
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            pool.submit(check).result()
            return pool.submit(lambda: np.float32(x)).result()

    assert np.grad(f)(1.0) == 1
    check()
    assert vars(np)["float32"] is numpy.float32  # so it is found as quickly as before


def test_a_cast_does_not_make_jit_trace_again(capsys):
    @np.jit
    def f(x):
        print("traced")
        return np.float32(x) * np.ones(1, np.float32)

    for _ in range(3):
        assert f(np.ones(1)).dtype == np.float32
    assert capsys.readouterr().out == "traced\n"
