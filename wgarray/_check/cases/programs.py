"""Derivatives, replays and users' kernels."""

from collections.abc import Iterator

import numpy

import wgarray
from wgarray._check import samples
from wgarray._check.case import Case, for_dtypes
from wgarray._check.comparison import Comparison
from wgarray._check.promises import DERIVATIVE_ULP, Results, exactly, within_ulp
from wgarray._dtypes import FLOAT32, INT32, DType
from wgarray._types import HostArray

# Each workgroup adds its 64 numbers to a total, and to a cell each, that must start at zero.
_TOTALS = """
@group(0) @binding(0) var<storage, read> x: array<i32>;
@group(0) @binding(1) var<storage, read_write> y: array<i32>;
var<workgroup> total: atomic<i32>;
var<workgroup> cells: array<i32, 64>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    atomicAdd(&total, x[id.x]);
    cells[lane] += x[id.x];
    workgroupBarrier();
    y[id.x] = atomicLoad(&total) + cells[63u - lane];
}
"""


def _gradient() -> Iterator[Comparison]:
    return within_ulp(
        DERIVATIVE_ULP,
        lambda x: {"grad(sin)": wgarray.grad(lambda x: numpy.sin(x).sum())(x)},
        samples.normal(FLOAT32, samples.SWEEP),
        reference=lambda x: {"grad(sin)": numpy.cos(x)},
    )


def _masked_gradient(dtype: DType) -> Iterator[Comparison]:
    """Check that nothing flows through the unchosen side of `where`, though its slope is NaN."""
    label = "grad(where(x > 0, sqrt(x), 0))"
    return exactly(
        lambda x: {label: wgarray.grad(lambda x: numpy.where(x > 0, numpy.sqrt(x), 0).sum())(x)},
        numpy.array([4, 0.25, 0, -0.0, -1, numpy.inf, -numpy.inf, numpy.nan], dtype),
        reference=lambda x: {label: numpy.where(x > 0, 0.5 / numpy.sqrt(x), 0)},
        is_elementwise=True,
    )


def _masked_product() -> Iterator[Comparison]:
    """Check that the rows of a product that are not used add no terms, though they are infinite."""
    label, used = "grad((a @ sqrt(b))[:20, :30].sum())", (slice(20), slice(30))
    a, b = samples.whole(FLOAT32, 45, 37, low=1), numpy.full((37, 51), 4, FLOAT32)
    a[20:], b[:, 30:] = numpy.inf, 0

    def reference(b: HostArray, a: HostArray) -> Results:
        slopes = numpy.zeros_like(b)
        slopes[:, :30] = a[:20].sum(0)[:, None] / 4
        return {label: slopes}

    slope = wgarray.grad(lambda b, a: (a @ numpy.sqrt(b))[used].sum())
    return exactly(lambda b, a: {label: slope(b, a)}, b, a, reference=reference)


def _replay() -> Iterator[Comparison]:
    """Run a stencil many times, so that each dispatch must see the writes of the one before."""

    def step(u: HostArray) -> HostArray:
        u[1:-1] = 0.5 * (u[2:] + u[:-2])
        return u

    def repeated(u: HostArray) -> Results:
        advance = wgarray.jit(step) if wgarray.is_wgarray(u) else step
        for _ in range(200):
            u = advance(u)
        return {"200 steps of u[1:-1] = 0.5 * (u[2:] + u[:-2])": u}

    return exactly(repeated, samples.normal(FLOAT32, 5003))


def _user_kernel() -> Iterator[Comparison]:
    def formula(x: wgarray.ndarray) -> Results:
        (y,) = wgarray.kernel(_TOTALS)(x, outputs=[(x.shape, x.dtype)], workgroups=len(x))
        return {"workgroup memory": y}

    return exactly(
        formula,
        samples.whole(INT32, 2000, 64, low=1),
        reference=lambda x: {"workgroup memory": x.sum(1, INT32, keepdims=True) + x[:, ::-1]},
    )


def _user_expression() -> Iterator[Comparison]:
    label = "elementwise('max(x, y) - 1')"
    return exactly(
        lambda x, y: {label: wgarray.elementwise("max(x, y) - 1", "x, y")(x, y)},
        *samples.integer_pairs(INT32),
        reference=lambda x, y: {label: numpy.maximum(x, y) - 1},
        is_elementwise=True,
    )


CASES = [
    Case("grad-sin", _gradient),
    *for_dtypes("grad-masked", _masked_gradient, "float32 float64"),
    Case("grad-masked-product", _masked_product),
    Case("jit-stencil", _replay),
    Case("user-kernel", _user_kernel),
    Case("user-expression", _user_expression),
]
