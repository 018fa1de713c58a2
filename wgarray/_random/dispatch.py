"""The choice, for each call of a generator's method, of where its numbers are drawn.

A generator follows one of two random sequences. A seeded one gives NumPy's numbers, and the device
computes large draws of those. An unseeded one, or a `device_rng`, draws arrays from Philox on the
device. Either leaves distributions with no device code to NumPy, and single numbers too, except in
traced code.

A small draw is made by NumPy too, by the placement rule. The exception is a `device_rng`, whose
seed must give the same numbers wherever work is placed.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from wgarray._array.convert import HostOnly, from_host, home_among
from wgarray._array.core import MAX_DIMENSIONS, Array, is_scalar
from wgarray._array.host_call import Keywords
from wgarray._array.hosted import HOST_ARRAY, NUMBERS, host_result
from wgarray._array.placement import place
from wgarray._array.weak_scalars import is_weak, weak
from wgarray._core.home import home_of
from wgarray._core.policy import policy
from wgarray._core.trace import in_progress, innermost_hiding_trace
from wgarray._dtypes import FLOAT64, is_float
from wgarray._interop.host_libraries import is_host_library
from wgarray._interop.numpy import bit_generator_of
from wgarray._names import Function, declared_as
from wgarray._placement.rules import draw_rule
from wgarray._primitives.elementwise import cast
from wgarray._random import distributions, host, legacy, sampling
from wgarray._random.seeded import variates
from wgarray._random.seeded.draws import BY_METHOD
from wgarray._random.sources import DeviceSource, ExactSource, VariateSource, can_jump
from wgarray._random.state import DeviceBitGenerator, PhiloxState


class GeneratorState:
    """The state that `Generator` and `RandomState` add to NumPy's classes.

    Attributes:
        _host: A plain NumPy generator on the same bit generator. Host draws use it, since NumPy's
            methods call one another and must not reach the overrides.
        _philox: The state of the device's random sequence, or None to follow NumPy's.
        _seed_sequence: The seed sequence that the bit generator had when `_philox` was set.
    """

    _host: Any
    _philox: PhiloxState | None
    _seed_sequence: Any

    def _active_philox(self) -> PhiloxState | None:
        """Return the Philox state, or None if draws must follow NumPy's random sequence.

        NumPy may seed the bit generator without telling wgarray. That replaces its seed sequence.
        """
        is_reseeded = self._seed_sequence is not bit_generator_of(self._host).seed_seq
        return None if is_reseeded else self._philox

    def _start_philox(self) -> PhiloxState:
        """Draw arrays on the device from now on, as an unseeded generator does."""
        self._philox = PhiloxState(self._seed_sequence)
        return self._philox

    def _follow(self, words: Sequence[int] | None) -> None:
        """Go on from some words of Philox, or with None, follow NumPy's random sequence."""
        earlier = self._philox
        self._expose()
        if words is not None:  # a `jit` function may hold the array of the earlier state
            self._philox = self._philox or earlier or PhiloxState(numpy.random.SeedSequence(0))
            self._philox.set_words(words)

    def _expose(self) -> numpy.random.BitGenerator:
        """Return the bit generator, and make draws follow it, since its state can then be set."""
        bits = bit_generator_of(self._host)
        self._seed_sequence = bits.seed_seq
        self._philox = bits._philox if isinstance(bits, DeviceBitGenerator) else None
        return bits


# For a seeded generator, the device computes these if the bit generator can jump ahead.
_JUMPING = {distributions.random, distributions.uniform}
# For a seeded generator, these can take NumPy's variates and leave their arguments on the device.
_EXACT = {
    *_JUMPING, distributions.normal, distributions.standard_normal, distributions.exponential,
    sampling.choice, sampling.shuffle, sampling.permutation, sampling.permuted,
    legacy.choice, legacy.shuffle, legacy.permutation,
}  # fmt: skip
_INTEGERS = frozenset({int})


def _is_plainly_small(size: object, args: Sequence[object], kwargs: Keywords) -> bool:
    """Return whether a draw has a small `size`, and only Python numbers as its other arguments."""
    for x in (*args, *kwargs.values()):
        if x is not size and type(x) is not float and type(x) is not int:
            return False
    if type(size) is tuple and _INTEGERS.issuperset(map(type, size)):
        size = math.prod(size)
    count = 1 if size is None else size
    return type(count) is int and count <= policy.limit and "out" not in kwargs


def _as_single_draw(found: Array, arguments: Keywords) -> object:
    """Return a traced draw of one number, as a weak scalar if NumPy would give a Python number."""
    if any(isinstance(x, Array) and not is_weak(x) for x in arguments.values()):
        return found
    if is_float(found.dtype) and "replace" not in arguments:
        return weak(cast(found, FLOAT64))
    if "replace" in arguments:  # `choice` gives an element, unless it is given a count
        is_pythons = not numpy.ndim(arguments["a"])
    else:
        is_pythons = arguments.get("dtype", int) is int or arguments["dtype"] is bool
    return weak(found) if is_pythons else found


