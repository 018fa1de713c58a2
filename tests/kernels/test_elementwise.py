"""Promotion, broadcasting, casts and the ufuncs' keywords."""

import itertools
import operator

import numpy
import pytest
from support import DTYPES, assert_same, check, sample

import wgarray as wg


def test_promotion_of_every_pair():
    operands = [numpy.ones(0, dtype) for dtype in DTYPES]
    operands += [True, 1, 1.0, 1j, numpy.float32(1), numpy.int64(1), numpy.array(1.0), [1]]
    for x, y, function in itertools.product(
        operands[:14], operands, (operator.add, operator.truediv, operator.lt)
    ):
        for _ in range(2):  # the second call may take the shortcut
            assert function(wg.array(x), y).dtype == function(x, y).dtype
            assert function(y, wg.array(x)).dtype == function(y, x).dtype


@pytest.mark.parametrize("source", DTYPES)
def test_casts(source):
    x = sample(301, source)
    x = abs(x * 30).astype(source) if x.dtype.kind in "fc" else x
    check(lambda np, x: [x.astype(dtype) for dtype in DTYPES], x)


def test_losing_an_imaginary_part_warns():
    with pytest.warns(numpy.exceptions.ComplexWarning):
        wg.array([1j], "c8").astype("f4")


@pytest.mark.parametrize("dtype", DTYPES)
def test_scalars_on_either_side(dtype):
    def program(np, x):
        return [v for n in (3, 100, True, x.dtype.type(2)) for v in (x + n, n * x, x == n)]

    check(program, sample(9, dtype), rtol=1e-7 * (dtype[0] == "c"))


def test_python_integer_out_of_range():
    x = sample(5, "uint8")
    check(lambda np, x: (x + 1, x + 256), x)
    check(lambda np, x: (x < 5, x < 256, x > -1, x == -1, x != 2**80, x / 1000), x)
    check(lambda np, x: np.where(x > 9, x, -1), x)


@pytest.mark.parametrize("a, b", [((3, 1, 5), (4, 1)), ((), (2,)), ((1,), (1, 1)), ((2, 3), (2,))])
def test_broadcasting(a, b):
    check(lambda np, x, y: (x - y, np.where(x > y, x, y)), sample(a), sample(b, seed=1))


def test_error_names_the_shapes():
    with pytest.raises(ValueError, match=r"broadcast together with shapes \(2,3\) \(2,\)"):
        wg.ones((2, 3)) + wg.ones(2)


@pytest.mark.parametrize("np", [numpy, wg])
@pytest.mark.parametrize("update, error", [("itruediv", TypeError), ("iadd", ValueError)])
def test_in_place_operator_reports_a_bad_cast_before_a_bad_shape(np, update, error):
    x = np.ones((2, 3), "int8")
    with pytest.raises(error):
        getattr(operator, update)(x, np.ones(2, "int8"))
    assert x.tolist() == [[1] * 3] * 2


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_arithmetic_is_exact_when_fused(dtype):
    def program(np, a, b):
        return (a + b) - a, a * a - b, a / b, np.sqrt(abs(a)), (a / 3) * 3, a * 0.0 + a

    check(program, sample(5000, dtype), sample(5000, dtype, seed=1))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_nan_and_infinity_survive_the_compiler(dtype):
    def program(np, x):
        y = x[::-1]
        return x - x, x * 0, x / x, x + -x, x == x, x != x, ~(x < y), np.where(x < y, x, y)

    check(program, numpy.array([numpy.nan, numpy.inf, 0, 1, -numpy.inf, 2], dtype))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_functions(dtype):
    x = sample(3000, dtype) * 9
    for name, *arguments in [("exp", x), ("log", abs(x)), ("tanh", x), ("power", abs(x), x / 4)]:
        want = getattr(numpy, name)(*(v.astype("longdouble") for v in arguments)).astype(dtype)
        got = numpy.asarray(getattr(wg, name)(*arguments))
        numpy.testing.assert_array_max_ulp(got, want, 3)


