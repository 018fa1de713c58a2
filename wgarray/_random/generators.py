"""`Generator` and `RandomState`, the functions that make them, and their pickled form."""

# `drawn` supplies the bodies. A Python number is also an ArrayLike, so the overloads overlap.
# mypy: disable-error-code="empty-body, overload-overlap, override"

from __future__ import annotations

import functools
import os
from collections.abc import Mapping, MutableSequence, Sequence
from typing import Any, TypeAlias, overload

import numpy
from numpy.random import Generator as NumPyGenerator
from numpy.random import RandomState as NumPyRandomState

from wgarray import tree
from wgarray._array.convert import to_host
from wgarray._array.core import Array
from wgarray._array.ndarray import ndarray
from wgarray._engine.open_devices import stream_of
from wgarray._interop.numpy import bit_generator_of, global_random_state
from wgarray._names import stable
from wgarray._random import distributions, host, legacy, rejection, sampling
from wgarray._random.arguments import Size
from wgarray._random.dispatch import GeneratorState, drawn
from wgarray._random.shared_draws import SharedDraws
from wgarray._random.state import DeviceBitGenerator, Seed
from wgarray._types import ArrayLike, DTypeLike, HostArray, ShapeLike

PICKLE_VERSION = 1

Out: TypeAlias = ndarray | HostArray | None
Population: TypeAlias = ArrayLike | Sequence[object]  # the elements to draw from, or their number


def _host_seed(seed: object) -> Any:
    """Read back any device arrays in a seed or a state."""
    return tree.map(to_host, seed) if any(isinstance(x, Array) for x in tree.leaves(seed)) else seed


class _AcceptsNumPy(type):
    """A metaclass under which NumPy's own generators, which libraries may return, are instances."""

    def __instancecheck__(cls, x: object) -> bool:
        return type.__instancecheck__(cls.__bases__[-1] if cls in _PUBLIC else cls, x)


class _Picklable(SharedDraws):
    """A generator that pickles as NumPy's generator and the words of any Philox state."""

    def __reduce__(self) -> tuple[object, ...]:
        philox = self._active_philox()
        return restore_generator, (PICKLE_VERSION, self._host, philox and philox.words())


