"""`Generator` and `RandomState`, which choose for each call where it is drawn."""

import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy

from wgarray import tree
from wgarray._array.convert import HostOnly, to_host
from wgarray._array.core import Array
from wgarray._engine.open_devices import stream_of
from wgarray._interop.host_libraries import draws_for_host
from wgarray._interop.numpy import bit_generator_of, global_random_state
from wgarray._names import Function, declared_as, stable
from wgarray._random import distributions, host, legacy, sampling
from wgarray._random.sources import DeviceSource, ExactSource, VariateSource, can_jump
from wgarray._random.state import DeviceBitGenerator, PhiloxState

PICKLE_VERSION = 1

# From a seeded stream, these are computed on the device if it can jump ahead.
_JUMPING = {distributions.random, distributions.uniform}
# And these draw on the host, but leave the arrays among their arguments on the device.
_EXACT = {
    *(*_JUMPING, distributions.normal, distributions.standard_normal, distributions.exponential),
    *(sampling.choice, sampling.shuffle, sampling.permutation, sampling.permuted),
    *(legacy.choice, legacy.shuffle, legacy.permutation),
}
_NUMBERS = {int, float}


def _method(original: Any, on_device: Callable[..., Any] | None = None) -> Any:
    """A method of NumPy's class, which first tries `on_device(source, ...)` where it applies."""
    name, is_exact, jumps = original.__name__, on_device in _EXACT, on_device in _JUMPING
    parameters = list(inspect.signature(original).parameters)[1:]
    before_size = parameters.index("size") if "size" in parameters else 0

    def source_for(self: "_Draws", given: tuple[Any, ...]) -> VariateSource | None:
        stream = self._device_stream()
        if stream is not None:
            return DeviceSource(self._host, given, stream)
        is_jump = jumps and can_jump(self._host)
        if is_jump or (is_exact and any(isinstance(x, Array) for x in given)):
            return ExactSource(self._host, given)
        return None

    def method(self: "_Draws", /, *args: Any, **kwargs: Any) -> Any:
        is_scalar = not kwargs and len(args) <= before_size and _NUMBERS.issuperset(map(type, args))
        if is_scalar or draws_for_host(sys._getframe().f_back):
            return host.draw(getattr(self._host, name), *args, **kwargs)
        source = on_device and source_for(self, (*args, *kwargs.values()))
        if on_device and source:
            try:
                return on_device(source, *args, **kwargs)
            except HostOnly:
                pass
        return host.sample(getattr(self._host, name), args, kwargs)

    return method


def _drawn(
    original: Any, on_device: Callable[..., Any] | None = None
) -> Callable[[Function], Function]:
    """Gives `_method` as the body of a declaration."""
    return lambda declared: declared_as(declared, _method(original, on_device))


def _host_seed(seed: Any) -> Any:
    return tree.map(to_host, seed) if any(isinstance(x, Array) for x in tree.leaves(seed)) else seed


class _CountsNumPys(type):
    """NumPy's own generators, which libraries may return, are instances too."""

    def __instancecheck__(cls, x: Any) -> bool:
        return type.__instancecheck__(cls.__bases__[-1] if cls in _PUBLIC else cls, x)


_New, _Old = numpy.random.Generator, numpy.random.RandomState


