"""The private names and undocumented behaviour of NumPy that wgarray relies on."""

import contextvars
import dis
import operator
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy

# The default of the arguments for which leaving one out differs from passing None. NumPy's own
# functions pass it on, so wgarray's must take it to mean the same.
NO_VALUE: Any = numpy._NoValue

# The value of a `copy` argument that means what None does. It has no truth value.
COPY_IF_NEEDED = numpy._CopyMode.IF_NEEDED

# The named tuple that `linalg.slogdet` returns.
SlogdetResult: Any = numpy.linalg._linalg.SlogdetResult

_errstate = getattr(numpy._core.umath, "_extobj_contextvar", None)  # type: ignore[attr-defined]

# Returns an object that stays the same while the settings of `errstate` do, in a thirtieth of the
# time of `geterr`. Without NumPy's variable it returns a new object, so that nothing is cached.
errstate_token: Callable[[], object] = object if _errstate is None else _errstate.get

# Returns the bit generator of a `Generator` or a `RandomState`. The latter has no public way.
bit_generator_of: Callable[[object], Any] = operator.attrgetter("_bit_generator")

# How many 64-bit words PCG64 takes from its seed sequence.
PCG64_SEED_WORDS = 4


def global_random_state() -> numpy.random.RandomState:
    """Return the generator behind `numpy.random.seed`, `numpy.random.rand` and the like."""
    return numpy.random.mtrand._rand


def is_as_strided(caller: FrameType | None) -> bool:
    """Return whether a frame is that of NumPy's `as_strided`.

    That function does not dispatch. It borrows its argument, and may then reach other elements of
    the memory that the argument views.
    """
    return caller is not None and caller.f_code is numpy.lib.stride_tricks.as_strided.__code__


def keeps_a_view(caller: FrameType | None) -> bool:
    """Return whether a frame is making one of NumPy's objects that stay views of their argument."""
    name = caller and caller.f_code.co_qualname
    is_maker = name in ("MaskedArray.__new__", "matrix.__new__", "ndenumerate.__init__")
    return is_maker and caller is not None and caller.f_globals["__name__"].startswith("numpy.")


def is_shuffling(caller: FrameType | None) -> bool:
    """Return whether a frame is in a call of the `shuffle` of one of NumPy's own generators.

    That compiled method does not dispatch. It exchanges the items of anything but its own arrays by
    `x[i], x[j] = x[j], x[i]` with `j <= i`, which would leave a row twice, since rows are views.
    """
    if caller is None:
        return False
    code = caller.f_code
    if "CALL" not in dis.opname[code.co_code[caller.f_lasti]]:
        return False
    names = {*code.co_names, *code.co_varnames, *code.co_freevars}
    return "shuffle" in names and names.isdisjoint(("setitem", "__setitem__"))


# NumPy converts an object by the first that works of its buffer, `__array_struct__`,
# `__array_interface__` and `__array__`. Only the last says whether a copy is wanted, and only its
# result does not keep the object alive. So the second notes the call, for the third to decline it.
_conversion: contextvars.ContextVar[object] = contextvars.ContextVar("conversion", default=None)


# NumPy clears any exception from a request for a buffer, even Ctrl-C. The next request raises it.
_cleared: contextvars.ContextVar[tuple[object, BaseException] | None]
_cleared = contextvars.ContextVar("cleared", default=None)


def _call_of(x: object, caller: FrameType | None) -> object:
    return id(x), id(caller), caller and caller.f_lasti


def note_conversion(x: object, caller: FrameType | None) -> None:
    """Note that a frame has had an object asked for its `__array_struct__`."""
    call, cleared = _call_of(x, caller), _cleared.get()
    if cleared is not None:
        _cleared.set(None)
        if cleared[0] == call:
            raise cleared[1]
    _conversion.set(call)


def note_buffer_error(x: object, caller: FrameType | None, error: BaseException | None) -> None:
    """Note the exception, if any, that ended a frame's request for the buffer of an object."""
    _cleared.set(None if error is None else (_call_of(x, caller), error))


def is_conversion(x: object, caller: FrameType | None) -> bool:
    """Return whether a request for `__array_interface__` is part of the call just noted."""
    noted = _conversion.get()
    _conversion.set(None)
    return noted == _call_of(x, caller)


def set_seed_sequence(
    bits: numpy.random.BitGenerator, seed_sequence: numpy.random.SeedSequence | None
) -> None:
    """Give a bit generator another seed sequence, as unpickling does, and keep its state."""
    bits.__setstate__((bits.state, seed_sequence))  # type: ignore[attr-defined]
