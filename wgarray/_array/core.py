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
    """The base class of arrays and device scalars: a value as users see it.

    The subclasses in the `ndarray` module add NumPy's methods.

    Attributes:
        _base: The array that this one is a view of, or None.
        _writeable: The array's WRITEABLE flag. A scalar cannot be written, whatever this says.
        _python_type: For a weak scalar, the type of the Python number that it stands for.
    """

    __slots__ = ("__weakref__", "_base", "_writeable")

    _base: ndarray | None
    _writeable: bool
    _python_type: type | None = None


# The `ndarray` module imports this one, so it puts its classes here: `ndarray` under "array",
# `flatiter` under "flat", and a scalar class under each dtype kind.
classes: dict[str, Any] = {}

MAX_DIMENSIONS = 64

_new = object.__new__


def too_many_axes(count: int) -> ValueError:
    """Return NumPy's error for an array with more than `MAX_DIMENSIONS` axes."""
    return ValueError(
        f"maximum supported dimension for an ndarray is {MAX_DIMENSIONS}, found {count}"
    )


def make(kind: type[Value], storage: Storage, layout: Layout, offset: int = 0) -> ndarray:
    """Return an array or scalar of a class, without calling the constructor that users call."""
    if len(layout.shape) > MAX_DIMENSIONS:
        raise too_many_axes(len(layout.shape))
    x: Any = _new(kind)
    x._storage = storage
    x._layout = layout
    x._offset = offset
    x._base = None
    x._writeable = True
    return x


def wrap(value: Value) -> ndarray:
    """Return a new value as an ndarray that is no view of another."""
    return make(classes["array"], value._storage, value._layout, value._offset)


def result_class(layout: Layout) -> type[Array]:
    """Return the class of a result: ndarray, or a scalar class if the layout has no axes."""
    return classes["array" if layout.shape else layout.kind]


def result(value: Value) -> ndarray:
    """Return a new value as an ndarray, or as a scalar if it has no axes."""
    return make(result_class(value._layout), value._storage, value._layout, value._offset)


def is_scalar(x: Array) -> bool:
    """Return whether `x` is a device scalar. An ndarray with no axes is not one."""
    return type(x) is not classes["array"]


def like(model: Array, value: Value) -> ndarray:
    """Return a new value in the class of `model`, which is ndarray or a scalar class."""
    return make(type(model), value._storage, value._layout, value._offset)


def view(parent: Array, value: Value, writeable: bool = True) -> ndarray:
    """Return a value derived from `parent` as an ndarray: a view of it, if they share a storage."""
    if value._storage is not parent._storage:
        return wrap(value)
    kind = type(parent)
    if kind is not classes["array"]:  # a scalar never changes, so its view is a copy
        x = wrap(share(value))
        x._writeable = writeable
        return x
    x = make(kind, value._storage, value._layout, value._offset)
    x._base = parent if parent._base is None else parent._base  # type: ignore[assignment]
    x._writeable = writeable and parent._writeable
    return x


def require_writeable(x: Array, what: str = "assignment destination") -> None:
    """Raise NumPy's error unless `x` may be written. `what` names it in the message."""
    if is_scalar(x):
        raise TypeError(f"a {x.dtype} scalar cannot be written to")
    if not x._writeable:
        raise ValueError(f"{what} is read-only")


def promoted_as(x: object) -> Any:
    """Return what stands for `x` in `numpy.result_type`: a dtype, or a Python number if weak."""
    if isinstance(x, Array) and x._python_type is not None:
        return x._python_type()
    return getattr(x, "dtype", x)
