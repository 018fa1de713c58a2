"""The three sorts, which the length of the rows chooses, and binary search."""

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
RADIX_SHAPES = {"int16": (3, 70_001), "float32": (1, 480_001), "float64": (1, 1_100_001)}


def _keys(dtype: DType, *shape: int) -> HostArray:
    """Return numbers among which some are equal, so that the order shows whether it is stable."""
    pool = samples.floats(dtype) if is_float(dtype) else samples.integer_pairs(dtype)[0]
    return numpy.random.default_rng(0).choice(pool, shape)


def _sort(shape: tuple[int, ...], dtype: DType) -> Iterator[Comparison]:
    def formula(x: HostArray) -> Results:
        return {"sort": numpy.sort(x, stable=True), "argsort": numpy.argsort(x, stable=True)}

    return exactly(formula, _keys(dtype, *shape))


def _search(dtype: DType) -> Iterator[Comparison]:
    x = _keys(dtype, 5003)
    return exactly(lambda a, v: {"searchsorted": numpy.searchsorted(a, v)}, numpy.sort(x[:999]), x)


CASES = [
    *for_dtypes("sort-bitonic", partial(_sort, (9, 333)), "float32 float64"),
    *for_dtypes("sort-merge", partial(_sort, (20_011,)), "float32 int64"),
    *(
        Case(f"sort-radix-{name}", partial(_sort, shape, numpy.dtype(name)))
        for name, shape in RADIX_SHAPES.items()
    ),
    *for_dtypes("search", _search, "float32 float64"),
]
