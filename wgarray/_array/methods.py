"""The attributes, operators and methods that arrays and device scalars share."""

from __future__ import annotations

import os
import pickle
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import numpy

from wgarray._array import core, indexing, pickling
from wgarray._array.convert import as_dtype, stream_named, to_host
from wgarray._array.core import Array
from wgarray._array.device_choice import moved
from wgarray._array.dispatch import on_host, registry
from wgarray._array.flat import flatiter
from wgarray._array.printing import shown
from wgarray._array.protocols import Protocols, call
from wgarray._core.trace import is_traced, requires_grad
from wgarray._dtypes import component, is_complex
from wgarray._errors import GradientWarning, warn
from wgarray._primitives.elementwise import copy
from wgarray._types import ArrayLike, HostArray

if TYPE_CHECKING:
    from wgarray._array.ndarray import ndarray

_QUICK_OPERANDS = (Array, float, int)


def _defers(other: Any) -> bool:
    """Whether the other operand has asked to handle operators itself."""
    return getattr(type(other), "__array_ufunc__", True) is None


def _operator(original: numpy.ufunc, swap: bool = False) -> Callable[[Any, ArrayLike], ndarray]:
    def forward(self: Any, other: Any) -> Any:
        if not isinstance(other, _QUICK_OPERANDS) and _defers(other):
            return NotImplemented
        return registry[original]._binary(self, other)

    def reflected(self: Any, other: Any) -> Any:
        return registry[original]._binary(other, self)

    return reflected if swap else forward


_any_power = _operator(numpy.power)


def _power(self: Methods, other: ArrayLike) -> ndarray:
    """As in NumPy, `x ** 2` is `square`, which makes int8 of an array of booleans."""
    if type(other) is int and other == 2 and not (core.is_scalar(self) and self.dtype == bool):
        return registry[numpy.square]._unary(self)
    return _any_power(self, other)


def _is_text(x: Any) -> bool:
    return isinstance(x, str | bytes) or (isinstance(x, numpy.ndarray) and x.dtype.kind in "SUT")


def _equality(original: numpy.ufunc) -> Callable[[Any, object], Any]:
    """Unlike the ufunc, `==` accepts any operand."""
    compare: Callable[[Any, Any], ndarray] = _operator(original)

    def method(self: Any, other: Any) -> Any:
        if not isinstance(other, _QUICK_OPERANDS) and (other is None or _is_text(other)):
            shape = numpy.broadcast_shapes(self.shape, numpy.shape(other))
            return registry[numpy.full](shape, original is numpy.not_equal, device=self.device)[()]
        return compare(self, other)

    return method


def _unary(original: numpy.ufunc) -> Callable[[Any], ndarray]:
    return lambda self: registry[original]._unary(self)


def _function(original: Callable[..., object]) -> Callable[..., ndarray]:
    """A method that is a NumPy function of the array."""

    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return registry[original](self, *args, **kwargs)

    method.__name__ = original.__name__
    method.__doc__ = f"`wgarray.{original.__name__}` of this array."
    return method


class _Unknown(str):
    """What a traced value prints as, in any format."""

    __repr__ = str.__str__

    def __format__(self, specification: str) -> str:
        return str(self)