class _Draws:
    """What the two classes share.

    `_host` is a plain NumPy generator on the same bits, since NumPy's methods call one another.
    `_stream` is the device's stream, or None for NumPy's exact one.
    """

    _host: Any
    _stream: PhiloxState | None
    _origin: Any

    def _device_stream(self) -> PhiloxState | None:
        """None once NumPy has seeded the bit generator, which replaces its seed sequence."""
        return self._stream if self._origin is bit_generator_of(self._host).seed_seq else None

    def _leave_unseeded(self) -> PhiloxState:
        self._stream = PhiloxState(self._origin)
        return self._stream

    def _expose(self) -> Any:
        """The bit generator. Its state can now be saved and restored, so draws must follow it."""
        bits = bit_generator_of(self._host)
        self._origin = bits.seed_seq
        self._stream = bits._stream if isinstance(bits, DeviceBitGenerator) else None
        return bits

    def __reduce__(self) -> tuple[Any, ...]:
        stream = self._device_stream()
        return restore_generator, (PICKLE_VERSION, self._host, stream and stream.words())

    @_drawn(_New.beta)
    def beta(self, a: Any, b: Any, size: Any = None) -> Any:
        """Numbers in [0, 1] whose density is proportional to x**(a - 1) * (1 - x)**(b - 1)."""

    @_drawn(_New.binomial, distributions.binomial)
    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        """The number of successes in `n` trials that each succeed with probability `p`."""

    @_drawn(_New.bytes)
    def bytes(self, length: Any) -> Any:
        """A Python bytes object of random content."""

    @_drawn(_New.chisquare)
    def chisquare(self, df: Any, size: Any = None) -> Any:
        """Sums of `df` squared standard normal numbers."""

    @_drawn(_New.dirichlet)
    def dirichlet(self, alpha: Any, size: Any = None) -> Any:
        """Vectors of shares that add up to 1, with concentrations `alpha`."""

    @_drawn(_New.exponential, distributions.exponential)
    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        """Exponentially distributed numbers whose mean is `scale`."""

    @_drawn(_New.f)
    def f(self, dfnum: Any, dfden: Any, size: Any = None) -> Any:
        """Ratios of two chi-square numbers, each over its degrees of freedom."""

    @_drawn(_New.gamma)
    def gamma(self, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
        """Positive numbers whose density is proportional to x**(shape - 1) * exp(-x / scale)."""

    @_drawn(_New.geometric, distributions.geometric)
    def geometric(self, p: Any, size: Any = None) -> Any:
        """The number of the first trial to succeed, when each does with probability `p`."""

    @_drawn(_New.gumbel, distributions.gumbel)
    def gumbel(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        """Numbers from Gumbel's distribution of maxima, whose mode is `loc`."""

    @_drawn(_New.hypergeometric)
    def hypergeometric(self, ngood: Any, nbad: Any, nsample: Any, size: Any = None) -> Any:
        """The number of good items among `nsample` that are drawn and not put back."""

    @_drawn(_New.laplace, distributions.laplace)
    def laplace(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        """Numbers whose density falls exponentially on both sides of `loc`."""

    @_drawn(_New.logistic, distributions.logistic)
    def logistic(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        """Numbers whose distribution function is expit((x - loc) / scale)."""

    @_drawn(_New.lognormal, distributions.lognormal)
    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
        """Numbers whose logarithm is normal, with this mean and deviation."""

    @_drawn(_New.logseries)
    def logseries(self, p: Any, size: Any = None) -> Any:
        """Integers k >= 1 with probability proportional to p**k / k."""

    @_drawn(_New.multinomial)
    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> Any:
        """How often each outcome occurs in `n` trials, given their probabilities."""

    @_drawn(_New.negative_binomial)
    def negative_binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        """The number of failures before `n` successes of probability `p`."""

    @_drawn(_New.noncentral_chisquare)
    def noncentral_chisquare(self, df: Any, nonc: Any, size: Any = None) -> Any:
        """Sums of `df` squared normal numbers whose squared means add up to `nonc`."""

    @_drawn(_New.noncentral_f)
    def noncentral_f(self, dfnum: Any, dfden: Any, nonc: Any, size: Any = None) -> Any:
        """Like `f`, but the numerator has noncentrality `nonc`."""

    @_drawn(_New.normal, distributions.normal)
    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        """Normal numbers with mean `loc` and standard deviation `scale`."""

    @_drawn(_New.pareto, distributions.pareto)
    def pareto(self, a: Any, size: Any = None) -> Any:
        """Positive numbers whose density is proportional to (1 + x)**-(a + 1)."""

    @_drawn(_New.poisson)
    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        """Counts of independent events, of which `lam` are expected."""

    @_drawn(_New.power, distributions.power)
    def power(self, a: Any, size: Any = None) -> Any:
        """Numbers in [0, 1] whose density is proportional to x**(a - 1)."""

    @_drawn(_New.rayleigh, distributions.rayleigh)
    def rayleigh(self, scale: Any = 1.0, size: Any = None) -> Any:
        """Lengths of plane vectors whose components are normal, with deviation `scale`."""

    @_drawn(_New.standard_cauchy, distributions.standard_cauchy)
    def standard_cauchy(self, size: Any = None) -> Any:
        """Numbers whose density is proportional to 1 / (1 + x**2)."""

    @_drawn(_New.standard_t)
    def standard_t(self, df: Any, size: Any = None) -> Any:
        """Numbers from Student's distribution with `df` degrees of freedom."""

    @_drawn(_New.triangular, distributions.triangular)
    def triangular(self, left: Any, mode: Any, right: Any, size: Any = None) -> Any:
        """Numbers whose density rises straight from `left` to `mode`, and falls to `right`."""

    @_drawn(_New.uniform, distributions.uniform)
    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        """Numbers spread evenly from `low` up to `high`."""

    @_drawn(_New.vonmises)
    def vonmises(self, mu: Any, kappa: Any, size: Any = None) -> Any:
        """Angles in [-pi, pi] that gather round `mu`, more tightly as `kappa` grows."""

    @_drawn(_New.wald)
    def wald(self, mean: Any, scale: Any, size: Any = None) -> Any:
        """Positive numbers from the inverse Gaussian distribution."""

    @_drawn(_New.weibull, distributions.weibull)
    def weibull(self, a: Any, size: Any = None) -> Any:
        """Standard exponential numbers raised to the power 1 / a."""

    @_drawn(_New.zipf)
    def zipf(self, a: Any, size: Any = None) -> Any:
        """Integers k >= 1 with probability proportional to k**-a."""


class Generator(_Draws, numpy.random.Generator, metaclass=_CountsNumPys):
    """`numpy.random.Generator`, giving device arrays. Make one with `default_rng`."""

    __module__ = "wgarray.random"

    def __init__(self, bit_generator: Any) -> None:
        super().__init__(bit_generator)
        self._host = _New(bit_generator)
        self._expose()

    @property
    def bit_generator(self) -> Any:
        """The source of bits. Once asked for it, an unseeded generator draws as a seeded one."""
        return self._expose()

    def spawn(self, n_children: int) -> list[Any]:
        """Independent child generators, which draw where this one does."""
        children = [Generator(x) for x in host.draw(self._host.bit_generator.spawn, n_children)]
        for child in children:
            if self._stream is not None and child._stream is None:
                child._leave_unseeded()
        return children

    @_drawn(_New.choice, sampling.choice)
    def choice(
        self,
        a: Any,
        size: Any = None,
        replace: bool = True,
        p: Any = None,
        axis: Any = 0,
        shuffle: bool = True,
    ) -> Any:
        """Elements picked from an array, or from `range(a)`, with optional probabilities."""

    @_drawn(_New.integers, distributions.integers)
    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = numpy.int64,
        endpoint: bool = False,
    ) -> Any:
        """Integers from `low` up to `high`, or from 0 up to `low`."""

    @_drawn(_New.multivariate_hypergeometric)
    def multivariate_hypergeometric(
        self, colors: Any, nsample: Any, size: Any = None, method: str = "marginals"
    ) -> Any:
        """How many of each colour are among `nsample` items drawn and not put back."""

    @_drawn(_New.multivariate_normal)
    def multivariate_normal(
        self,
        mean: Any,
        cov: Any,
        size: Any = None,
        check_valid: str = "warn",
        tol: Any = 1e-08,
        *,
        method: str = "svd",
    ) -> Any:
        """Normal vectors with a mean and a covariance matrix."""

    @_drawn(_New.permutation, sampling.permutation)
    def permutation(self, x: Any, axis: Any = 0) -> Any:
        """A shuffled copy of an array, or of `range(x)`."""

    @_drawn(_New.permuted, sampling.permuted)
    def permuted(self, x: Any, *, axis: Any = None, out: Any = None) -> Any:
        """A copy in which each line along an axis is shuffled by itself."""

    @_drawn(_New.random, distributions.random)
    def random(self, size: Any = None, dtype: Any = numpy.float64, out: Any = None) -> Any:
        """Numbers spread evenly over [0, 1)."""

    @_drawn(_New.shuffle, sampling.shuffle)
    def shuffle(self, x: Any, axis: Any = 0) -> Any:
        """Put an array's slices in a random order, in place."""

    @_drawn(_New.standard_exponential, distributions.standard_exponential)
    def standard_exponential(
        self, size: Any = None, dtype: Any = numpy.float64, method: str = "zig", out: Any = None
    ) -> Any:
        """Exponentially distributed numbers whose mean is 1."""

    @_drawn(_New.standard_gamma)
    def standard_gamma(
        self, shape: Any, size: Any = None, dtype: Any = numpy.float64, out: Any = None
    ) -> Any:
        """`gamma` with a scale of 1."""

    @_drawn(_New.standard_normal, distributions.standard_normal)
    def standard_normal(self, size: Any = None, dtype: Any = numpy.float64, out: Any = None) -> Any:
        """Normal numbers with mean 0 and standard deviation 1."""


class RandomState(_Draws, numpy.random.RandomState, metaclass=_CountsNumPys):
    """`numpy.random.RandomState`, giving device arrays. With no seed it draws them there."""

    __module__ = "wgarray.random"

    def __init__(self, seed: Any = None) -> None:
        self._adopt(_Old(_host_seed(seed)))
        if seed is None:
            self._leave_unseeded()

    def _adopt(self, original: Any) -> None:
        _Old.__init__(self, bit_generator_of(original))
        self._host = original
        self._expose()

    def seed(self, seed: Any = None) -> None:
        """Start NumPy's exact stream for a seed, or with none, a fresh one on the device."""
        host.draw(self._host.seed, _host_seed(seed))
        if seed is None:
            self._host.__init__()  # brings back a seed sequence, by which a later seed is noticed
            self._adopt(self._host)
            self._leave_unseeded()

    def get_state(self, legacy: bool = True) -> Any:
        """NumPy's state, on the host. From now on an unseeded generator draws as a seeded one."""
        self._expose()
        return self._host.get_state(legacy)

    def set_state(self, state: Any) -> None:
        """Continue NumPy's exact stream from a state."""
        host.draw(self._host.set_state, _host_seed(state))
        self._expose()

    @_drawn(_Old.choice, legacy.choice)
    def choice(self, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
        """Elements picked from an array, or from `range(a)`, with optional probabilities."""

    @_drawn(_Old.multivariate_normal)
    def multivariate_normal(
        self, mean: Any, cov: Any, size: Any = None, check_valid: str = "warn", tol: Any = 1e-08
    ) -> Any:
        """Normal vectors with a mean and a covariance matrix."""

    @_drawn(_Old.permutation, legacy.permutation)
    def permutation(self, x: Any) -> Any:
        """A shuffled copy of an array, or of `range(x)`."""

    @_drawn(_Old.rand, legacy.rand)
    def rand(self, *args: Any) -> Any:
        """`random`, with the length of each axis as an argument."""

    @_drawn(_Old.randint, legacy.randint)
    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
        """Integers from `low` up to `high`, or from 0 up to `low`. The end is left out."""

    @_drawn(_Old.randn, legacy.randn)
    def randn(self, *args: Any) -> Any:
        """`standard_normal`, with the length of each axis as an argument."""

    @_drawn(_Old.random, legacy.random_sample)
    def random(self, size: Any = None) -> Any:
        """Numbers spread evenly over [0, 1)."""

    @_drawn(_Old.random_integers)
    def random_integers(self, low: Any, high: Any = None, size: Any = None) -> Any:
        """Like `randint`, but from 1 by default and including the end. NumPy deprecates it."""

    @_drawn(_Old.random_sample, legacy.random_sample)
    def random_sample(self, size: Any = None) -> Any:
        """Numbers spread evenly over [0, 1)."""

    @_drawn(_Old.shuffle, legacy.shuffle)
    def shuffle(self, x: Any) -> Any:
        """Put an array's slices in a random order, in place."""

    @_drawn(_Old.standard_exponential, legacy.standard_exponential)
    def standard_exponential(self, size: Any = None) -> Any:
        """Exponentially distributed numbers whose mean is 1."""

    @_drawn(_Old.standard_gamma)
    def standard_gamma(self, shape: Any, size: Any = None) -> Any:
        """`gamma` with a scale of 1."""

    @_drawn(_Old.standard_normal, legacy.standard_normal)
    def standard_normal(self, size: Any = None) -> Any:
        """Normal numbers with mean 0 and standard deviation 1."""

    @_drawn(_Old.tomaxint, legacy.tomaxint)
    def tomaxint(self, size: Any = None) -> Any:
        """Integers from 0 to the largest that int64 holds."""


_PUBLIC = (Generator, RandomState)


def _around(original: Any) -> Any:
    """Our generator on the state of one of NumPy's."""
    if isinstance(original, _New):
        return Generator(original.bit_generator)
    found = RandomState.__new__(RandomState)
    found._adopt(original)
    return found


@stable
def restore_generator(version: int, original: Any, words: list[int] | None) -> Any:
    if version > PICKLE_VERSION:
        raise ValueError("this generator was pickled by a newer wgarray; upgrade to read it")
    found = _around(original)
    if words is not None and found._stream is None:
        found._leave_unseeded().set_words(words)
    return found


def global_state() -> RandomState:
    """It shares NumPy's, so that one seed serves a script and the libraries that it calls."""
    found: RandomState = _around(global_random_state())
    bits = bit_generator_of(found._host)
    if type(bits) is numpy.random.MT19937 and bits.seed_seq is not None:
        found._leave_unseeded()
    return found


def default_rng(seed: Any = None) -> Generator:
    """A generator with NumPy's exact stream for a seed. With none, it draws on the device."""
    if isinstance(seed, _Draws):
        return seed if isinstance(seed, Generator) else Generator(seed._expose())
    found = Generator(numpy.random.default_rng(_host_seed(seed)).bit_generator)
    if seed is None:
        found._leave_unseeded()
    return found


def device_rng(seed: Any = None) -> Generator:
    """A repeatable generator that draws arrays on the device, from Philox4x32-10.

    `seed` is an integer, a sequence of them or a `SeedSequence`. The stream is not NumPy's.
    Scalars, and distributions with no device code, come from a host stream of the same seed.
    """
    bits = DeviceBitGenerator(_host_seed(seed))
    bits._stream.state_on(stream_of())
    return Generator(bits)
