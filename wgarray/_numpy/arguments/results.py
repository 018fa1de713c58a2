"""Results that have the same type and `base` on the device as on the host."""

import functools
from collections.abc import Callable
from typing import TypeVar, cast

from wgarray._array.convert import holds_arrays, to_host
from wgarray._array.core import Array, is_scalar
from wgarray._array.dispatch import registry
from wgarray._array.ndarray import ndarray
from wgarray._core.trace import is_traced, requires_grad

Function = TypeVar("Function", bound=Callable[..., object])


def owning(x: ndarray) -> ndarray:
    """Return a new result, or if it is a view of a temporary, a copy in C order that is no view."""
    return x if x.base is None else x.copy()


def are_host_data(*arguments: object) -> bool:
    """Return whether no argument is or holds one of wgarray's arrays."""
    return not holds_arrays(arguments)


def _read_if_scalar(x: object) -> object:
    is_known = isinstance(x, Array) and is_scalar(x) and not (is_traced(x) or requires_grad(x))
    return to_host(x) if is_known else x


def giving_host_scalars(
    when: Callable[..., bool] = lambda *_, **__: True,
) -> Callable[[Function], Function]:
    """Make a decorator, to go above `implements`, under which a function's scalars are NumPy's.

    A call on the host would otherwise give wgarray's. `when` gets the arguments of each call.
    """

    def decorate(placed: Function) -> Function:
        @functools.wraps(placed)
        def call(*args: object, **kwargs: object) -> object:
            found = placed(*args, **kwargs)
            if not when(*args, **kwargs):
                return found
            if type(found) is tuple:
                return tuple(map(_read_if_scalar, found))
            return _read_if_scalar(found)

        registry.update({original: call for original, x in registry.items() if x is placed})
        return cast(Function, call)

    return decorate
