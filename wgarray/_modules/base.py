"""The base of `nn.Module`, and the two ways in which a gradient finds its parameters.

A module has an origin, which its gradients and the copies that transforms make inherit. And a
parameter can name the modules that hold it. So an optimizer that has only arrays can tell which
gradient is theirs.
"""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterable

import numpy

from wgarray._array.core import Array
from wgarray._dtypes import is_inexact
from wgarray._names import stable


@stable
class ModuleOrigin:
    """Which module a module was made from. Pickling keeps it, and a deep copy starts a new one.

    Attributes:
        number: A random number that stands for the first module, or 0 if that is not known.
        is_gradient: Whether the module is a gradient, or was made from one.
        stacked: How many axes its buffers have gained by being stacked into an ensemble.
    """

    __slots__ = ("is_gradient", "number", "stacked")

    def __init__(
        self, number: int | None = None, is_gradient: bool = False, stacked: int = 0
    ) -> None:
        self.number = int.from_bytes(os.urandom(8)) if number is None else number
        self.is_gradient, self.stacked = is_gradient, stacked

    def __reduce__(self) -> tuple[object, ...]:
        return ModuleOrigin, (self.number, self.is_gradient, self.stacked)

    def __deepcopy__(self, memo: dict[int, object]) -> ModuleOrigin:
        return self if self.is_gradient else ModuleOrigin(None, False, self.stacked)


class ModuleBase:
    """The base of `Module`, with the flags that traversal needs.

    Each set holds names of the module's own attributes.
    """

    _buffers: frozenset[str] = frozenset()
    _unsaved: frozenset[str] = frozenset()  # the buffers that a state dict leaves out
    _frozen: frozenset[str] = frozenset()
    _uncast: frozenset[str] = frozenset()  # the arrays that `Module.to` never casts
    _origin = ModuleOrigin(0)
    # The modules and the known parameters that the class itself holds, each with its name.
    _class_parts: tuple[tuple[object, str], ...] = ()


def is_parameter(x: object) -> bool:
    """Return whether `x` is a float or complex array, and so a parameter unless it is a buffer.

    A NumPy array is one only if `tree.map` has put it in the place of one.
    """
    is_array = isinstance(x, Array) or (isinstance(x, numpy.ndarray) and id(x) in _holders)
    return is_array and is_inexact(x.dtype)  # type: ignore[attr-defined]


# For each parameter by its id, a reference that removes the entry, and then one to each holder.
_holders: dict[int, tuple[weakref.ref[object], ...]] = {}


def note_holder(x: object, module: ModuleBase | None) -> None:
    """Record that `x` is a parameter, and that it lies in a module unless that is None."""
    found = _holders.get(key := id(x))
    if found is None:
        found = _holders[key] = (weakref.ref(x, lambda _, pop=_holders.pop: pop(key, None)),)  # type: ignore[misc]
    if module is not None:
        for reference in found:
            if reference() is module:
                return
        _holders[key] = *(y for y in found if y() is not None), weakref.ref(module)


def is_known_parameter(x: object) -> bool:
    """Return whether an array came from `nn.Parameter`, or has been a module's parameter."""
    return id(x) in _holders


def holders(params: Iterable[object]) -> list[ModuleBase]:
    """Return the living modules in which any of some parameters has been seen."""
    found = (reference() for x in params for reference in _holders.get(id(x), ())[1:])
    return list({id(x): x for x in found if isinstance(x, ModuleBase)}.values())
