"""The choice of the device on which a call makes its arrays, and copies between devices."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

from wgarray import _layouts
from wgarray._array import core
from wgarray._array.convert import download, upload
from wgarray._array.hosted import home_of_array
from wgarray._core.higher_order import HigherOrderOp
from wgarray._core.home import other_homes
from wgarray._core.value import Value
from wgarray._engine.apply import invoke, stream_for
from wgarray._engine.stream import Stream
from wgarray._layouts import Layout
from wgarray._runtime.adapters import Device, default_device, preferring

if TYPE_CHECKING:
    from wgarray._transforms.batch_trace import BatchTrace

Function = TypeVar("Function", bound=Callable[..., Any])

# Only this many items of a container are searched, since a long one is all numbers or all arrays.
SEARCHED_ITEMS = 8


def _items(x: Any) -> Sequence[object]:
    """Return the parts of an argument in which to look for a device array."""
    if isinstance(x, dict):
        return list(itertools.islice(x.values(), SEARCHED_ITEMS))
    if isinstance(x, slice):
        return x.start, x.stop, x.step
    if type(x) is core.classes["flat"]:
        return [x.base]
    return x[:SEARCHED_ITEMS] if isinstance(x, list | tuple) else ()


def _first_device(arguments: Iterable[object], depth: int = 2) -> Device | None:
    for x in arguments:
        if isinstance(x, Value):
            return home_of_array(x).device
        if depth and (found := _first_device(_items(x), depth - 1)):
            return found
    return None


def away_from_default(args: Sequence[object], kwargs: Mapping[str, object]) -> Device | None:
    """Return the device of a call's first array, or None if it has none or that is the default."""
    found = _first_device((*args, *kwargs.values()))
    return None if found is default_device() else found


def beside_its_arrays(function: Function) -> Function:
    """Decorate a function so that it uploads and creates arrays on the device of its arguments."""

    @functools.wraps(function)
    def call(*args: object, **kwargs: object) -> object:
        if other_homes and (device := away_from_default(args, kwargs)):
            with preferring(device):
                return function(*args, **kwargs)
        return function(*args, **kwargs)

    return cast(Function, call)


class _Transfer(HigherOrderOp):
    """A copy to another device. It goes through the host, since wgpu has no direct way."""

    def __init__(self, destination: Stream) -> None:
        self.destination = destination

    def abstract_eval(self, inputs: Sequence[Value]) -> list[Layout]:
        return [_layouts.dense(inputs[0].shape, inputs[0].dtype)]

    def evaluate(self, inputs: Sequence[Value]) -> list[Value]:
        return [upload(download(inputs[0]), self.destination)]

    def batch(
        self, trace: BatchTrace, inputs: Sequence[Value], batched: Sequence[bool]
    ) -> tuple[list[Value], list[bool]]:
        return invoke(self, inputs), [True]

    def jvp(
        self, inputs: Sequence[Value], tangents: Sequence[Any]
    ) -> tuple[list[Value], list[Any]]:
        return invoke(self, inputs), invoke(self, tangents)

    def linearize(self, inputs: Sequence[Value], wanted: Sequence[bool]) -> Any:
        return invoke(self, inputs), functools.partial(invoke, _Transfer(stream_for(inputs)))


def moved(x: Value, destination: Stream) -> Value:
    """Return a copy of `x` on another device. Every transform can pass through the copy."""
    return invoke(_Transfer(destination), [x])[0]
