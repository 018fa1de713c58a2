"""Reductions, kernels that join them along rows, and running totals."""

from collections.abc import Iterator

import numpy

from wgarray._check import samples
from wgarray._check.case import Case, for_dtypes
from wgarray._check.comparison import Comparison
from wgarray._check.promises import Results, exactly, in_any_order
from wgarray._dtypes import FLOAT32, DType, is_float
from wgarray._types import HostArray


def _sums(dtype: DType) -> Iterator[Comparison]:
    def formula(x: HostArray) -> Results:
        return {"x.sum(0)": x.sum(0), "x.sum(1)": x.sum(1)}

    yield from exactly(lambda x: {"x.sum()": x.sum()}, samples.whole(dtype, 300_007))
    yield from exactly(formula, samples.whole(dtype, 1030, 131))
    if is_float(dtype):
        yield from in_any_order(131, formula, samples.normal(dtype, 130, 131))


def _extremes(dtype: DType) -> Iterator[Comparison]:
    def formula(x: HostArray) -> Results:
        return {"x.max(1)": x.max(1), "x.argmin(1)": x.argmin(1)}

    x = samples.whole(dtype, 37, 1031, low=-500, high=500)
    x[::5, 700::99], x[1::5, 3], x[2::5, 1030] = numpy.nan, numpy.inf, -numpy.inf
    return exactly(formula, x)


def _truth() -> Iterator[Comparison]:
    x = samples.whole(FLOAT32, 300, 257, low=0, high=300) == 0
    return exactly(lambda x: {"x.any(1)": x.any(1), "x.sum(1)": x.sum(1)}, x)


def _rows(dtype: DType) -> Iterator[Comparison]:
    def formula(x: HostArray) -> Results:
        y = x - x.max(1, keepdims=True)
        means = y.sum(1, keepdims=True) / 512
        return {"m = y.sum(1) / 512, for y = x - x.max(1)": means, "y / m": y / means}

    return exactly(formula, samples.whole(dtype, 130, 520, low=-99, high=99))


def _scans(dtype: DType) -> Iterator[Comparison]:
    yield from exactly(lambda x: {"x.cumsum()": x.cumsum()}, samples.whole(dtype, 100_003))
    yield from exactly(lambda x: {"x.cumsum(0)": x.cumsum(0)}, samples.whole(dtype, 301, 70))


CASES = [
    *for_dtypes("sum", _sums, "float32 float64 int64"),
    *for_dtypes("extremes", _extremes, "float32 float64"),
    Case("sum-bool", _truth),
    *for_dtypes("rows", _rows, "float32 float64"),
    *for_dtypes("cumsum", _scans, "float32 float64"),
]
