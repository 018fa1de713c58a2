"""Matrix products, in shapes that choose each tile."""

from collections.abc import Iterator
from functools import partial

from wgarray._check import samples
from wgarray._check.case import for_dtypes
from wgarray._check.comparison import Comparison
from wgarray._check.promises import Results, exactly, in_any_order
from wgarray._dtypes import DType, is_inexact
from wgarray._types import HostArray


def _product(a: HostArray, b: HostArray) -> Results:
    return {"a @ b": a @ b}


def _matmul(m: int, k: int, n: int, dtype: DType) -> Iterator[Comparison]:
    """Multiply whole numbers, which shows a lost term, and then others, which shows lost digits."""
    a, b = samples.whole(dtype, m, k, low=1), samples.whole(dtype, k, n, low=1, seed=1)
    yield from exactly(_product, a, b)
    if is_inexact(dtype):
        a, b = samples.normal(dtype, m, k), samples.normal(dtype, k, n, seed=1)
        yield from in_any_order(k, _product, a, b)


CASES = [
    *for_dtypes("matmul-small", partial(_matmul, 45, 37, 51), "float32 float64 int32 complex64"),
    *for_dtypes("matmul-split", partial(_matmul, 20, 3001, 24), "float32"),
    *for_dtypes("matmul-sliced", partial(_matmul, 250, 200, 120), "float64"),
    *for_dtypes("matmul-thin", partial(_matmul, 2, 301, 70), "float32 float64"),
    *for_dtypes("matmul-vector", partial(_matmul, 130, 301, 1), "float32"),
]
