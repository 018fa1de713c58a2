"""Elementwise operations that must give NumPy's bits."""

from collections.abc import Iterator

import numpy

from wgarray._check import samples
from wgarray._check.case import Case, for_dtypes
from wgarray._check.comparison import Comparison
from wgarray._check.promises import Formula, Results, exactly
from wgarray._dtypes import FLOAT16, FLOAT32, FLOAT64, INT32, INT64, UINT64, DType, is_float
from wgarray._types import HostArray


def _on_pairs(name: str, formula: Formula, dtypes: str) -> list[Case]:
    """Return cases that give a formula pairs of special and random numbers."""

    def run(dtype: DType) -> Iterator[Comparison]:
        pairs = samples.float_pairs if is_float(dtype) else samples.integer_pairs
        return exactly(formula, *pairs(dtype), is_elementwise=True)

    return for_dtypes(name, run, dtypes)


def _division(x: HostArray, y: HostArray) -> Results:
    return {"x / y": x / y, "sqrt(x)": numpy.sqrt(x)}


def _chains(x: HostArray, y: HostArray) -> Results:
    """Return expressions that a compiler would change if it took floats for real numbers."""
    return {
        "(x + y) - x": (x + y) - x,
        "x * y + x": x * y + x,
        "x - x": x - x,
        "x * 0": x * 0,
        "-x + 0": -x + 0,
        "-(x - y)": -(x - y),
    }


def _comparisons(x: HostArray, y: HostArray) -> Results:
    return {
        "x < y": x < y,
        "x <= y": x <= y,
        "x == y": x == y,
        "x != y": x != y,
        "~(x > y)": ~(x > y),
        "maximum(x, y) + 0": numpy.maximum(x, y) + 0,  # the greater of two zeros may be either
    }


def _signs(x: HostArray, y: HostArray) -> Results:
    return {
        "copysign(x, y)": numpy.copysign(x, y),
        "sign(x)": numpy.sign(x),
        "where(isfinite(x), x, y)": numpy.where(numpy.isfinite(x), x, y),
        "nextafter(x, y)": numpy.nextafter(x, y),
        "fmin(x, y) + 0": numpy.fmin(x, y) + 0,
    }


def _rounding(x: HostArray, y: HostArray) -> Results:
    return {
        "rint(x)": numpy.rint(x),
        "floor(x)": numpy.floor(x),
        "ceil(x)": numpy.ceil(x),
        "modf(x)[0]": numpy.modf(x)[0],
        "ldexp(*frexp(y))": numpy.ldexp(*numpy.frexp(y)),
    }


def _remainders(x: HostArray, y: HostArray) -> Results:
    return {"x // y": x // y, "x % y": x % y, "fmod(x, y)": numpy.fmod(x, y)}


def _wrapping(x: HostArray, y: HostArray) -> Results:
    return {
        "(x * y + x) >> 1": (x * y + x) >> 1,
        "x << y": x << y,
        "x >> y": x >> y,
        "abs(x - y) ^ ~x": abs(x - y) ^ ~x,
        "x < y": x < y,
    }


def _integer_loops(x: HostArray, y: HostArray) -> Results:
    return {"gcd(x >> 1, y >> 1)": numpy.gcd(x >> 1, y >> 1), "x ** (y & 63)": x ** (y & 63)}


def _conversions(x: HostArray, targets: tuple[DType, ...]) -> Iterator[Comparison]:
    def convert(x: HostArray) -> Results:
        return {f"x.astype({target})": x.astype(target) for target in targets}

    return exactly(convert, x, is_elementwise=True)


def _float_casts(dtype: DType) -> Iterator[Comparison]:
    x = samples.floats(dtype)
    yield from _conversions(x, tuple(y for y in (FLOAT16, FLOAT32, FLOAT64) if y != dtype))
    yield from _conversions(x[abs(x) < 2**31], (INT32, INT64))


def _integer_casts(dtype: DType) -> Iterator[Comparison]:
    return _conversions(samples.integer_pairs(dtype)[0], (FLOAT32, FLOAT64, INT32, UINT64))


CASES = [
    *_on_pairs("divide", _division, "float16 float32 float64"),
    *_on_pairs("chains", _chains, "float16 float32 float64"),
    *_on_pairs("compare", _comparisons, "float32 float64"),
    *_on_pairs("signs", _signs, "float32 float64"),
    *_on_pairs("round", _rounding, "float32 float64"),
    *_on_pairs("remainder", _remainders, "float32 float64 int8 int32 int64 uint64"),
    *_on_pairs("wrap", _wrapping, "int8 uint16 int32 int64 uint64"),
    *_on_pairs("gcd-power", _integer_loops, "int32 int64"),
    *for_dtypes("cast", _float_casts, "float32 float64"),
    *for_dtypes("cast", _integer_casts, "int32 int64"),
]
