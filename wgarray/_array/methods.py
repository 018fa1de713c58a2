"""The attributes, operators and methods that arrays and device scalars share."""

from __future__ import annotations

import functools
import os
import pickle
import sys
from collections.abc import Callable
from typing import IO, TYPE_CHECKING, Any, SupportsIndex, TypeVar, cast

import numpy

from wgarray._array import core, operators, pickling, subscripts
from wgarray._array.convert import as_dtype, home_named, stream_named, to_host
from wgarray._array.device_choice import moved
from wgarray._array.dispatch import registry
from wgarray._array.fallback import on_host
from wgarray._array.flat import flatiter
from wgarray._array.host_call import ATOMS
from wgarray._array.hosted import HOST_ARRAY, home_of_array, host_result, hosted_view
from wgarray._array.indexing import Index
from wgarray._array.lending import copy_out
from wgarray._array.neighbours import as_data, foreign_among, is_foreign
from wgarray._array.operators import binary
from wgarray._array.printing import shown
from wgarray._array.protocols import Protocols, call
from wgarray._array.quick_calls import small_product
from wgarray._core.lost_derivatives import lost_derivative
from wgarray._core.policy import policy
from wgarray._core.trace import device_only_scopes, is_traced, requires_grad
from wgarray._dtypes import ON_DEVICE, component, is_complex
from wgarray._interop.numpy import NO_VALUE
from wgarray._interop.python import is_formatting, is_pool_reporting
from wgarray._orders import is_only_fortran
from wgarray._placement import conventions
from wgarray._primitives.elementwise import copy
from wgarray._runtime.adapters import DeviceLike
from wgarray._types import ArrayLike, Axes, Casting, DTypeLike, HostArray, Order, ShapeLike

if TYPE_CHECKING:
    from wgarray._array.ndarray import ndarray

    _Equality = Callable[[Any, object], ndarray]

Converted = TypeVar("Converted")


def _function(original: Callable[..., object]) -> Callable[..., ndarray]:
    """Make a method that calls a NumPy function with the array as its first argument."""

    def method(self: Methods, *args: object, **kwargs: object) -> ndarray:
        if (args or kwargs) and (foreign := foreign_among((*args, *kwargs.values()))):
            # Unlike NumPy's functions, its methods are never offered to another type.
            if any(isinstance(x, numpy.ndarray) for x in foreign):
                return on_host(
                    getattr(numpy.ndarray, original.__name__), (self[...], *args), kwargs
                )
            args, kwargs = tuple(map(as_data, args)), {k: as_data(x) for k, x in kwargs.items()}
        return registry[original](self, *args, **kwargs)

    method.__name__ = original.__name__
    method.__doc__ = f"Return `wgarray.{original.__name__}` of this array."
    return method


_choose = _function(numpy.choose)


def _is_plain(kwargs: dict[str, object]) -> bool:
    """Return whether the keywords of a reduction can go to NumPy with no check."""
    return kwargs.keys() <= {"axis", "keepdims"} and ATOMS.issuperset(map(type, kwargs.values()))


def _reduction(original: Callable[..., object]) -> Callable[..., ndarray]:
    """Make a method as `_function` does, but one that calls NumPy's quicker method if it can."""
    otherwise = _function(original)
    function = getattr(numpy.ndarray, original.__name__)

    @functools.wraps(otherwise)
    def method(self: Methods, *args: object, **kwargs: object) -> ndarray:
        home, data = self._gate.readable, self._host_view
        if (
            home is None
            or device_only_scopes
            or type(data) is not HOST_ARRAY
            or data.size > policy.limit
            or (args and (len(args) > 1 or type(args[0]) is not int))
            or (kwargs and not _is_plain(kwargs))
        ):
            return otherwise(self, *args, **kwargs)
        with home.lock:
            home.is_busy = True
            found = function(data, *args, **kwargs)
        return host_result(found, home)

    return method


def _dot() -> Callable[..., ndarray]:
    """Make the method `dot`, which calls NumPy's at once if the work is plainly small."""
    otherwise = _function(numpy.dot)

    @functools.wraps(otherwise)
    def method(self: Methods, *args: object, **kwargs: object) -> ndarray:
        is_plain = len(args) == 1 and not kwargs
        found = small_product(HOST_ARRAY.dot, self, args[0]) if is_plain else None
        return otherwise(self, *args, **kwargs) if found is None else found

    return method


class _TracedText(str):
    """The text that a traced value prints as, under `repr` and any format specification."""

    __repr__ = str.__str__

    def __format__(self, specification: str) -> str:
        return str(self)


