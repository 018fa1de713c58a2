"""The draws whose names or arguments in `RandomState` differ from those in `Generator`."""

import numpy

from wgarray._array.ndarray import ndarray
from wgarray._random import distributions, sampling
from wgarray._random.arguments import Size, require
from wgarray._random.sources import DeviceSource, VariateSource
from wgarray._types import ArrayLike, DTypeLike


def random_sample(source: VariateSource, size: Size = None) -> ndarray:
    return distributions.random(source, size)


def rand(source: VariateSource, *args: int) -> ndarray:
    return distributions.random(source, args or None)


def standard_normal(source: VariateSource, size: Size = None) -> ndarray:
    return distributions.standard_normal(source, size)


def randn(source: VariateSource, *args: int) -> ndarray:
    return distributions.standard_normal(source, args or None)


def standard_exponential(source: DeviceSource, size: Size = None) -> ndarray:
    return distributions.standard_exponential(source, size)


def randint(
    source: DeviceSource,
    low: ArrayLike,
    high: ArrayLike | None = None,
    size: Size = None,
    dtype: DTypeLike = int,
) -> ndarray:
    return distributions.integers(source, low, high, size, "long" if dtype is int else dtype)


def tomaxint(source: DeviceSource, size: Size = None) -> ndarray:
    return distributions.integers(source, 0, 2**63, size)


def choice(
    source: VariateSource,
    a: ArrayLike,
    size: Size = None,
    replace: bool = True,
    p: ArrayLike | None = None,
) -> ndarray:
    require(numpy.ndim(a) <= 1)
    return sampling.choice(source, a, size, replace, p)


def shuffle(source: VariateSource, x: ArrayLike) -> None:
    sampling.shuffle(source, x)


def permutation(source: VariateSource, x: ArrayLike) -> ndarray:
    return sampling.permutation(source, x)
