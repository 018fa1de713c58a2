"""Which device an array is made on, and moving it to another."""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar, cast

from wgarray import _layouts
from wgarray._array import core
from wgarray._array.convert import download, upload
from wgarray._core.higher_order import HigherOrderOp
from wgarray._core.value import Value
from wgarray._engine.apply import invoke, stream_for
from wgarray._engine.open_devices import other_streams
from wgarray._engine.stream import Stream
from wgarray._layouts import Layout
from wgarray._runtime.adapters import Device, default_device, preferring

Function = TypeVar("Function", bound=Callable[..., Any])

SEARCHED_ITEMS = 8  # of a list among the arguments; a long one is all numbers or all arrays


def _items(x: Any) -> Sequence[Any]:
    if isinstance(x, dict):
        return list(itertools.islice(x.values(), SEARCHED_ITEMS))
    if isinstance(x, slice):
        return x.start, x.stop, x.step
    if type(x) is core.classes["flat"]:
        return [x.base]
    return x[:SEARCHED_ITEMS] if isinstance(x, list | tuple) else ()


def _first_device(arguments: Iterable[Any], depth: int = 2) -> Device | None:
    for x in arguments:
        if isinstance(x, Value):
            device: Device = x._storage.node.stream.device
            return device
        if depth and (found := _first_device(_items(x), depth - 1)):
            return found
    return None


def away_from_default(args: Sequence[Any], kwargs: dict[str, Any]) -> Device | None:
    """The device of a call's first array, unless that is the default one."""
    found = _first_device((*args, *kwargs.values()))
    return None if found is default_device() else found


def beside_its_arrays(function: Function) -> Function:
    """Have whatever a function uploads or creates join the arrays that it is given."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if other_streams and (device := away_from_default(args, kwargs)):
            with preferring(device):
                return function(*args, **kwargs)
        return function(*args, **kwargs)

    return cast(Function, call)


class _Transfer(HigherOrderOp):
    """A copy through the host, since wgpu has none between devices."""

    def __init__(self, destination: Stream) -> None:
        self.destination = destination

    def abstract_eval(self, inputs: Sequence[Value]) -> list[Layout]:
        return [_layouts.dense(inputs[0].shape, inputs[0].dtype)]

    def evaluate(self, inputs: Sequence[Value]) -> list[Value]:
        return [upload(download(inputs[0]), self.destination)]

    def batch(self, trace: Any, inputs: Sequence[Value], batched: Sequence[bool]) -> Any:
        return invoke(self, inputs), [True]

    def jvp(self, inputs: Sequence[Value], tangents: Sequence[Any]) -> Any:
        return invoke(self, inputs), invoke(self, tangents)

    def linearize(self, inputs: Sequence[Value], wanted: Sequence[bool]) -> Any:
        return invoke(self, inputs), functools.partial(invoke, _Transfer(stream_for(inputs)))


def moved(x: Value, destination: Stream) -> Value:
    """A copy on another device, which every transform follows."""
    return invoke(_Transfer(destination), [x])[0]
