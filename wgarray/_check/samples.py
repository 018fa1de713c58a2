"""The inputs of the cases. They are seeded, so every run of a case meets the same ones."""

import numpy

from wgarray._dtypes import DType, is_complex
from wgarray._types import HostArray

SWEEP = 2000  # the random elements that follow the special ones


def normal(dtype: DType, *shape: int, seed: int = 0) -> HostArray:
    """Return normally distributed numbers."""
    rng = numpy.random.default_rng([seed, *shape])
    x = rng.standard_normal(shape)
    return (x + 1j * rng.standard_normal(shape) if is_complex(dtype) else x).astype(dtype)


def whole(dtype: DType, *shape: int, low: int = -4, high: int = 5, seed: int = 0) -> HostArray:
    """Return whole numbers. By default they are so small that their sums are exact in any order."""
    rng = numpy.random.default_rng([seed, *shape])
    return rng.integers(low, high, shape, numpy.int32).astype(dtype)


def scattered(dtype: DType, seed: int = 0) -> HostArray:
    """Return floats of both signs and many sizes, whose products are neither tiny nor infinite."""
    rng, reach = numpy.random.default_rng(seed), numpy.finfo(dtype).maxexp // 3
    exponents = numpy.concatenate([rng.integers(-n, n, SWEEP // 2) for n in (4, reach)])
    return (rng.choice([-1, 1], SWEEP) * rng.uniform(1, 2, SWEEP) * 2.0**exponents).astype(dtype)


def special_floats(dtype: DType) -> HostArray:
    """Return the floats that drivers get wrong: zeros, extremes, ties and awkward divisors."""
    largest = float(numpy.finfo(dtype).max)
    sizes = [0, 0.25, 0.5, 1, 1.5, 2.5, 3, 4, 10, 49, min(largest / 1.5, 1e308), largest, numpy.inf]
    return numpy.array([*sizes, *(-float(x) for x in sizes), numpy.nan], dtype)


def floats(dtype: DType) -> HostArray:
    """Return special floats, and then scattered ones."""
    return numpy.concatenate([special_floats(dtype), scattered(dtype)])


def _pairs(special: HostArray, first: HostArray, second: HostArray) -> tuple[HostArray, HostArray]:
    x, y = numpy.meshgrid(special, special, indexing="ij")
    return numpy.append(x, first), numpy.append(y, second)


def float_pairs(dtype: DType) -> tuple[HostArray, HostArray]:
    """Return every pair of special floats, and then pairs of scattered ones."""
    return _pairs(special_floats(dtype), scattered(dtype), scattered(dtype, seed=1))


def integer_pairs(dtype: DType) -> tuple[HostArray, HostArray]:
    """Return every pair of some edge cases, and then pairs of random integers of all lengths."""
    rng, info = numpy.random.default_rng(0), numpy.iinfo(dtype)
    sizes = [0, 1, 2, 7, info.bits - 1, info.bits, 2**31, 2**32 - 1, 2**32, info.max]
    edges = {x for size in sizes for x in (size, -size) if info.min <= x <= info.max} | {info.min}
    bits = rng.integers(info.min, info.max, (2, SWEEP), dtype, endpoint=True)
    first, second = bits >> rng.integers(0, info.bits, bits.shape, dtype)
    return _pairs(numpy.array(sorted(edges), dtype), first, second)
