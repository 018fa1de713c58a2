"""The draws that `RandomState` spells differently from `Generator`."""

from typing import Any

import numpy

from wgarray._random import distributions, sampling
from wgarray._random.arguments import require
from wgarray._random.sources import DeviceSource, VariateSource


def random_sample(source: VariateSource, size: Any = None) -> Any:
    return distributions.random(source, size)


def rand(source: VariateSource, *args: Any) -> Any:
    return distributions.random(source, args or None)


def standard_normal(source: VariateSource, size: Any = None) -> Any:
    return distributions.standard_normal(source, size)


def randn(source: VariateSource, *args: Any) -> Any:
    return distributions.standard_normal(source, args or None)


def standard_exponential(source: DeviceSource, size: Any = None) -> Any:
    return distributions.standard_exponential(source, size)


def randint(
    source: DeviceSource, low: Any, high: Any = None, size: Any = None, dtype: Any = int
) -> Any:
    return distributions.integers(source, low, high, size, "long" if dtype is int else dtype)


def tomaxint(source: DeviceSource, size: Any = None) -> Any:
    return distributions.integers(source, 0, 2**63, size)


def choice(
    source: VariateSource, a: Any, size: Any = None, replace: bool = True, p: Any = None
) -> Any:
    require(numpy.ndim(a) <= 1)
    return sampling.choice(source, a, size, replace, p)


def shuffle(source: VariateSource, x: Any) -> None:
    sampling.shuffle(source, x)


def permutation(source: VariateSource, x: Any) -> Any:
    return sampling.permutation(source, x)
