"""The three sorts, which the length of the rows chooses, selection and binary search."""

from collections.abc import Iterator
from functools import partial

import numpy

from wgarray._check import samples
from wgarray._check.case import Case, for_dtypes
from wgarray._check.comparison import Comparison
from wgarray._check.promises import Results, exactly
from wgarray._dtypes import DType, is_float
from wgarray._types import HostArray

# These have about the fewest elements for which a radix sort is chosen.
RADIX_SHAPES = {"int16": (3, 70_001), "float32": (1, 300_001), "float64": (1, 850_001)}
SELECTED_SHAPE = (2, 290_001)  # and this about the fewest for which a partition selects


def _keys(dtype: DType, *shape: int) -> HostArray:
    """Return numbers among which some are equal, so that the order shows whether it is stable."""
    pool = samples.floats(dtype) if is_float(dtype) else samples.integer_pairs(dtype)[0]
    return numpy.random.default_rng(0).choice(pool, shape)


def _sort(shape: tuple[int, ...], dtype: DType) -> Iterator[Comparison]:
    def formula(x: HostArray) -> Results:
        return {"sort": numpy.sort(x, stable=True), "argsort": numpy.argsort(x, stable=True)}

    return exactly(formula, _keys(dtype, *shape))


def _sort_few_bytes() -> Iterator[Comparison]:
    """Sort rows whose orders depend on different bytes, so that some passes are skipped."""
    x = numpy.random.default_rng(0).integers(-99, 99, (3, 140_001)) << [[0], [8], [20]]
    return exactly(lambda x: {"argsort": numpy.argsort(x, stable=True)}, x.astype("int32"))


def _select(dtype: DType) -> Iterator[Comparison]:
    def formula(x: HostArray) -> Results:
        kth = [5, x.shape[1] // 2]
        return {
            "quantile": numpy.nanquantile(x, [0.01, 0.6], axis=1, method="lower"),
            "partition": numpy.partition(x, kth)[:, kth],
        }

    x = numpy.random.default_rng(0).normal(0, 1e4, SELECTED_SHAPE).round()
    x[:, ::7] = numpy.nan if is_float(dtype) else 12_345
    return exactly(formula, x.astype(dtype))


def _search(dtype: DType) -> Iterator[Comparison]:
    def formula(row: HostArray, x: HostArray) -> Results:
        return {"searchsorted": numpy.searchsorted(row, x), "isin": numpy.isin(x, row[:700])}

    x = _keys(dtype, 5003)
    return exactly(formula, numpy.sort(x[:999]), x)


CASES = [
    *for_dtypes("sort-bitonic", partial(_sort, (9, 333)), "float32 float64"),
    *for_dtypes("sort-merge", partial(_sort, (20_011,)), "float32 int64"),
    *(
        Case(f"sort-radix-{name}", partial(_sort, shape, numpy.dtype(name)))
        for name, shape in RADIX_SHAPES.items()
    ),
    Case("sort-radix-few-bytes", _sort_few_bytes),
    *for_dtypes("select", _select, "float32 int64"),
    *for_dtypes("search", _search, "float32 float64"),
]