def _method(
    original: Callable[..., object], on_device: Callable[..., object] | None = None
) -> Callable[..., object]:
    """Make the override of a NumPy method, which calls `on_device(source, ...)` where it can."""
    name, is_exact, jumps = original.__name__, on_device in _EXACT, on_device in _JUMPING
    signature = inspect.signature(original)
    parameters = list(signature.parameters)[1:]
    before_size = parameters.index("size") if "size" in parameters else 0
    rule = draw_rule(original, parameters)
    follow = BY_METHOD.get(original)
    takes_lengths = name in ("rand", "randn")
    # The quick way for small arrays takes no argument after `size`, and no method that lacks one.
    most_arguments = before_size + 1 if "size" in parameters else -1
    if takes_lengths:
        most_arguments = MAX_DIMENSIONS

    def source_for(self: GeneratorState, given: tuple[object, ...]) -> VariateSource | None:
        philox = self._active_philox()
        if philox is not None:
            return DeviceSource(self._host, given, philox)
        is_jump = jumps and can_jump(self._host)
        if is_jump or (is_exact and any(isinstance(x, Array) for x in given)):
            return ExactSource(self._host, given)
        return None

    def may_follow(self: GeneratorState, args: Sequence[object], kwargs: Keywords) -> bool:
        """Return whether a draw is seeded, and may be large enough for the device to compute."""
        if self._active_philox() is not None or innermost_hiding_trace() is not None:
            return False
        sizes = [x.size for x in (*args, *kwargs.values()) if isinstance(x, Array | numpy.ndarray)]
        count = max([rule.estimate(rule.work, args, kwargs) if rule.work else 0, *sizes])
        return count >= variates.FEWEST and variates.can_follow(self._host)

    def draw_arrays(self: GeneratorState, /, *args: object, **kwargs: object) -> object:
        if follow is not None and may_follow(self, args, kwargs):
            with contextlib.suppress(HostOnly):
                seeded = variates.SeededSource(self._host, (*args, *kwargs.values()))
                return follow(seeded, *args, **kwargs)
        source = on_device and source_for(self, (*args, *kwargs.values()))
        if on_device and source:
            try:
                return on_device(source, *args, **kwargs)
            except HostOnly:
                if innermost_hiding_trace() is not None:
                    host.rehearse(self._host, name, args, kwargs)
        return host.sample(getattr(self._host, name), args, kwargs)

    def draw_placed(self: GeneratorState, args: Sequence[object], kwargs: Keywords) -> object:
        """Draw on the cheaper side, with a result whose type does not show which that was."""
        if innermost_hiding_trace():
            found = draw_arrays(self, *args, **kwargs)
            if isinstance(found, Array) and is_scalar(found):
                given = signature.bind(self, *args, **kwargs)
                given.apply_defaults()
                return _as_single_draw(found, given.arguments)
        elif isinstance(bit_generator_of(self._host), DeviceBitGenerator):
            found = draw_arrays(self, *args, **kwargs)
        else:
            on_host = getattr(self._host, name)
            found = place(rule, functools.partial(draw_arrays, self), args, kwargs, on_host)
        if type(found) in NUMBERS and on_device and (is_exact or self._active_philox()):
            arrays = [x for x in (*args, *kwargs.values()) if isinstance(x, Array)]
            if arrays:  # the device code gives its own scalar
                return from_host(numpy.asarray(found)[()], home_among(arrays))
        return found

    def method(self: GeneratorState, /, *args: object, **kwargs: object) -> object:
        on_host = getattr(self._host, name)
        if not kwargs and len(args) <= before_size:
            for x in args:
                if type(x) is not float and type(x) is not int:
                    break
            else:  # it is a single number
                if not in_progress() or innermost_hiding_trace() is None:
                    return on_host(*args)
        if is_host_library(sys._getframe().f_back):
            return host.draw(on_host, *args, **kwargs)
        is_numpys = not isinstance(bit_generator_of(self._host), DeviceBitGenerator)
        if is_numpys and len(args) <= most_arguments and not in_progress():
            home = home_of()  # the first call reads WGARRAY_PLACEMENT
            size = args[before_size] if len(args) > before_size else kwargs.get("size")
            if _is_plainly_small(args if takes_lengths else size, args, kwargs):
                found = on_host(*args, **kwargs)
                return host_result(found, home) if type(found) is HOST_ARRAY else found
        return draw_placed(self, args, kwargs)

    return method


def drawn(
    original: Callable[..., object], on_device: Callable[..., object] | None = None
) -> Callable[[Function], Function]:
    """Make a decorator that gives a method with no body the one that `_method` makes."""
    return lambda declared: declared_as(declared, _method(original, on_device))