class Methods(Protocols):
    """The base class that gives arrays and device scalars NumPy's interface.

    Most of its methods call functions of `_numpy`. That is a higher layer, so they find them in the
    `registry`.
    """

    __slots__ = ()

    @property
    def itemsize(self) -> int:
        """The number of bytes in one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The number of bytes in all the elements."""
        return self.size * self.dtype.itemsize

    @property
    def strides(self) -> tuple[int, ...]:
        """The number of bytes from one element to the next along each axis."""
        return tuple(stride * self.itemsize for stride in self._layout.strides)

    @property
    def base(self) -> ndarray | None:
        """The array that this one is a view of, or None."""
        return self._base

    @property
    def T(self) -> ndarray:
        """A view with the axes reversed."""
        home = self._gate.readable
        if home is not None:
            with home.lock:
                if type(self._host_view) is HOST_ARRAY:
                    return hosted_view(self, self._host_view.T)
        return registry[numpy.transpose](self)

    @property
    def mT(self) -> ndarray:
        """A view with the last two axes swapped."""
        return registry[numpy.matrix_transpose](self)

    @property
    def real(self) -> ndarray:
        """The real part, as a view."""
        return registry[numpy.real](self)

    @real.setter
    def real(self, value: ArrayLike) -> None:
        subscripts.placed_setitem(self.real, ..., value)

    @property
    def imag(self) -> ndarray:
        """The imaginary part, which is a view if the array is complex."""
        return registry[numpy.imag](self)

    @imag.setter
    def imag(self, value: ArrayLike) -> None:
        if not is_complex(self.dtype):
            raise TypeError("array does not have imaginary part to set")
        subscripts.placed_setitem(self.imag, ..., value)

    @property
    def flat(self) -> flatiter:
        """The elements as one axis, to iterate over, read and write."""
        return flatiter(self)  # type: ignore[arg-type]  # `ndarray` stands for scalars too

    @flat.setter
    def flat(self, values: ArrayLike) -> None:
        self.flat[:] = values

    def __reduce__(self) -> tuple[object, ...]:
        return pickling.reduce(self)

    def __copy__(self) -> ndarray:
        return self.copy("K")

    def __deepcopy__(self, memo: dict[int, object]) -> ndarray:
        return self.copy("K")

    def __getitem__(self, key: Index) -> ndarray:
        return subscripts.placed_getitem(self, key)

    # Reading the elements back

    def _host(self) -> Any:
        """Read this array or scalar back as NumPy's array or scalar."""
        data = self._host_view
        if data is not None and not device_only_scopes and type(data) is not HOST_ARRAY:
            return data
        return to_host(self)

    def _printable(self) -> object:
        """Return a host object that prints as this array should."""
        if self.size and is_traced(self):
            return _TracedText(f"<traced {self.dtype} of shape {self.shape}>")
        try:
            return shown(self) if self.ndim else to_host(self)
        except Exception:
            if not is_pool_reporting():  # an error would end the worker, and the pool would hang
                raise
            return _TracedText(f"<unreadable {self.dtype} of shape {self.shape}>")

    def _host_numbers(self) -> Any:
        """Read the array back like `_host`, but raise if that would cut a derivative."""
        if self._gate.readable is None and requires_grad(self) and not is_traced(self):
            raise lost_derivative("a Python number")
        return self._host()

    def _convert_element(
        self, convert: Callable[[Any], Converted], read: Callable[[], object]
    ) -> Converted:
        """Return `convert(read())` for an array of one element.

        For any other size, `convert` is given a host array of zeros, so that NumPy raises its own
        error and nothing is read.
        """
        if self.size == 1:
            return convert(read())
        return convert(numpy.broadcast_to(numpy.zeros((), self.dtype), self.shape))

    def __bool__(self) -> bool:
        return bool(self._convert_element(bool, self._host))

    def __int__(self) -> int:
        return int(self._convert_element(int, self._host))

    def __float__(self) -> float:
        read = self._host if is_formatting(sys._getframe().f_back) else self._host_numbers
        return float(self._convert_element(float, read))

    def __complex__(self) -> complex:
        return complex(self._convert_element(complex, self._host_numbers))

    def item(self, *index: ShapeLike) -> Any:
        """Return one element as a Python number."""
        if not index:
            return self._convert_element(lambda host: host.item(), self._host_numbers)
        key: Any = index[0] if len(index) == 1 else index
        key = key[0] if isinstance(key, tuple) and len(key) == 1 else key
        return (self[key] if isinstance(key, tuple) else self.flat[key]).item()

    def to_numpy(self, dtype: DTypeLike | None = None) -> HostArray:
        """Return a copy on the host, which lends nothing. Matplotlib and pandas call this."""
        return numpy.asarray(copy_out(self), dtype)

    def tolist(self) -> Any:
        """Return the elements as nested lists of Python numbers."""
        return self._host_numbers().tolist()

    def tobytes(self, order: Order = "C") -> bytes:
        """Return the raw bytes of the elements."""
        if order in ("A", "a"):  # the copy may be contiguous where the array is not
            order = "F" if is_only_fortran(self._layout) else "C"
        return copy_out(self).tobytes(order)

    def tofile(
        self, fid: str | bytes | os.PathLike[str] | IO[Any], /, sep: str = "", format: str = "%s"
    ) -> None:
        """Write the elements in C order, as raw bytes or, with `sep`, as text."""
        copy_out(self).tofile(fid, sep, format)

    def dumps(self) -> bytes:
        """Return the array's pickle."""
        return pickle.dumps(self)

    def dump(self, file: str | os.PathLike[str] | IO[bytes]) -> None:
        """Pickle the array to a path or an open file."""
        pickling.dump(self, file)

    def __repr__(self) -> str:
        return repr(self._printable())

    def __str__(self) -> str:
        return str(self._printable())

    def __format__(self, specification: str) -> str:
        return format(self._printable(), specification)

    # Methods that do not just pass their arguments on to a function

    def to_device(self, device: DeviceLike | None, /, *, stream: None = None) -> ndarray:
        """Return this array if it is on `device`, or else a copy there, made through the host."""
        if stream is not None:
            raise ValueError("wgarray takes no `stream` argument; pass None")
        if home_named(device) is home_of_array(self):
            return cast("ndarray", self)
        target = stream_named(device)
        return (core.result if core.is_scalar(self) else core.wrap)(moved(self, target))

    def astype(
        self,
        dtype: DTypeLike | None,
        order: Order = "K",
        casting: Casting = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> ndarray:
        """Return the values converted to another dtype."""
        dtype = as_dtype(dtype)
        home, data = self._gate.readable, self._host_view
        is_plain = (order, casting, copy) == ("K", "unsafe", True) and dtype in ON_DEVICE
        is_small = type(data) is HOST_ARRAY and data.size <= policy.limit
        if home and is_small and is_plain and not device_only_scopes:
            with home.lock:
                home.is_busy = True
                return host_result(conventions.cast(data, dtype), home)
        if casting != "unsafe":
            numpy.empty(0, self.dtype).astype(dtype, casting=casting)  # raises NumPy's error
            if casting == "same_value":
                return on_host(numpy.ndarray.astype, (self, dtype, order, casting), {})
        found = registry[numpy.array](self, dtype, copy=copy or None, order=order)
        return found[()] if core.is_scalar(self) else found

    def copy(self, order: Order = "C") -> ndarray:
        """Return a copy that shares no memory with this array."""
        home, data = self._gate.readable, self._host_view
        if (
            home is not None
            and not device_only_scopes
            and order in ("C", "K")
            and data.size <= policy.limit
        ):
            with home.lock:
                home.is_busy = True
                return host_result(data.copy(order), home)
        if core.is_scalar(self):
            return core.result(copy(self))
        return registry[numpy.copy](self, order)

    def reshape(
        self, *shape: ShapeLike | ArrayLike, order: Order = "C", copy: bool | None = None
    ) -> ndarray:
        """Return the same elements in another shape, as a view where possible."""
        if not shape:
            raise TypeError("reshape() takes exactly 1 argument (0 given)")
        if type(order) is str and order == "C" and copy is None:
            return registry[numpy.reshape](self, shape[0] if len(shape) == 1 else shape)
        return registry[numpy.reshape](
            self, shape[0] if len(shape) == 1 else shape, order, copy=copy
        )

    def transpose(self, *axes: Axes | ArrayLike) -> ndarray:
        """Return a view with the axes in another order, which by default is reversed."""
        return registry[numpy.transpose](self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self, order: Order = "C") -> ndarray:
        """Return a one-dimensional copy."""
        return self.ravel(order).copy()

    def view(self, dtype: DTypeLike | None = NO_VALUE, type: type | None = None) -> ndarray:
        """Return the same bits as another dtype of the same size."""
        return core.view(self, self).view(dtype, type)[()]

    def byteswap(self, inplace: bool = False) -> ndarray:
        """Return the elements with the bytes of each number reversed."""
        if requires_grad(self):
            raise lost_derivative("swapping the bytes")
        width = component(self.dtype).itemsize
        raw = registry[numpy.array](self).reshape(-1).view("u1").reshape(-1, width)
        swapped = raw[:, ::-1].flatten().view(self.dtype).reshape(self.shape)
        if not inplace:
            order: Order = "F" if is_only_fortran(self._layout) else "C"
            return swapped[()] if core.is_scalar(self) else swapped.copy(order)
        subscripts.placed_setitem(self, ..., swapped)
        return cast("ndarray", self)

    def conjugate(self, out: ndarray | None = None) -> ndarray:
        """Return the complex conjugate. Without `out`, a real array returns itself."""
        if out is not None:
            return registry[numpy.conjugate](self, out)
        return registry[numpy.conjugate](self) if is_complex(self.dtype) else cast("ndarray", self)

    def clip(
        self,
        min: ArrayLike | None = None,
        max: ArrayLike | None = None,
        out: ndarray | HostArray | None = None,
        **kwargs: object,
    ) -> ndarray:
        """Return the values limited to the range from `min` to `max`."""
        return registry[numpy.clip](self, min, max, out, **kwargs)

    def compress(
        self,
        condition: ArrayLike,
        axis: SupportsIndex | None = None,
        out: ndarray | HostArray | None = None,
    ) -> ndarray:
        """Return the slices along an axis for which `condition` holds."""
        return call(numpy.compress, (condition, self, axis, out), {})

    def choose(self, *args: object, **kwargs: object) -> ndarray:
        """Return `wgarray.choose` of this array. The choices may be separate arguments."""
        choices = [args] if len(args) > 1 else args
        return _choose(self, *choices, **kwargs)

    conj = conjugate

    # Methods that are NumPy's functions of the array

    all = _reduction(numpy.all)
    any = _reduction(numpy.any)
    argmax = _reduction(numpy.argmax)
    argmin = _reduction(numpy.argmin)
    argpartition = _function(numpy.argpartition)
    argsort = _function(numpy.argsort)
    cumprod = _function(numpy.cumprod)
    cumsum = _function(numpy.cumsum)
    diagonal = _function(numpy.diagonal)
    dot = _dot()
    max = _reduction(numpy.max)
    mean = _reduction(numpy.mean)
    min = _reduction(numpy.min)
    nonzero = cast("Callable[[Any], tuple[ndarray, ...]]", _function(numpy.nonzero))
    prod = _reduction(numpy.prod)
    ravel = _function(numpy.ravel)
    repeat = _function(numpy.repeat)
    round = _function(numpy.round)
    searchsorted = _function(numpy.searchsorted)
    squeeze = _function(numpy.squeeze)
    std = _reduction(numpy.std)
    sum = _reduction(numpy.sum)
    swapaxes = _function(numpy.swapaxes)
    take = _function(numpy.take)
    trace = _function(numpy.trace)
    var = _reduction(numpy.var)

    # Operators

    __add__, __radd__ = binary("add"), binary("add", swap=True)
    __sub__, __rsub__ = binary("sub"), binary("sub", swap=True)
    __mul__, __rmul__ = binary("mul"), binary("mul", swap=True)
    __truediv__, __rtruediv__ = binary("truediv"), binary("truediv", swap=True)
    __floordiv__, __rfloordiv__ = binary("floordiv"), binary("floordiv", swap=True)
    __mod__, __rmod__ = binary("mod"), binary("mod", swap=True)
    __pow__, __rpow__ = binary("pow"), binary("pow", swap=True)
    __and__, __rand__ = binary("and"), binary("and", swap=True)
    __or__, __ror__ = binary("or"), binary("or", swap=True)
    __xor__, __rxor__ = binary("xor"), binary("xor", swap=True)
    __lshift__, __rlshift__ = binary("lshift"), binary("lshift", swap=True)
    __rshift__, __rrshift__ = binary("rshift"), binary("rshift", swap=True)
    __lt__, __le__ = binary("lt"), binary("le")
    __gt__, __ge__ = binary("gt"), binary("ge")
    __eq__ = cast("_Equality", binary("eq"))  # type: ignore[assignment]  # `object` gives a bool
    __ne__ = cast("_Equality", binary("ne"))  # type: ignore[assignment]
    __divmod__, __rdivmod__ = operators.pair(), operators.pair(swap=True)
    __neg__ = operators.unary("neg", numpy.negative)
    __pos__ = operators.unary("pos", numpy.positive)
    __abs__ = operators.unary("abs", numpy.absolute)
    __invert__ = operators.unary("invert", numpy.invert)
    if TYPE_CHECKING:

        def __matmul__(self, other: ArrayLike) -> ndarray: ...

    else:
        __matmul__ = operators.matmul

    def __rmatmul__(self, other: ArrayLike) -> ndarray:
        if is_foreign(other):
            return operators.with_foreign("matmul", self, other, swap=True)
        return registry[numpy.matmul](other, self)
