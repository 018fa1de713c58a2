"""Facts: what the outside objects held before traced code first touched them."""

from __future__ import annotations

import contextlib
import functools
import itertools
import operator
import random
import weakref
from collections.abc import Callable, Collection, Hashable
from typing import Any, NamedTuple

import numpy

from wgarray._errors import TracingError, with_user_line
from wgarray._transforms.guards.kinds import ABSENT, base_container, inherited, is_same
from wgarray._types import HostArray

# Up to this size, copying a NumPy array's bytes to compare them is quicker than taking its buffer.
SMALL_BYTES = 4096
MAX_BYTES = 1 << 30  # comparing this much takes 0.1 s, in which most functions are traced again

_form = operator.attrgetter("shape", "strides", "dtype")
# The copies of large arrays by their addresses and forms, so that many traces need only one.
_copies: weakref.WeakValueDictionary[Hashable, HostArray] = weakref.WeakValueDictionary()


class Fact:
    """Something about an outside object on which a trace may depend.

    Attributes:
        name: What the user's code calls the object, for messages.
        line: The file and the line that last wrote to the object, or may have.
    """

    __slots__ = ("line", "name")

    name: object
    line: tuple[str, int]

    def holds(self) -> bool:
        """Return whether the object is still as it was."""
        raise NotImplementedError

    def restore(self) -> None:
        """Put the object back as it was, if that can be done."""

    def exchanged(self) -> tuple[list[object], list[object]]:
        """Return the values that the object has lost, and those that it has gained."""
        return [], []


def _value_or_absent(read: Callable[[], object], absent: object = ABSENT) -> object:
    try:
        return read()
    except (LookupError, ValueError):  # a list is too short, or a cell is empty
        return absent


class Referent(Fact):
    """A variable, an attribute or an item is one object, or is absent."""

    __slots__ = ("is_written", "read", "value", "write")

    def __init__(self, read: Callable[[], object], write: Callable[[object], None] | None) -> None:
        """Take the present value. `read` should run no Python code, since each replay calls it."""
        self.read, self.write, self.is_written = read, write, False
        self.value = _value_or_absent(read)
        if self.value is ABSENT and _value_or_absent(read, None) is None:
            self.read = functools.partial(_value_or_absent, read)

    def now(self) -> object:
        """Return the present value."""
        return _value_or_absent(self.read)

    def holds(self) -> bool:
        return is_same(self.now(), self.value)

    def restore(self) -> None:
        if self.write is not None and self.is_written:  # or else another thread changed it
            with contextlib.suppress(LookupError, AttributeError):
                self.write(self.value)

    def exchanged(self) -> tuple[list[object], list[object]]:
        return [self.value], [self.now()]


def _write_item(owner: Any, key: object, value: object) -> None:
    kind = base_container(type(owner))
    kind.__delitem__(owner, key) if value is ABSENT else kind.__setitem__(owner, key, value)


def item_fact(owner: Any, key: object) -> Referent:
    """Return the fact of a key of a dict, or of a position in a list or a deque."""
    kind = base_container(type(owner))
    if issubclass(kind, dict):
        read = functools.partial(dict.get, owner, key, ABSENT)
    else:
        read = functools.partial(kind.__getitem__, owner, key)
    return Referent(read, functools.partial(_write_item, owner, key))


def attribute_fact(owner: object, name: str, read: Callable[[], object] | None = None) -> Referent:
    """Return the fact of an attribute that no Python code computes."""

    def write(value: object) -> None:
        kind: Any = next(x for x in type(owner).__mro__ if not _sets_in_python(x))
        kind.__delattr__(owner, name) if value is ABSENT else kind.__setattr__(owner, name, value)

    return Referent(read or functools.partial(getattr, owner, name, ABSENT), write)


def _sets_in_python(kind: type) -> bool:
    return hasattr(kind.__setattr__, "__code__") or hasattr(kind.__delattr__, "__code__")


class _Entry(NamedTuple):
    """The name of a value that lies somewhere within an object, under a key."""

    within: object
    key: object

    def __str__(self) -> str:
        return f"{self.key!r} within {self.within}" if type(self.key) is str else str(self.within)


