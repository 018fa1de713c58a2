"""Between the trees that users pass and the flat lists of values that rules work on."""

import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy

from wgarray import tree
from wgarray._array import core
from wgarray._array.convert import HostOnly, stream_among, to_device
from wgarray._array.core import Array
from wgarray._array.weak_scalars import is_weak, weak
from wgarray._core.value import Value
from wgarray._engine.open_devices import other_streams
from wgarray._engine.stream import Stream
from wgarray._errors import with_user_line


def misuse(problem: str, remedy: str) -> TypeError:
    return TypeError(with_user_line(problem, remedy))


def kind_of(leaf: Any) -> str:
    """How a leaf comes back: as an "array", a "scalar", or a "weak" one."""
    if isinstance(leaf, numpy.ndarray) or (isinstance(leaf, Array) and not core.is_scalar(leaf)):
        return "array"
    return "weak" if is_weak(leaf) else "scalar"


def dressed(kind: str, value: Value) -> Any:
    return {"array": core.wrap, "scalar": core.result, "weak": weak}[kind](value)


class Mould(NamedTuple):
    """A tree without its values."""

    structure: tree.Structure
    kinds: list[str]

    def fill(self, values: Iterable[Value]) -> Any:
        return tree.unflatten(self.structure, map(dressed, self.kinds, values))

    def strong(self) -> "Mould":
        """For what is handed back to ordinary code, where no device scalar is weak."""
        return self._replace(kinds=["scalar" if kind == "weak" else kind for kind in self.kinds])


def _stream_in(x: Any) -> Stream | None:
    return stream_among(tree.leaves(x)) if other_streams else None


def as_value(leaf: Any, what: str, beside: Any = None) -> Value:
    """A plain value, which unlike an array has no truth value to read.

    One from the host goes to the device of the first array in the tree `beside`.
    """
    try:
        x = leaf if isinstance(leaf, Array) else to_device(leaf, None, _stream_in(beside))
    except HostOnly:
        raise misuse(f"{what} holds {leaf!r}", "it may hold only arrays and numbers") from None
    return Value(x._storage, x._layout, x._offset)


def split(x: Any, what: str, beside: Any = None) -> tuple[list[Value], Mould]:
    leaves, structure = tree.flatten(x)
    values = [as_value(leaf, what, (leaves, beside)) for leaf in leaves]
    return values, Mould(structure, list(map(kind_of, leaves)))


def matching(mould: Mould, x: Any, what: str) -> list[Any]:
    """The leaves of a tree that must have the mould's structure."""
    try:
        return tree._leaves_like(mould.structure, x)
    except ValueError as error:
        raise misuse(f"{what} has the wrong structure", str(error)) from None


def alike(mould: Mould, models: Sequence[Value], x: Any, what: str) -> list[Value]:
    """The values of a tree that must have the models' shapes."""
    found = [as_value(leaf, what, y) for leaf, y in zip(matching(mould, x, what), models)]
    for value, model in zip(found, models):
        if value.shape != model.shape:
            raise misuse(f"{what} has shape {value.shape}", f"it must have shape {model.shape}")
    return found


def without_aux(output: Any, has_aux: bool, name: str) -> tuple[Any, Any]:
    if has_aux and not (isinstance(output, tuple | list) and len(output) == 2):
        raise misuse(f"{name} has has_aux=True", "the function must return a pair")
    return (output[0], output[1]) if has_aux else (output, None)


def positions(argnums: int | Sequence[int], count: int, name: str) -> list[int]:
    given = [operator.index(n) for n in (argnums if isinstance(argnums, Sequence) else [argnums])]
    if not all(-count <= n < count for n in given):
        problem = f"{name} has argnums={argnums}, but the function got {count} positional arguments"
        raise misuse(problem, "pass those arguments by position")
    places = [n % count for n in given]
    if len(set(places)) < len(places):
        raise ValueError(f"{name} has argnums={argnums}, which names an argument twice")
    return places


def require_unaliased(leaves: Sequence[Any], place: int, name: str) -> None:
    """An argument of which a transform wrote to a copy must be the only way to its memory."""
    x, kind = leaves[place], Array if isinstance(leaves[place], Array) else numpy.ndarray
    others = (y for n, y in enumerate(leaves) if n != place and isinstance(y, kind))
    if any(numpy.shares_memory(x, y) for y in others):
        problem = f"inside {name}, an argument is written that shares memory with another"
        raise misuse(problem, "pass it once, or pass a copy")


def picked(items: Iterable[Any], flags: Iterable[Any]) -> list[Any]:
    return list(itertools.compress(items, flags))


def spread(items: Iterable[Any], flags: Iterable[Any]) -> list[Any]:
    """The reverse of `picked`, with None in the gaps."""
    supply = iter(items)
    return [next(supply) if flag else None for flag in flags]
