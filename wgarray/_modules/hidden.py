"""The search for parts that a module holds where flattening cannot follow, as in a closure."""

from __future__ import annotations

import gc
import itertools
import types
from collections.abc import Callable, Iterator
from typing import NoReturn

import numpy

from wgarray._core.storage import Storage
from wgarray._core.value import Value
from wgarray._dtypes import is_inexact
from wgarray._errors import with_user_line
from wgarray._modules.base import ModuleBase, holders, is_known_parameter
from wgarray._modules.treedef import Recipe, flatten_module
from wgarray._modules.wrapped import WRAPPERS

# A logger or a data loader may lead to much of the process, and the search runs at each gradient.
# It is breadth first, and enters this many objects, which takes a few milliseconds.
MAX_OBJECTS = 1000

_NOT_ENTERED = (type, types.ModuleType, types.FrameType, types.BuiltinFunctionType, Storage)


def _referents(x: object) -> list[object]:
    """Return what an object holds. Of a function's globals, only a lambda's count."""
    if not isinstance(x, types.FunctionType):
        return gc.get_referents(x)
    if x.__globals__.get("__name__", "").startswith("wgarray.") and hasattr(x, "__wrapped__"):
        return [x.__wrapped__]
    found = [*gc.get_referents(*x.__closure__ or ()), x.__defaults__, x.__kwdefaults__]
    names = x.__code__.co_names if x.__name__ == "<lambda>" else ()
    return found + [x.__globals__.get(name) for name in names]


def _parts_in(holder: object) -> Iterator[object]:
    """Yield the outermost modules and the known parameters that an object leads to."""
    pending, seen = [holder], {id(holder)}
    for count, x in enumerate(pending):
        if isinstance(x, ModuleBase) or is_known_parameter(x):
            yield x
        elif count < MAX_OBJECTS and not isinstance(x, (Value, *_NOT_ENTERED)):
            found = itertools.islice(filter(gc.is_tracked, _referents(x)), MAX_OBJECTS)
            new = {id(y): y for y in found if id(y) not in seen}
            seen.update(new)
            pending += new.values()


def _is_own(part: object, recipe: Recipe) -> bool:
    """Return whether a module or a parameter belongs to a treedef's module, or to its original."""
    own = {x.number for x in recipe.notes.origins}
    modules = [part] if isinstance(part, ModuleBase) else holders([part])
    return any(x._origin.number in own for x in modules)


def _is_missed(part: object, recipe: Recipe, for_mode: bool) -> bool:
    """Return whether a part that lies out of reach would fail to be trained, or to change mode."""
    if _is_own(part, recipe):
        return False
    if not isinstance(part, ModuleBase):
        return not for_mode
    params, inner = flatten_module(part)
    if any(x.number == recipe.notes.origins[0].number for x in inner.notes.origins):
        return False  # it is a module around this one
    return len(inner.frozen) < len(params) if params else for_mode or bool(inner.notes.state)


def require_no_hidden_parts(recipe: Recipe, for_mode: bool = False) -> None:
    """Raise TypeError if a module holds a part that cannot be trained and saved with it.

    With `for_mode`, the question is whether `train` and `eval` would miss one.
    """
    for holder, name in recipe.notes.opaque:
        for part in _parts_in(holder):
            if _is_missed(part, recipe, for_mode):
                what = type(part).__name__ if isinstance(part, ModuleBase) else "parameter"
                place = "" if holder is part else f" in a {type(holder).__name__}"
                problem = (
                    f"{name} hides a {what}{place}, where it is not trained, saved or switched "
                    "by eval()"
                )
                remedy = (
                    "assign it to an attribute too, or hold it in a list, a dict or "
                    "functools.partial; freeze a module that is meant to stay apart"
                )
                raise TypeError(with_user_line(problem, remedy))


def host_array_error(name: str) -> TypeError:
    """Return the error for a module's NumPy array that would have to be trained or written."""
    problem = f"{name} holds a floating-point NumPy array, which cannot be trained in place"
    remedy = "wrap it in nn.Parameter to train it, or give it to register_buffer to keep it fixed"
    return TypeError(with_user_line(problem, remedy))


def require_no_host_arrays(recipe: Recipe) -> None:
    """Raise TypeError if a module has a NumPy array that may have been meant as a parameter."""
    for x, name in recipe.notes.opaque:
        if isinstance(x, numpy.ndarray) and is_inexact(x.dtype):
            raise host_array_error(name)


def _stranded(name: str) -> Callable[..., NoReturn]:
    def refuse(*args: object, **kwargs: object) -> NoReturn:
        problem = f"{name} is a function that closes over the module of which this is a copy"
        raise TypeError(with_user_line(problem, "make it a method, or a functools.partial of one"))

    return refuse


def without_closures(recipe: Recipe) -> Recipe:
    """Return the treedef for a copy, in which a function that would use the original raises."""
    new = {
        id(holder): _stranded(name)
        for holder, name in recipe.notes.opaque
        if type(holder) in (types.FunctionType, *WRAPPERS)
        and any(_is_own(part, recipe) for part in _parts_in(holder))
    }
    return recipe.holding(new) if new else recipe
