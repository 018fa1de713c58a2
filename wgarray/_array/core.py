"""What arrays and device scalars have in common, and how a `Value` becomes one of them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from wgarray._core.storage import Storage
from wgarray._core.value import Value
from wgarray._engine.apply import share
from wgarray._layouts import Layout

if TYPE_CHECKING:
    from wgarray._array.ndarray import ndarray


class Array(Value):
    """A value as users see it. The classes in `ndarray` add NumPy's methods."""

    __slots__ = ("__weakref__", "_base", "_writeable")

    _base: Array | None
    _writeable: bool
    _python_type: type | None = None  # that of the number it stands for, if it is weak


# Filled by `ndarray`: its classes under "array" and "flat", and a scalar class for each dtype kind.
classes: dict[str, Any] = {}

MAX_DIMENSIONS = 64

_new = object.__new__


def too_many_axes(count: int) -> ValueError:
    return ValueError(
        f"maximum supported dimension for an ndarray is {MAX_DIMENSIONS}, found {count}"
    )


def make(kind: Any, storage: Storage, layout: Layout, offset: int = 0) -> Any:
    """An instance of one of the `classes`, whose own constructors are NumPy's."""
    if len(layout.shape) > MAX_DIMENSIONS:
        raise too_many_axes(len(layout.shape))
    x = _new(kind)
    x._storage = storage
    x._layout = layout
    x._offset = offset
    x._base = None
    x._writeable = True
    return x


def wrap(value: Value) -> ndarray:
    """An ndarray that owns a new value."""
    return make(classes["array"], value._storage, value._layout, value._offset)


def result_class(layout: Layout) -> Any:
    return classes["array" if layout.shape else layout.dtype.kind]


def result(value: Value) -> ndarray:
    """The same, but a scalar if there are no axes."""
    return make(result_class(value._layout), value._storage, value._layout, value._offset)


def is_scalar(x: Array) -> bool:
    return type(x) is not classes["array"]


def like(model: Array, value: Value) -> ndarray:
    """A scalar if `model` is one, or else an ndarray."""
    return make(type(model), value._storage, value._layout, value._offset)


def view(parent: Array, value: Value, writeable: bool = True) -> ndarray:
    """An ndarray for a value derived from `parent`: a view of it if they share a storage."""
    if value._storage is not parent._storage:
        return wrap(value)
    kind = type(parent)
    if kind is not classes["array"]:  # a scalar never changes
        x = wrap(share(value))
        x._writeable = writeable
        return x
    x = make(kind, value._storage, value._layout, value._offset)
    x._base = parent if parent._base is None else parent._base
    x._writeable = writeable and parent._writeable
    return x


def require_writeable(x: Array, what: str = "assignment destination") -> None:
    if is_scalar(x):
        raise TypeError(f"a {x.dtype} scalar cannot be written to")
    if not x._writeable:
        raise ValueError(f"{what} is read-only")


def promoted_as(x: Any) -> Any:
    """What `numpy.result_type` needs to know of an array or a number."""
    if isinstance(x, Array) and x._python_type is not None:
        return x._python_type()
    return getattr(x, "dtype", x)
