"""`Generator` and `RandomState`, which choose for each call where it is drawn."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy

from wgarray import tree
from wgarray._array.convert import HostOnly, to_host
from wgarray._array.core import Array
from wgarray._engine.tape import tape_of
from wgarray._random import distributions, host, legacy, sampling
from wgarray._random.sources import DeviceSource, ExactSource, Source, can_jump
from wgarray._random.stream import DeviceBitGenerator, Stream

PICKLE_VERSION = 1

# These take a user's generator and hand what it draws to compiled code, so they get NumPy's arrays.
HOST_LIBRARIES = frozenset(
    ("scipy", "sklearn", "skimage", "pandas", "statsmodels", "networkx", "matplotlib", "seaborn")
)

# From a seeded stream, these are computed on the device if it can jump ahead.
_JUMPING = {distributions.random, distributions.uniform}
# And these draw on the host, but leave the arrays among their arguments on the device.
_EXACT = {
    *(*_JUMPING, distributions.normal, distributions.standard_normal, distributions.exponential),
    *(sampling.choice, sampling.shuffle, sampling.permutation, sampling.permuted),
    *(legacy.choice, legacy.shuffle, legacy.permutation),
}
_NUMBERS = {int, float}


def _is_in_host_library(frame: Any) -> bool:
    module = frame and frame.f_globals.get("__name__")
    return str(module).partition(".")[0] in HOST_LIBRARIES


def _method(original: Any, on_device: Callable[..., Any] | None = None) -> Any:
    """A method of NumPy's class, which first tries `on_device(source, ...)` where it applies."""
    name, is_exact, jumps = original.__name__, on_device in _EXACT, on_device in _JUMPING
    parameters = list(inspect.signature(original).parameters)[1:]
    before_size = parameters.index("size") if "size" in parameters else 0

    def source_for(self: "_Draws", given: tuple[Any, ...]) -> Source | None:
        stream = self._device_stream()
        if stream is not None:
            return DeviceSource(self._host, given, stream)
        is_jump = jumps and can_jump(self._host)
        if is_jump or (is_exact and any(isinstance(x, Array) for x in given)):
            return ExactSource(self._host, given)
        return None

    @functools.wraps(original, assigned=("__name__", "__qualname__", "__doc__"), updated=())
    def method(self: "_Draws", /, *args: Any, **kwargs: Any) -> Any:
        is_scalar = not kwargs and len(args) <= before_size and _NUMBERS.issuperset(map(type, args))
        if is_scalar or _is_in_host_library(sys._getframe().f_back):
            return host.draw(getattr(self._host, name), *args, **kwargs)
        source = on_device and source_for(self, (*args, *kwargs.values()))
        if on_device and source:
            try:
                return on_device(source, *args, **kwargs)
            except HostOnly:
                pass
        return host.sample(getattr(self._host, name), args, kwargs)

    return method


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
    _stream: Stream | None
    _origin: Any

    def _device_stream(self) -> Stream | None:
        """None once NumPy has seeded the bit generator, which replaces its seed sequence."""
        return self._stream if self._origin is self._host._bit_generator.seed_seq else None

    def _leave_unseeded(self) -> Stream:
        self._stream = Stream(self._origin)
        return self._stream

    def _expose(self) -> Any:
        """The bit generator. Its state can now be saved and restored, so draws must follow it."""
        bits = self._host._bit_generator
        self._origin = bits.seed_seq
        self._stream = bits.stream if isinstance(bits, DeviceBitGenerator) else None
        return bits

    def __reduce__(self) -> tuple[Any, ...]:
        stream = self._device_stream()
        return restore, (PICKLE_VERSION, self._host, stream and stream.words())

    beta = _method(_New.beta)
    binomial = _method(_New.binomial, distributions.binomial)
    bytes = _method(_New.bytes)
    chisquare = _method(_New.chisquare)
    dirichlet = _method(_New.dirichlet)
    exponential = _method(_New.exponential, distributions.exponential)
    f = _method(_New.f)
    gamma = _method(_New.gamma)
    geometric = _method(_New.geometric, distributions.geometric)
    gumbel = _method(_New.gumbel, distributions.gumbel)
    hypergeometric = _method(_New.hypergeometric)
    laplace = _method(_New.laplace, distributions.laplace)
    logistic = _method(_New.logistic, distributions.logistic)
    lognormal = _method(_New.lognormal, distributions.lognormal)
    logseries = _method(_New.logseries)
    multinomial = _method(_New.multinomial)
    negative_binomial = _method(_New.negative_binomial)
    noncentral_chisquare = _method(_New.noncentral_chisquare)
    noncentral_f = _method(_New.noncentral_f)
    normal = _method(_New.normal, distributions.normal)
    pareto = _method(_New.pareto, distributions.pareto)
    poisson = _method(_New.poisson)
    power = _method(_New.power, distributions.power)
    rayleigh = _method(_New.rayleigh, distributions.rayleigh)
    standard_cauchy = _method(_New.standard_cauchy, distributions.standard_cauchy)
    standard_t = _method(_New.standard_t)
    triangular = _method(_New.triangular, distributions.triangular)
    uniform = _method(_New.uniform, distributions.uniform)
    vonmises = _method(_New.vonmises)
    wald = _method(_New.wald)
    weibull = _method(_New.weibull, distributions.weibull)
    zipf = _method(_New.zipf)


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

    choice = _method(_New.choice, sampling.choice)
    integers = _method(_New.integers, distributions.integers)
    multivariate_hypergeometric = _method(_New.multivariate_hypergeometric)
    multivariate_normal = _method(_New.multivariate_normal)
    permutation = _method(_New.permutation, sampling.permutation)
    permuted = _method(_New.permuted, sampling.permuted)
    random = _method(_New.random, distributions.random)
    shuffle = _method(_New.shuffle, sampling.shuffle)
    standard_exponential = _method(_New.standard_exponential, distributions.standard_exponential)
    standard_gamma = _method(_New.standard_gamma)
    standard_normal = _method(_New.standard_normal, distributions.standard_normal)