class Generator(_Picklable, numpy.random.Generator, metaclass=_AcceptsNumPy):  # type: ignore[misc]
    """A `numpy.random.Generator` that gives device arrays. Make one with `default_rng`."""

    def __init__(self, bit_generator: numpy.random.BitGenerator) -> None:
        super().__init__(bit_generator)
        self._host = NumPyGenerator(bit_generator)
        self._expose()

    @property
    def bit_generator(self) -> numpy.random.BitGenerator:
        """The source of bits. Once it is read, an unseeded generator draws as if seeded."""
        return self._expose()

    def spawn(self, n_children: int) -> list[Generator]:
        """Return independent child generators, which draw on the device if this one does."""
        children = [Generator(x) for x in host.draw(self._host.bit_generator.spawn, n_children)]
        for child in children:
            if self._philox is not None and child._philox is None:
                child._start_philox()
        return children

    @overload
    def choice(
        self,
        a: Population,
        size: None = None,
        replace: bool = True,
        p: ArrayLike | None = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any: ...
    @overload
    def choice(
        self,
        a: Population,
        size: ShapeLike,
        replace: bool = True,
        p: ArrayLike | None = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> ndarray: ...
    @drawn(NumPyGenerator.choice, sampling.choice)
    def choice(
        self,
        a: Population,
        size: Size = None,
        replace: bool = True,
        p: ArrayLike | None = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any:
        """Draw elements of an array, or of `range(a)`, with optional probabilities `p`."""

    @overload
    def integers(
        self,
        low: float,
        high: float | None = None,
        size: None = None,
        dtype: DTypeLike = numpy.int64,
        endpoint: bool = False,
    ) -> int: ...
    @overload
    def integers(
        self,
        low: ArrayLike,
        high: ArrayLike | None = None,
        size: Size = None,
        dtype: DTypeLike = numpy.int64,
        endpoint: bool = False,
    ) -> ndarray: ...
    @drawn(NumPyGenerator.integers, distributions.integers)
    def integers(
        self,
        low: ArrayLike,
        high: ArrayLike | None = None,
        size: Size = None,
        dtype: DTypeLike = numpy.int64,
        endpoint: bool = False,
    ) -> int | ndarray:
        """Draw integers from `low` up to `high`, or from 0 up to `low`."""

    @drawn(NumPyGenerator.multivariate_hypergeometric)
    def multivariate_hypergeometric(
        self, colors: ArrayLike, nsample: ArrayLike, size: Size = None, method: str = "marginals"
    ) -> ndarray:
        """Draw the count of each colour among `nsample` items taken without replacement."""

    @drawn(NumPyGenerator.multivariate_normal)
    def multivariate_normal(
        self,
        mean: ArrayLike,
        cov: ArrayLike,
        size: Size = None,
        check_valid: str = "warn",
        tol: float = 1e-08,
        *,
        method: str = "svd",
    ) -> ndarray:
        """Draw normal vectors with a mean and a covariance matrix."""

    @drawn(NumPyGenerator.permutation, sampling.permutation)
    def permutation(self, x: Population, axis: int = 0) -> ndarray:
        """Return a shuffled copy of an array, or of `range(x)`."""

    @drawn(NumPyGenerator.permuted, sampling.permuted)
    def permuted(self, x: ArrayLike, *, axis: int | None = None, out: Out = None) -> ndarray:
        """Return a copy in which each line along an axis is shuffled by itself."""

    @overload
    def random(
        self, size: None = None, dtype: DTypeLike = numpy.float64, out: None = None
    ) -> float: ...
    @overload
    def random(
        self, size: Size = None, dtype: DTypeLike = numpy.float64, out: Out = None
    ) -> ndarray: ...
    @drawn(NumPyGenerator.random, distributions.random)
    def random(
        self, size: Size = None, dtype: DTypeLike = numpy.float64, out: Out = None
    ) -> float | ndarray:
        """Draw numbers spread evenly over [0, 1)."""

    @drawn(NumPyGenerator.shuffle, sampling.shuffle)
    def shuffle(self, x: ArrayLike | MutableSequence[Any], axis: int = 0) -> None:
        """Put an array's slices in a random order, in place."""

    @overload
    def standard_exponential(
        self,
        size: None = None,
        dtype: DTypeLike = numpy.float64,
        method: str = "zig",
        out: None = None,
    ) -> float: ...
    @overload
    def standard_exponential(
        self,
        size: Size = None,
        dtype: DTypeLike = numpy.float64,
        method: str = "zig",
        out: Out = None,
    ) -> ndarray: ...
    @drawn(NumPyGenerator.standard_exponential, distributions.standard_exponential)
    def standard_exponential(
        self,
        size: Size = None,
        dtype: DTypeLike = numpy.float64,
        method: str = "zig",
        out: Out = None,
    ) -> float | ndarray:
        """Draw exponentially distributed numbers whose mean is 1."""

    @overload
    def standard_gamma(
        self, shape: float, size: None = None, dtype: DTypeLike = numpy.float64, out: None = None
    ) -> float: ...
    @overload
    def standard_gamma(
        self, shape: ArrayLike, size: Size = None, dtype: DTypeLike = numpy.float64, out: Out = None
    ) -> ndarray: ...
    @drawn(NumPyGenerator.standard_gamma, rejection.standard_gamma)
    def standard_gamma(
        self, shape: ArrayLike, size: Size = None, dtype: DTypeLike = numpy.float64, out: Out = None
    ) -> float | ndarray:
        """Draw as `gamma` does, with a scale of 1."""

    @overload
    def standard_normal(
        self, size: None = None, dtype: DTypeLike = numpy.float64, out: None = None
    ) -> float: ...
    @overload
    def standard_normal(
        self, size: Size = None, dtype: DTypeLike = numpy.float64, out: Out = None
    ) -> ndarray: ...
    @drawn(NumPyGenerator.standard_normal, distributions.standard_normal)
    def standard_normal(
        self, size: Size = None, dtype: DTypeLike = numpy.float64, out: Out = None
    ) -> float | ndarray:
        """Draw normal numbers with mean 0 and standard deviation 1."""


class RandomState(_Picklable, numpy.random.RandomState, metaclass=_AcceptsNumPy):  # type: ignore[misc]
    """A `numpy.random.RandomState` that gives device arrays. With no seed, it draws them there."""

    def __init__(self, seed: Seed | numpy.random.BitGenerator = None) -> None:
        self._adopt(NumPyRandomState(_host_seed(seed)))
        if seed is None:
            self._start_philox()

    def _adopt(self, original: NumPyRandomState) -> None:
        """Share the bit generator of one of NumPy's generators, and use that for host draws."""
        NumPyRandomState.__init__(self, bit_generator_of(original))
        self._host = original
        self._expose()

    def seed(self, seed: ArrayLike | None = None) -> None:
        """Start NumPy's random sequence for a seed, or with none, a fresh one on the device."""
        host.draw(self._host.seed, _host_seed(seed))
        if seed is None:
            # This gives the generator a seed sequence again, by which a later seed is noticed.
            self._host.__init__()
            self._adopt(self._host)
            self._start_philox()

    def get_state(self, legacy: bool = True) -> Any:
        """Return NumPy's state. From now on, an unseeded generator draws as a seeded one does."""
        self._expose()
        return self._host.get_state(legacy)

    def set_state(self, state: Mapping[str, object] | Sequence[object]) -> None:
        """Continue NumPy's random sequence from a state that `get_state` returned."""
        host.draw(self._host.set_state, _host_seed(state))
        self._expose()

    @overload
    def choice(
        self, a: Population, size: None = None, replace: bool = True, p: ArrayLike | None = None
    ) -> Any: ...
    @overload
    def choice(
        self, a: Population, size: ShapeLike, replace: bool = True, p: ArrayLike | None = None
    ) -> ndarray: ...
    @drawn(NumPyRandomState.choice, legacy.choice)
    def choice(
        self, a: Population, size: Size = None, replace: bool = True, p: ArrayLike | None = None
    ) -> Any:
        """Draw elements of an array, or of `range(a)`, with optional probabilities `p`."""

    @drawn(NumPyRandomState.multivariate_normal)
    def multivariate_normal(
        self,
        mean: ArrayLike,
        cov: ArrayLike,
        size: Size = None,
        check_valid: str = "warn",
        tol: float = 1e-08,
    ) -> ndarray:
        """Draw normal vectors with a mean and a covariance matrix."""

    @drawn(NumPyRandomState.permutation, legacy.permutation)
    def permutation(self, x: Population) -> ndarray:
        """Return a shuffled copy of an array, or of `range(x)`."""

    @overload
    def rand(self) -> float: ...
    @overload
    def rand(self, *args: int) -> ndarray: ...
    @drawn(NumPyRandomState.rand, legacy.rand)
    def rand(self, *args: int) -> float | ndarray:
        """Draw as `random` does, with the length of each axis as an argument."""

    @overload
    def randint(
        self, low: float, high: float | None = None, size: None = None, dtype: DTypeLike = int
    ) -> int: ...
    @overload
    def randint(
        self,
        low: ArrayLike,
        high: ArrayLike | None = None,
        size: Size = None,
        dtype: DTypeLike = int,
    ) -> ndarray: ...
    @drawn(NumPyRandomState.randint, legacy.randint)
    def randint(
        self,
        low: ArrayLike,
        high: ArrayLike | None = None,
        size: Size = None,
        dtype: DTypeLike = int,
    ) -> int | ndarray:
        """Draw integers from `low` up to `high`, or from 0 up to `low`. The end is left out."""

    @overload
    def randn(self) -> float: ...
    @overload
    def randn(self, *args: int) -> ndarray: ...
    @drawn(NumPyRandomState.randn, legacy.randn)
    def randn(self, *args: int) -> float | ndarray:
        """Draw as `standard_normal` does, with the length of each axis as an argument."""

    @overload
    def random(self, size: None = None) -> float: ...
    @overload
    def random(self, size: Size = None) -> ndarray: ...
    @drawn(NumPyRandomState.random, legacy.random_sample)
    def random(self, size: Size = None) -> float | ndarray:
        """Draw numbers spread evenly over [0, 1)."""

    @overload
    def random_integers(self, low: float, high: float | None = None, size: None = None) -> int: ...
    @overload
    def random_integers(
        self, low: ArrayLike, high: ArrayLike | None = None, size: Size = None
    ) -> ndarray: ...
    @drawn(NumPyRandomState.random_integers)
    def random_integers(
        self, low: ArrayLike, high: ArrayLike | None = None, size: Size = None
    ) -> int | ndarray:
        """Draw as `randint` does, but from 1 by default and including the end. It is deprecated."""

    @overload
    def random_sample(self, size: None = None) -> float: ...
    @overload
    def random_sample(self, size: Size = None) -> ndarray: ...
    @drawn(NumPyRandomState.random_sample, legacy.random_sample)
    def random_sample(self, size: Size = None) -> float | ndarray:
        """Draw numbers spread evenly over [0, 1)."""

    @drawn(NumPyRandomState.shuffle, legacy.shuffle)
    def shuffle(self, x: ArrayLike | MutableSequence[Any]) -> None:
        """Put an array's slices in a random order, in place."""

    @overload
    def standard_exponential(self, size: None = None) -> float: ...
    @overload
    def standard_exponential(self, size: Size = None) -> ndarray: ...
    @drawn(NumPyRandomState.standard_exponential, legacy.standard_exponential)
    def standard_exponential(self, size: Size = None) -> float | ndarray:
        """Draw exponentially distributed numbers whose mean is 1."""

    @overload
    def standard_gamma(self, shape: float, size: None = None) -> float: ...
    @overload
    def standard_gamma(self, shape: ArrayLike, size: Size = None) -> ndarray: ...
    @drawn(NumPyRandomState.standard_gamma, rejection.legacy_standard_gamma)
    def standard_gamma(self, shape: ArrayLike, size: Size = None) -> float | ndarray:
        """Draw as `gamma` does, with a scale of 1."""

    @overload
    def standard_normal(self, size: None = None) -> float: ...
    @overload
    def standard_normal(self, size: Size = None) -> ndarray: ...
    @drawn(NumPyRandomState.standard_normal, legacy.standard_normal)
    def standard_normal(self, size: Size = None) -> float | ndarray:
        """Draw normal numbers with mean 0 and standard deviation 1."""

    @overload
    def tomaxint(self, size: None = None) -> int: ...
    @overload
    def tomaxint(self, size: Size = None) -> ndarray: ...
    @drawn(NumPyRandomState.tomaxint, legacy.tomaxint)
    def tomaxint(self, size: Size = None) -> int | ndarray:
        """Draw integers from 0 to the largest that int64 holds."""


_PUBLIC = (Generator, RandomState)


def _from_numpy(original: NumPyGenerator | NumPyRandomState) -> Any:
    """Return wgarray's generator of the same kind, on the state of one of NumPy's."""
    if isinstance(original, NumPyGenerator):
        return Generator(original.bit_generator)
    found = RandomState.__new__(RandomState)
    found._adopt(original)
    return found


@stable
def restore_generator(
    version: int, original: NumPyGenerator | NumPyRandomState, words: list[int] | None
) -> Generator | RandomState:
    """Rebuild a pickled generator from NumPy's generator and the words of any Philox state."""
    if version > PICKLE_VERSION:
        raise ValueError("this generator was pickled by a newer wgarray; upgrade to read it")
    found = _from_numpy(original)
    if words is not None and found._philox is None:
        found._start_philox().set_words(words)
    return found


@functools.cache
def global_state() -> RandomState:
    """Return the generator behind the functions of `wgarray.random`.

    It shares NumPy's global state, so that one seed serves a script and the libraries that it
    calls.
    """
    found: RandomState = _from_numpy(global_random_state())
    bits = bit_generator_of(found._host)
    if type(bits) is numpy.random.MT19937 and bits.seed_seq is not None:
        found._start_philox()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=functools.partial(_reseed_unless_seeded, found))
    return found


def _reseed_unless_seeded(state: RandomState) -> None:
    """Give a forked child numbers of its own, as NumPy does when it loads `random` in the child."""
    bits = bit_generator_of(state._host)
    is_unseeded = type(bits) is numpy.random.MT19937 and state._active_philox() is not None
    if is_unseeded and bits.lock.acquire(blocking=False):  # or its holder would never free it
        bits.lock.release()
        state.seed()


def default_rng(
    seed: Seed | numpy.random.BitGenerator | NumPyGenerator | NumPyRandomState = None,
) -> Generator:
    """Return a generator that gives exactly NumPy's numbers for a seed.

    With no seed, it draws arrays on the device instead, which is faster.

    >>> import wgarray as np
    >>> np.random.default_rng(0).integers(10, size=3).tolist()
    [8, 6, 5]
    """
    if isinstance(seed, GeneratorState):
        return seed if isinstance(seed, Generator) else Generator(seed._expose())
    found = Generator(numpy.random.default_rng(_host_seed(seed)).bit_generator)
    if seed is None:
        found._start_philox()
    return found


def device_rng(seed: Seed = None) -> Generator:
    """Return a repeatable generator that draws arrays on the device, from Philox4x32-10.

    `seed` is an integer, a sequence of them or a `SeedSequence`. The numbers are not NumPy's.
    Distributions with no device code come from a host generator with the same seed. So do single
    numbers, except inside `jit` and other traced code, which draws them as `size=()` would.
    """
    bits = DeviceBitGenerator(_host_seed(seed))
    bits._philox.state_on(stream_of())
    return Generator(bits)