class Contents(Fact):
    """A dict, a list, a deque or a set holds the same objects in the same order.

    Attributes:
        views: Live collections of the objects, which for a dict are its keys and its values.
        items: What the views held, one after the other.
    """

    __slots__ = ("_container", "items", "views")

    def __init__(self, container: Any) -> None:
        self._container, kind = container, base_container(type(container))
        self.views: list[Collection[object]]
        if issubclass(kind, dict):
            self.views = [kind.keys(container), kind.values(container)]
        else:
            self.views = [container if type(container) is kind else _Members(container, kind)]
        self.items = self._now()

    def _now(self) -> list[object]:
        return list(itertools.chain(*self.views))

    def item_names(self) -> list[object]:
        """Return what a message calls each of the items."""
        if len(self.views) == 1:
            return [self.name] * len(self.items)
        keys = self.items[: len(self.items) // 2]
        return [self.name] * len(keys) + [_Entry(self.name, key) for key in keys]

    def holds(self) -> bool:
        now = self._now()
        return len(now) == len(self.items) and all(map(is_same, now, self.items))

    def restore(self) -> None:
        container, items = self._container, self.items
        kind = base_container(type(container))
        kind.clear(container)
        if issubclass(kind, dict):
            for key, value in zip(items, items[len(items) // 2 :]):
                kind.__setitem__(container, key, value)
        else:
            (kind.update if kind is set else kind.extend)(container, items)

    def exchanged(self) -> tuple[list[object], list[object]]:
        old, new = ({id(x): x for x in items} for items in (self.items, self._now()))
        return [old[n] for n in old.keys() - new], [new[n] for n in new.keys() - old]


class Log(Fact):
    """A list that the code appends to has gained nothing. No replay needs to check this."""

    __slots__ = ("_length", "items")

    def __init__(self, items: list[object]) -> None:
        self.items, self._length = items, len(items)

    def holds(self) -> bool:
        return len(self.items) <= self._length

    def restore(self) -> None:
        del self.items[self._length :]

    def exchanged(self) -> tuple[list[object], list[object]]:
        return [], self.items[self._length :]


class _Members:
    """A live view of a subclass of list, deque or set, which calls none of its overrides."""

    def __init__(self, container: object, kind: Any) -> None:
        self._container, self._kind = container, kind

    def __iter__(self) -> Any:
        return self._kind.__iter__(self._container)

    def __len__(self) -> int:
        return int(self._kind.__len__(self._container))

    def __contains__(self, x: object) -> bool:
        return bool(self._kind.__contains__(self._container, x))


class Measure(Fact):
    """Something that is worked out from an object, such as its length, has an equal value."""

    __slots__ = ("read", "value")

    def __init__(self, function: Callable[..., object], *args: object) -> None:
        self.read = functools.partial(function, *args)
        self.value = self.read()

    def holds(self) -> bool:
        return bool(_value_or_absent(self.read) == self.value)


def form_fact(array: HostArray) -> Measure:
    """Return the fact of a NumPy array's shape, strides and dtype."""
    return Measure(_form, array)


class Elements(Measure):
    """A NumPy array has the same bytes."""

    __slots__ = ("_array", "_saved")

    def __init__(self, array: HostArray) -> None:
        array = numpy.ndarray.view(array, numpy.ndarray)
        array = array[(..., *(slice(None if n else 1) for n in array.strides))]  # undo broadcasting
        array = array.transpose(numpy.argsort([-abs(n) for n in array.strides], kind="stable"))
        if array.nbytes > MAX_BYTES:
            raise MemoryError(f"it has more than {MAX_BYTES} bytes")
        self._array, self._saved = array, _copy_of(array)
        if array.nbytes <= SMALL_BYTES or array.dtype.hasobject:
            super().__init__(array.tobytes)
        elif array.flags.c_contiguous:  # a bytearray compares itself with a buffer by `memcmp`
            super().__init__(self._saved.base.__eq__, array.reshape(-1).view("u1"))
        else:
            super().__init__(_same_bytes, array, self._saved)

    def restore(self) -> None:
        if self._array.flags.writeable:
            self._array[...] = self._saved


def _copy_of(array: HostArray) -> HostArray:
    """Return a copy of an array. A large one is over a bytearray, and is shared while it fits."""
    if array.nbytes <= SMALL_BYTES or array.dtype.hasobject:
        return array.copy()
    place = array.__array_interface__["data"][0], *_form(array)
    found = _copies.get(place)
    if found is None or not _same_bytes(array, found):
        found = _copies[place] = numpy.ndarray(array.shape, array.dtype, bytearray(array.nbytes))
        found[...] = array
    return found


def _same_bytes(x: HostArray, y: HostArray) -> bool:
    kind = f"u{x.itemsize}" if x.itemsize in (1, 2, 4, 8) else f"V{x.itemsize}"
    return bool((x.view(kind) == y.view(kind)).all())


class DrawState(Fact):
    """A random generator on the host has not been drawn from. No replay needs to check this."""

    __slots__ = ("_get", "_put", "_state")

    def __init__(self, get: Callable[[], object], put: Callable[[Any], object]) -> None:
        self._get, self._put, self._state = get, put, get()

    def holds(self) -> bool:
        return _flat(self._get()) == _flat(self._state)

    def restore(self) -> None:
        self._put(self._state)


def draw_state(x: Any) -> DrawState | None:
    """Return the fact of a generator of NumPy's or of Python's, unless it needs none.

    One of wgarray's itself refuses to draw on the host.
    """
    if hasattr(x, "_active_philox") or isinstance(x, random.SystemRandom):
        return None
    if isinstance(x, numpy.random.RandomState):  # its state has a variate in reserve
        get = functools.partial(numpy.random.RandomState.get_state, x, legacy=False)
        return DrawState(get, functools.partial(numpy.random.RandomState.set_state, x))
    if isinstance(x, random.Random):
        return DrawState(x.getstate, x.setstate)
    x = x.bit_generator if isinstance(x, numpy.random.Generator) else x
    base = next(y for y in type(x).__mro__ if y.__module__.startswith("numpy."))
    state = inherited(base, "state")
    return DrawState(functools.partial(state.__get__, x), functools.partial(state.__set__, x))


def host_draw_error(name: str, line: tuple[str, int] | None = None) -> TracingError:
    """Return the error for a draw on the host inside the transform that has a name."""
    problem = f"a random draw on the host would be made just once inside {name}"
    remedy = "draw arrays from wgarray.random.device_rng(seed), or draw outside"
    return TracingError(with_user_line(problem, remedy, line))


def _flat(state: object) -> object:
    if isinstance(state, dict):
        return list(map(_flat, state.values()))
    return state.tobytes() if isinstance(state, numpy.ndarray) else state


class Unchanged(Measure):
    """A measure that must be the same at the end of the trace, and that no replay checks."""

    __slots__ = ("_undo",)

    def __init__(self, function: Callable[[], object], undo: Callable[[], object]) -> None:
        super().__init__(function)
        self._undo = undo

    def restore(self) -> None:
        self._undo()
