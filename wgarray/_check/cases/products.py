"""Matrix products, in shapes that choose each tile."""

from collections.abc import Iterator
from functools import partial
from typing import TypeAlias

import numpy

from wgarray._check import samples
from wgarray._check.case import for_dtypes
from wgarray._check.comparison import Comparison
from wgarray._check.promises import Results, exactly, in_any_order
from wgarray._dtypes import DType, is_inexact
from wgarray._types import HostArray

Sizes: TypeAlias = tuple[int, int, int, int]  # the number of matrices, and the lengths M, N and K

# No length is a multiple of a tile's. Which tiles a device has depends on its workgroup memory.
SHAPES: dict[str, tuple[Sizes, str]] = {
    "vector": ((1, 130, 1, 301), "float32"),
    "thin": ((1, 70, 2, 301), "float32 float64"),
    "split": ((1, 20, 24, 3001), "float32"),
    "small": ((1, 45, 51, 37), "float32 float64 int32 complex64"),
    "medium": ((4, 45, 1400, 37), "float32 float64"),
    "wide": ((8, 45, 1400, 37), "float32"),
    "large": ((32, 250, 251, 37), "float32 float64"),
    "sliced": ((1, 250, 120, 200), "float64"),  # where float64 is emulated
}
ALIGNED = 1404, 1500, 512  # M, N and K
TALL, DEEP = (17_501, 60, 5), (380, 350, 700)  # M, N and K of products that have epilogues


def _product(a: HostArray, b: HostArray) -> Results:
    return {"a @ b": a @ b}


def _matmul(sizes: Sizes, dtype: DType) -> Iterator[Comparison]:
    """Multiply whole numbers, which shows a lost term, and then others, which shows lost digits."""
    matrices, m, n, k = sizes
    left, right = (matrices, m, k), (matrices, k, n)
    a, b = samples.whole(dtype, *left, low=1), samples.whole(dtype, *right, low=1, seed=1)
    yield from exactly(_product, a, b)
    if is_inexact(dtype):
        a, b = samples.normal(dtype, *left), samples.normal(dtype, *right, seed=1)
        yield from in_any_order(k, _product, a, b)


def _wide_ranges(dtype: DType) -> Iterator[Comparison]:
    """Multiply lines that slices of their largest elements cannot hold, and special values."""
    matrices, m, n, k = SHAPES["sliced"][0]
    a, b = samples.normal(dtype, matrices, m, k), samples.normal(dtype, matrices, k, n, seed=1)
    a[0, :3, 0], b[0, 0, :5] = 1e200, 0
    a[0, 5, 7], a[0, 6, 9], b[0, 9, 11] = numpy.nan, numpy.inf, 0
    return in_any_order(k, _product, a, b)


def _finished(a: HostArray, b: HostArray, c: HostArray) -> Results:
    summed = a @ b + c[0]
    return {"a @ b + row": summed, "rectified": numpy.maximum(summed, 9 * c)}


def _halved(a: HostArray, b: HostArray, c: HostArray) -> Results:
    return {"a @ b as float16": (a @ b - c).astype("float16")}


def _epilogues(dtype: DType) -> Iterator[Comparison]:
    """Follow products with work that their kernels do too, or that the sums of their shares do."""
    for formula, (m, n, k) in (_finished, TALL), (_halved, TALL), (_finished, DEEP):
        shapes = (m, k), (k, n), (m, n)
        yield from exactly(formula, *(samples.whole(dtype, *x, low=1) for x in shapes))


def _gates(gate: HostArray, state: HostArray) -> Results:
    for qubits in (3, 9), (12, 0):
        state = numpy.moveaxis(numpy.tensordot(gate, state, ((2, 3), qubits)), (0, 1), qubits)
    return {
        "gates": state,
        "rows @ matrix + row": state.reshape(-1, 2) @ gate[0, 0] + gate[1, 1, 0],
    }


def _small_matrices(dtype: DType) -> Iterator[Comparison]:
    return exactly(_gates, samples.whole(dtype, 2, 2, 2, 2, low=1), samples.whole(dtype, *[2] * 13))


def _slides(dtype: DType) -> Iterator[Comparison]:
    """Convolve with several chunks of taps, and with too few results for the sliding kernel."""
    x, taps = samples.whole(dtype, 2503, low=1), samples.whole(dtype, 301, low=1, seed=1)
    yield from exactly(lambda x, taps: {"convolve": numpy.convolve(x, taps)}, x, taps)
    if dtype == "float32":
        yield from exactly(lambda x, taps: {"few": numpy.correlate(x[:320], taps)}, x, taps)


def _transposed(a: HostArray, b: HostArray) -> Results:
    return {"a.T @ b.T": a.T @ b.T}


def _aligned(dtype: DType) -> Iterator[Comparison]:
    """Multiply matrices that are large enough to be moved as vectors, along each of their axes."""
    m, n, k = ALIGNED
    for formula, shapes in (_product, [(m, k), (k, n)]), (_transposed, [(k, m), (n, k)]):
        yield from exactly(formula, *(samples.whole(dtype, *x, low=1) for x in shapes))


CASES = [
    *(
        case
        for name, (sizes, dtypes) in SHAPES.items()
        for case in for_dtypes(f"matmul-{name}", partial(_matmul, sizes), dtypes)
    ),
    *for_dtypes("matmul-ranges", _wide_ranges, "float64"),
    *for_dtypes("matmul-large-aligned", _aligned, "float32"),
    *for_dtypes("matmul-epilogue", _epilogues, "float32"),
    *for_dtypes("matmul-small-matrix", _small_matrices, "float32 complex128"),
    *for_dtypes("convolve", _slides, "float32 float64 complex64"),
]
