"""What arrays and device scalars have in common, and how a `Value` becomes one of them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import numpy

from wgarray import _layouts, _orders
from wgarray._core.home import CLOSED, Gate, Home
from wgarray._core.storage import Storage
from wgarray._core.trace import capturing
from wgarray._core.value import Value
from wgarray._dtypes import ON_DEVICE, DType
from wgarray._engine.apply import share
from wgarray._layouts import Layout, Shape
from wgarray._placement.mirror import Mirror, address, host_storage
from wgarray._placement.unsent import Unsent

if TYPE_CHECKING:
    from wgarray._array.ndarray import ndarray


class Deferral(Gate):
    """The gate of an array whose length is not yet known, and which has no storage or layout.

    Attributes:
        dtype: The array's dtype.
        ndim: Its number of axes.
    """

    __slots__ = ("dtype", "ndim")

    is_deferred = True
    dtype: DType
    ndim: int

    def realise(self, x: Array) -> None:
        """Give the array its elements, unless it has another gate by then."""
        raise NotImplementedError


class Array(Value):
    """The base class of arrays and device scalars: a value as users see it.

    The subclasses in the `ndarray` module add NumPy's methods.

    An array that NumPy made has no storage, layout or offset until they are asked for, since
    making them would take longer than most small operations do. Nor has a selection by a mask,
    whose length only the device knows.

    Attributes:
        _host_view: A NumPy view of the elements, a NumPy scalar, or None. Its shape and dtype are
            always right, and its elements are while the gate is readable.
        _gate: Says whether `_host_view` may be read or written.
        _base: The array that this one is a view of, or None.
        _writeable: The array's WRITEABLE flag. A scalar cannot be written, whatever this says.
        _python_type: For a weak scalar, the type of the Python number that it stands for.
    """

    __slots__ = ("__weakref__", "_base", "_gate", "_host_view", "_writeable")

    _host_view: Any
    _gate: Gate
    _base: ndarray | None
    _writeable: bool
    _python_type: type | None = None

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        data = self._host_view
        return self._layout.shape if data is None else data.shape

    @property
    def dtype(self) -> DType:
        """The type of the elements, as a NumPy dtype."""
        data = self._host_view
        if data is not None:
            return data.dtype
        gate = self._gate
        return self._layout.dtype if gate is CLOSED or not gate.is_deferred else gate.dtype  # type: ignore[attr-defined]

    @property
    def ndim(self) -> int:
        """The number of axes."""
        data = self._host_view
        if data is not None:
            return data.ndim
        gate = self._gate
        return len(self._layout.shape) if gate is CLOSED or not gate.is_deferred else gate.ndim  # type: ignore[attr-defined]

    @property
    def size(self) -> int:
        """The number of elements."""
        data = self._host_view
        return self._layout.size if data is None else data.size

    def _complete(self, name: str) -> object:
        """Work out and return an attribute that an array was made without."""
        if name in ("_storage", "_layout", "_offset") and self._gate.is_deferred:
            while isinstance(gate := self._gate, Deferral):
                gate.realise(self)
        elif name == "_storage":
            self._make_storage()
        elif name in ("_layout", "_offset"):
            self._describe_view()
        elif name in ("_base", "_writeable"):
            self._base, self._writeable = None, True
        else:
            message = f"{type(self).__name__!r} object has no attribute {name!r}"
            raise AttributeError(message, name=name, obj=self)
        return object.__getattribute__(self, name)

    if not TYPE_CHECKING:  # or no misspelt name would be noticed
        __getattr__ = _complete

    def _make_storage(self) -> None:
        """Give an array whose gate is its home a storage, so that others can reach its elements."""
        home, data = self._gate, self._host_view
        if type(home) is Unsent:
            storage = home.send()
            with home.home.lock:
                if self._gate is home:  # or another thread has just sent it
                    self._storage, self._gate = storage, CLOSED
        if type(home) is not Home:  # another thread has just made it
            return
        with home.lock:
            if is_scalar(self):
                self._storage = host_storage(home, numpy.asarray(data))
            elif self._gate is home:
                axes = _orders.of_host(data)
                storage = host_storage(home, data if axes is None else data.transpose(axes))
                storage.mirror.watch(self)
                if self._gate is home:  # or a signal handler has just made one
                    self._storage, self._gate = storage, storage.mirror

    def _describe_view(self) -> None:
        """Set the layout and the offset from the NumPy view."""
        data, gate = self._host_view, self._gate
        if data is None:  # another thread has just set them, and taken the view away
            return
        if self._base is None and data.flags.c_contiguous:
            self._layout, self._offset = _layouts.dense_like(data), 0
            return
        width = data.itemsize
        strides = tuple([stride // width for stride in data.strides])
        is_inside = isinstance(gate, Mirror) and data.size
        self._offset = (address(data) - cast(Mirror, gate).address) // width if is_inside else 0
        self._layout = _layouts.strided(data.shape, strides, ON_DEVICE[data.dtype])
        if isinstance(gate, Mirror) and gate.data is None:  # the mirror has given up its memory
            self._forget_view(gate)
        elif not gate.is_watched:
            gate.watch(self)

    def _forget_view(self, gate: Gate) -> None:
        if self._gate is gate:
            self._point_at(self)

    def _point_at(self, value: Value) -> None:
        """Make this array view what a value does. It gets a NumPy view again when it needs one."""
        parts = value._storage, value._layout, value._offset, CLOSED, None
        self._storage, self._layout, self._offset, self._gate, self._host_view = parts


# The `ndarray` module imports this one, so it puts its classes here: `ndarray` under "array",
# `flatiter` under "flat", and a scalar class under each dtype kind.
classes: dict[str, Any] = {}

MAX_DIMENSIONS = 64

new_object: Callable[[type], Any] = object.__new__


def too_many_axes(count: int) -> ValueError:
    """Return NumPy's error for an array with more than `MAX_DIMENSIONS` axes."""
    return ValueError(
        f"maximum supported dimension for an ndarray is {MAX_DIMENSIONS}, found {count}"
    )


def make(kind: type[Value], storage: Storage, layout: Layout, offset: int = 0) -> ndarray:
    """Return an array or scalar of a class, without calling the constructor that users call."""
    if len(layout.shape) > MAX_DIMENSIONS:
        raise too_many_axes(len(layout.shape))
    x = new_object(kind)
    x._host_view = None
    x._gate = CLOSED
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
        home = None if capturing() else parent._gate.readable
        copy = host_storage(home, numpy.array(parent._host_view)) if home else share(value)._storage
        # The host's copy has just the one element, whereas the old storage may have had others.
        skipped = parent._offset * parent.dtype.itemsize // value.dtype.itemsize if home else 0
        x = make(classes["array"], copy, value._layout, value._offset - skipped)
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
