"""The kinds of agreement with NumPy that wgarray promises, each as a way to compare a formula.

A formula takes arrays and returns its results by label. One that is written with NumPy's functions
serves both sides, since those hand wgarray's arrays to wgarray.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy

import wgarray
from wgarray._array.core import Array
from wgarray._check.case import NotOnDeviceError, proving_device
from wgarray._check.comparison import Comparison
from wgarray._dtypes import FLOAT32, FLOAT64, DType, is_complex, is_inexact
from wgarray._engine.open_devices import stream_of
from wgarray._types import ArrayLike, HostArray

Results: TypeAlias = Mapping[str, ArrayLike]
Formula: TypeAlias = Callable[..., Results]

REAL_ULP, COMPLEX_ULP, DERIVATIVE_ULP = 4, 8, 8
HALF_ULP = 1  # float16 is rounded from a float32 result


def on_device(formula: Formula, *inputs: HostArray) -> dict[str, HostArray]:
    """Evaluate a formula on the device, and return host copies of its results."""
    with proving_device():
        results = formula(*map(wgarray.array, inputs))
        if not all(isinstance(x, Array) for x in results.values()):
            raise NotOnDeviceError("a result was computed by NumPy")
        return {label: numpy.array(x) for label, x in results.items()}


def on_host(formula: Formula, inputs: Sequence[HostArray]) -> dict[str, HostArray]:
    """Evaluate a formula in NumPy, on copies that it may write."""
    results = formula(*(x.copy() for x in inputs))
    return {label: numpy.asarray(x) for label, x in results.items()}


def epsilon(dtype: DType) -> float:
    return float(numpy.finfo(dtype).eps)


def doubled(x: HostArray) -> HostArray:
    """Return floats in double precision, and other arrays as they are."""
    return x.astype(numpy.promote_types(x.dtype, FLOAT64)) if is_inexact(x.dtype) else x


def _widened(x: HostArray) -> HostArray:
    """Return floats in a greater precision, if the host has one."""
    if numpy.finfo(x.dtype).bits < 64:
        return doubled(x)
    return x.astype(numpy.clongdouble if is_complex(x.dtype) else numpy.longdouble)


def _may_flush(dtype: DType) -> bool:
    """Return whether the subnormal numbers of a dtype are left to the driver."""
    return dtype == FLOAT32 or (dtype == FLOAT64 and stream_of().target.float64)


def exactly(
    formula: Formula,
    *inputs: HostArray,
    reference: Formula | None = None,
    is_elementwise: bool = False,
) -> Iterator[Comparison]:
    """Require NumPy's bits. A `reference` takes the formula's place on the host.

    Only elementwise arithmetic may flush a subnormal result.
    """
    wanted = on_host(reference or formula, inputs)
    for label, got in on_device(formula, *inputs).items():
        may_flush = is_elementwise and _may_flush(got.dtype)
        yield Comparison(label, inputs, got, wanted[label], None, may_flush, is_elementwise)


def within_ulp(
    ulp: int, formula: Formula, *inputs: HostArray, reference: Formula | None = None
) -> Iterator[Comparison]:
    """Require elementwise results within some ulp of the modulus, and NumPy's special values."""
    wanted = on_host(reference or formula, [_widened(x) for x in inputs])
    for label, got in on_device(formula, *inputs).items():
        want, info = wanted[label], numpy.finfo(got.dtype)
        exponents = numpy.frexp(numpy.maximum(abs(want), info.tiny))[1]
        allowed = numpy.ldexp(float(ulp), exponents - 1 - info.nmant)
        yield Comparison(label, inputs, got, want, allowed, _may_flush(got.dtype), True)


def in_any_order(
    terms: int, formula: Formula, *inputs: HostArray, reference: Formula | None = None
) -> Iterator[Comparison]:
    """Require sums of products to be as near as any order of adding their terms would make them.

    That is within `terms * eps` times the same sums of magnitudes. The bound grows loose for long
    sums, which are better tested with whole numbers, and `exactly`.
    """
    precise = [doubled(x) for x in inputs]
    wanted = on_host(reference or formula, precise)
    sizes = on_host(reference or formula, [abs(x) for x in precise])
    for label, got in on_device(formula, *inputs).items():
        allowed = terms * epsilon(got.dtype) * sizes[label]
        yield Comparison(label, inputs, got, wanted[label], allowed)


def in_norm(
    units: float, label: str, inputs: Sequence[HostArray], got: HostArray, want: HostArray
) -> Comparison:
    """Require errors within `units * eps` of the largest element, for the first input's eps."""
    allowed = numpy.asarray(units * epsilon(inputs[0].dtype) * abs(want).max())
    return Comparison(label, inputs, got, want, allowed)