@pytest.mark.parametrize("dtype", ["bool", "int32", "float16", "float32", "float64", "complex64"])
def test_round(dtype):
    x = sample(500, dtype)
    x = x if dtype == "bool" else x // 4 if dtype == "int32" else x * 50
    for decimals in (0, 2, -1):
        check(lambda np, x, n=decimals: (x.round(n), np.around(x[0], n)), x)


def test_integer_powers():
    x = numpy.array([-3, 0, 7], "i4")
    check(lambda np, x: (x**0, x**2, x**11, 2 ** abs(x), abs(x) ** abs(x)), x)
    check(lambda np, x: x**-1, x)
    check(lambda np, x: 2 ** (x + 0), x)


@pytest.mark.parametrize(
    "call",
    [
        lambda np, x, out: (np.add(x, 1, out=out[::-1]) is not None, out)[1],
        lambda np, x, out: np.add(x, x, out, where=x > 0),
        lambda np, x, out: np.multiply(x, x, dtype="f4"),
        lambda np, x, out: np.add(x, 0.5, out=x),
        lambda np, x, out: np.add(x // 2, 0.5, out=x, casting="unsafe"),
        lambda np, x, out: np.add(x[:, None], x, out=out),
        lambda np, x, out: np.negative(x[0], out=out),
        lambda np, x, out: np.add(x, x, out=np.broadcast_to(out, (2, 6))),
        lambda np, x, out: np.add(x),
        lambda np, x, out: np.divmod(x, 7),
        lambda np, x, out: np.invert(out),
        lambda np, x, out: np.clip(x, -9, 1000),
        lambda np, x, out: out.clip(max=0.25),
        lambda np, x, out: out.clip(0.1, numpy.float64(2)),
        lambda np, x, out: np.clip(x, 300, 400.0),
        lambda np, x, out: np.add(x, x, out, where=[1, 0] * 3),
        lambda np, x, out: np.add(x, x, out, where=x),
        lambda np, x, out: np.divmod(x, 2, out=x),
        lambda np, x, out: x == numpy.array(["a"] * 6),
        lambda np, x, out: operator.iadd(x, out),
        lambda np, x, out: operator.iadd(out, x),
        lambda np, x, out: operator.isub(out, out[::-1]),
        lambda np, x, out: x == None,  # noqa: E711
    ],
)
def test_keywords_and_in_place_forms(call):
    check(call, sample(6, "int8"), sample(6))


def test_out_is_returned_and_a_host_out_is_written():
    x, host = wg.ones(3, "f4"), numpy.ones(3, "f4")
    assert wg.add(x, x, out=x) is x
    host += x
    assert type(host) is numpy.ndarray and host.tolist() == [3, 3, 3]


def test_numpy_ufuncs_dispatch_to_the_device():
    host = sample(7)
    assert_same(numpy.maximum(host[::-1], wg.array(host)), numpy.maximum(host[::-1], host))
    assert_same(numpy.add.reduce(wg.array(host > 0)), (host > 0).sum())


@pytest.mark.parametrize("dtype", ["uint8", "float16"])
@pytest.mark.parametrize("columns", [36, 37])
def test_narrow_values_across_their_layout(dtype, columns):
    a, b = sample((2, 45, columns), dtype), sample((2, columns, 45), dtype, 1)
    check(lambda np, a, b: a + b.mT, a, b)


@pytest.mark.native_only
@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("dtype", ["float32", "complex64", "complex128"])
def test_complex_scalars_give_the_same_by_the_shortcut(dtype):
    numbers = [0.1 - 3j, 2, -0.0, 1e300j, 2**70, numpy.float64(0.1), numpy.complex64(1 + 2j)]
    x = sample(5, dtype)
    for number in numbers * 2:
        check(lambda np, x, number=number: (x + number, number - x), x)


@pytest.mark.parametrize("dtype", ["uint8", "float16"])
def test_rows_of_narrow_elements_start_and_end_anywhere_in_a_word(dtype):
    def program(np, x):
        found = []
        for start, length in itertools.product(range(1, 5), range(16, 20)):
            found.append(x.copy())
            found[-1][1:, start : start + length] += x[:-1, :length]
        return *found, np.concatenate([x, x[::-1]], axis=1), np.concatenate([x[0], x[1, 1:]])

    check(program, sample((5, 23), dtype))