class Methods(Protocols):
    __slots__ = ()

    @property
    def itemsize(self) -> int:
        """The bytes in one element."""
        return self._layout.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes in all elements."""
        return self._layout.nbytes

    @property
    def strides(self) -> tuple[int, ...]:
        """The bytes from one element to the next along each axis."""
        return tuple(stride * self.itemsize for stride in self._layout.strides)

    @property
    def base(self) -> Any:
        """The array that this one is a view of, or None."""
        return self._base

    @property
    def T(self) -> ndarray:
        """A view with the axes reversed."""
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
    def real(self, value: Any) -> None:
        indexing.put(self.real, ..., value)

    @property
    def imag(self) -> ndarray:
        """The imaginary part, as a view."""
        return registry[numpy.imag](self)

    @imag.setter
    def imag(self, value: Any) -> None:
        if not is_complex(self.dtype):
            raise TypeError("array does not have imaginary part to set")
        indexing.put(self.imag, ..., value)

    @property
    def flat(self) -> Any:
        """The elements as one axis, to iterate over, read and write."""
        return flatiter(self)

    @flat.setter
    def flat(self, values: Any) -> None:
        flatiter(self)[:] = values

    def __reduce__(self) -> tuple[Any, ...]:
        return pickling.reduce(self)

    def __copy__(self) -> ndarray:
        return self.copy()

    def __deepcopy__(self, memo: Any) -> ndarray:
        return self.copy()

    def __getitem__(self, key: Any) -> ndarray:
        return indexing.get(self, key)

    # Reading

    def _host(self) -> Any:
        """NumPy's array or scalar for this one."""
        return to_host(self)

    def _shown(self) -> Any:
        if self.size and is_traced(self):
            return _Unknown(f"<traced {self.dtype} of shape {self.shape}>")
        return shown(self) if self.ndim else to_host(self)

    def _leaving(self) -> Any:
        """The same, for conversions that look as if a derivative could pass through them."""
        if requires_grad(self) and not is_traced(self):
            warn(
                "converting a value that is being differentiated to Python numbers cuts its "
                "derivative; pass it through wgarray.stop_gradient if that is intended",
                GradientWarning,
            )
        return self._host()

    def _single(self, convert: Callable[[Any], Any], read: Callable[[], Any]) -> Any:
        """Let NumPy refuse a whole array without reading it."""
        if self.size == 1:
            return convert(read())
        return convert(numpy.broadcast_to(numpy.zeros((), self.dtype), self.shape))

    def __bool__(self) -> bool:
        return bool(self._single(bool, self._host))

    def __int__(self) -> int:
        return int(self._single(int, self._host))

    def __float__(self) -> float:
        return float(self._single(float, self._leaving))

    def __complex__(self) -> complex:
        return complex(self._single(complex, self._leaving))

    def item(self, *index: Any) -> Any:
        """One element as a Python number."""
        if not index:
            return self._single(lambda host: host.item(), self._leaving)
        key = index[0] if len(index) == 1 else index
        key = key[0] if isinstance(key, tuple) and len(key) == 1 else key
        return (self[key] if isinstance(key, tuple) else self.reshape(-1)[key]).item()

    def to_numpy(self) -> HostArray:
        """A copy on the host, as from `numpy.asarray`. Matplotlib and pandas look for this."""
        return self.__array__()

    def tolist(self) -> Any:
        """Nested lists of Python numbers."""
        return self._leaving().tolist()

    def tobytes(self, order: Any = "C") -> bytes:
        """The raw bytes of the elements."""
        return self.ravel("C" if order in ("K", None) else order).__array__().tobytes()

    def tofile(self, fid: Any, /, sep: str = "", format: str = "%s") -> None:
        """Write the elements in C order, as raw bytes or, with `sep`, as text."""
        self.__array__().tofile(fid, sep, format)

    def dumps(self) -> bytes:
        """The array's pickle."""
        return pickle.dumps(self)

    def dump(self, file: Any) -> None:
        """Pickle the array to a path or an open file."""
        if hasattr(file, "write"):
            file.write(self.dumps())
        else:
            with open(os.fspath(file), "wb") as opened:
                self.dump(opened)

    def __repr__(self) -> str:
        return repr(self._shown())

    def __str__(self) -> str:
        return str(self._shown())

    def __format__(self, specification: str) -> str:
        return format(self._shown(), specification)

    # Methods whose signatures differ from the functions'

    def to_device(self, device: Any, /, *, stream: None = None) -> ndarray:
        """This array if it is on `device`, or else a copy there, made through the host."""
        if stream is not None:
            raise ValueError("the `stream` argument is not supported; pass None")
        target = stream_named(device)
        if target is self._storage.node.stream:
            return cast("ndarray", self)
        return (core.result if core.is_scalar(self) else core.wrap)(moved(self, target))

    def astype(
        self,
        dtype: Any,
        order: str = "K",
        casting: Any = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> ndarray:
        """The values in another dtype."""
        dtype = as_dtype(dtype)
        if casting != "unsafe":
            numpy.empty(0, self.dtype).astype(dtype, casting=casting)  # raises NumPy's error
            if casting == "same_value":
                return on_host(numpy.ndarray.astype, (self, dtype, order, casting), {})
        found = registry[numpy.array](self, dtype, copy=copy or None, order=order)
        return found[()] if core.is_scalar(self) else found

    def copy(self, order: str = "C") -> ndarray:
        """A copy that shares no memory with this array."""
        if core.is_scalar(self):
            return core.result(copy(self))
        return registry[numpy.copy](self, order)

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> ndarray:
        """The same elements in another shape; a view where possible."""
        if not shape:
            raise TypeError("reshape() takes exactly 1 argument (0 given)")
        return registry[numpy.reshape](
            self, shape[0] if len(shape) == 1 else shape, order, copy=copy
        )

    def transpose(self, *axes: Any) -> ndarray:
        """A view with the axes in another order."""
        return registry[numpy.transpose](self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self, order: str = "C") -> ndarray:
        """A one-dimensional copy."""
        return self.ravel(order).copy()

    def view(self, dtype: Any = None, type: Any = None) -> Any:
        """The same bits as another dtype of the same size."""
        return core.view(self, self).view(dtype, type)[()]

    def byteswap(self, inplace: bool = False) -> ndarray:
        """The elements with the bytes of each number reversed."""
        width = component(self.dtype).itemsize
        raw = core.wrap(copy(self)).reshape(-1).view("u1").reshape(-1, width)
        swapped = raw[:, ::-1].flatten().view(self.dtype).reshape(self.shape)
        if not inplace:
            return core.like(self, swapped)
        indexing.put(self, ..., swapped)
        return cast("ndarray", self)

    def conjugate(self) -> ndarray:
        """The complex conjugate."""
        return registry[numpy.conjugate](self) if is_complex(self.dtype) else cast("ndarray", self)

    def clip(self, min: Any = None, max: Any = None, out: Any = None, **kwargs: Any) -> ndarray:
        """The values limited to a range."""
        return registry[numpy.clip](self, min, max, out, **kwargs)

    def compress(self, condition: Any, axis: Any = None, out: Any = None) -> ndarray:
        """The slices along an axis for which `condition` holds."""
        return call(numpy.compress, (condition, self, axis, out), {})

    def nonzero(self) -> tuple[ndarray, ...]:
        """Return the indices of the nonzero elements, as one array for each axis."""
        return registry[numpy.nonzero](self)

    conj = conjugate
    all = _function(numpy.all)
    any = _function(numpy.any)
    argmax = _function(numpy.argmax)
    argmin = _function(numpy.argmin)
    argpartition = _function(numpy.argpartition)
    argsort = _function(numpy.argsort)
    choose = _function(numpy.choose)
    cumprod = _function(numpy.cumprod)
    cumsum = _function(numpy.cumsum)
    diagonal = _function(numpy.diagonal)
    dot = _function(numpy.dot)
    max = _function(numpy.max)
    mean = _function(numpy.mean)
    min = _function(numpy.min)
    prod = _function(numpy.prod)
    ravel = _function(numpy.ravel)
    repeat = _function(numpy.repeat)
    round = _function(numpy.round)
    searchsorted = _function(numpy.searchsorted)
    squeeze = _function(numpy.squeeze)
    std = _function(numpy.std)
    sum = _function(numpy.sum)
    swapaxes = _function(numpy.swapaxes)
    take = _function(numpy.take)
    trace = _function(numpy.trace)
    var = _function(numpy.var)

    # Operators

    __add__, __radd__ = _operator(numpy.add), _operator(numpy.add, swap=True)
    __sub__, __rsub__ = _operator(numpy.subtract), _operator(numpy.subtract, swap=True)
    __mul__, __rmul__ = _operator(numpy.multiply), _operator(numpy.multiply, swap=True)
    __truediv__, __rtruediv__ = _operator(numpy.divide), _operator(numpy.divide, swap=True)
    __floordiv__ = _operator(numpy.floor_divide)
    __rfloordiv__ = _operator(numpy.floor_divide, swap=True)
    __mod__, __rmod__ = _operator(numpy.remainder), _operator(numpy.remainder, swap=True)
    __divmod__: Callable[[Any, ArrayLike], Any] = _operator(numpy.divmod)
    __rdivmod__: Callable[[Any, ArrayLike], Any] = _operator(numpy.divmod, swap=True)
    __pow__, __rpow__ = _power, _operator(numpy.power, swap=True)
    __and__, __rand__ = _operator(numpy.bitwise_and), _operator(numpy.bitwise_and, swap=True)
    __or__, __ror__ = _operator(numpy.bitwise_or), _operator(numpy.bitwise_or, swap=True)
    __xor__, __rxor__ = _operator(numpy.bitwise_xor), _operator(numpy.bitwise_xor, swap=True)
    __lshift__, __rlshift__ = _operator(numpy.left_shift), _operator(numpy.left_shift, swap=True)
    __rshift__, __rrshift__ = _operator(numpy.right_shift), _operator(numpy.right_shift, swap=True)
    __lt__, __le__ = _operator(numpy.less), _operator(numpy.less_equal)
    __gt__, __ge__ = _operator(numpy.greater), _operator(numpy.greater_equal)
    __eq__ = _equality(numpy.equal)
    __ne__ = _equality(numpy.not_equal)
    __neg__, __pos__ = _unary(numpy.negative), _unary(numpy.positive)
    __abs__, __invert__ = _unary(numpy.absolute), _unary(numpy.invert)

    def __matmul__(self, other: Any) -> ndarray:
        return NotImplemented if _defers(other) else registry[numpy.matmul](self, other)

    def __rmatmul__(self, other: Any) -> ndarray:
        return registry[numpy.matmul](other, self)
