"""`numpy.random`, with NumPy's exact streams: numbers are drawn on the host, then uploaded."""

import functools as _functools
from typing import Any as _Any

import numpy as _numpy

from wgarray._array.dispatch import host_version as _host_version

__all__ = ["Generator", "RandomState", "default_rng"]


def _drawing(source: _Any, name: str) -> _Any:
    """An attribute of NumPy's module or of one of its generators."""
    if name.startswith("_"):
        raise AttributeError(name)
    found = getattr(source, name)
    if name == "shuffle":  # a list is shuffled where it is, whatever it holds
        moving = _host_version(found, counted=False)
        return lambda x, *args, **kwargs: (found if isinstance(x, list) else moving)(
            x, *args, **kwargs
        )
    is_function = callable(found) and not isinstance(found, type)
    return _host_version(found, counted=False) if is_function else found


class _Source:
    _host: _Any

    def __getattr__(self, name: str) -> _Any:
        return _drawing(self.__dict__.get("_host"), name)

    def __dir__(self) -> list[str]:
        return dir(self._host)

    def __repr__(self) -> str:
        return repr(self._host)


class Generator(_Source):
    """`numpy.random.Generator`, giving device arrays."""

    def __init__(self, bit_generator: _Any) -> None:
        self._host = _numpy.random.Generator(bit_generator)

    def spawn(self, n_children: int) -> list["Generator"]:
        """Independent child generators."""
        return [Generator(child) for child in self._host.bit_generator.spawn(n_children)]


class RandomState(_Source):
    """`numpy.random.RandomState`, giving device arrays."""

    def __init__(self, seed: _Any = None) -> None:
        self._host = _numpy.random.RandomState(seed)

    def get_state(self, legacy: bool = True) -> _Any:
        """The state, which stays on the host."""
        return self._host.get_state(legacy)


def default_rng(seed: _Any = None) -> Generator:
    """A generator with the stream that `numpy.random.default_rng(seed)` has."""
    if isinstance(seed, Generator):
        return seed
    if isinstance(seed, RandomState):
        seed = seed._host
    elif hasattr(seed, "to_device"):
        seed = _numpy.asarray(seed).tolist()
    return Generator(_numpy.random.default_rng(seed).bit_generator)


get_state = _numpy.random.get_state

__getattr__ = _functools.partial(_drawing, _numpy.random)