class RandomState(_Draws, numpy.random.RandomState, metaclass=_CountsNumPys):
    """`numpy.random.RandomState`, giving device arrays. With no seed it draws them there."""

    __module__ = "wgarray.random"

    def __init__(self, seed: Any = None) -> None:
        self._adopt(_Old(_host_seed(seed)))
        if seed is None:
            self._leave_unseeded()

    def _adopt(self, original: Any) -> None:
        _Old.__init__(self, original._bit_generator)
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

    choice = _method(_Old.choice, legacy.choice)
    multivariate_normal = _method(_Old.multivariate_normal)
    permutation = _method(_Old.permutation, legacy.permutation)
    rand = _method(_Old.rand, legacy.rand)
    randint = _method(_Old.randint, legacy.randint)
    randn = _method(_Old.randn, legacy.randn)
    random = _method(_Old.random, legacy.random_sample)
    random_integers = _method(_Old.random_integers)
    random_sample = _method(_Old.random_sample, legacy.random_sample)
    shuffle = _method(_Old.shuffle, legacy.shuffle)
    standard_exponential = _method(_Old.standard_exponential, legacy.standard_exponential)
    standard_gamma = _method(_Old.standard_gamma)
    standard_normal = _method(_Old.standard_normal, legacy.standard_normal)
    tomaxint = _method(_Old.tomaxint, legacy.tomaxint)


_PUBLIC = (Generator, RandomState)


def _around(original: Any) -> Any:
    """Our generator on the state of one of NumPy's."""
    if isinstance(original, _New):
        return Generator(original.bit_generator)
    found = RandomState.__new__(RandomState)
    found._adopt(original)
    return found


def restore(version: int, original: Any, words: list[int] | None) -> Any:
    """Pickles name this function, so it must keep its name and its module."""
    if version > PICKLE_VERSION:
        raise ValueError("this generator was pickled by a newer wgarray; upgrade to read it")
    found = _around(original)
    if words is not None and found._stream is None:
        found._leave_unseeded().set_words(words)
    return found


def global_state() -> RandomState:
    """It shares NumPy's, so that one seed serves a script and the libraries that it calls."""
    found: RandomState = _around(numpy.random.mtrand._rand)
    bits = found._host._bit_generator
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
    bits.stream.state_on(tape_of())
    return Generator(bits)
