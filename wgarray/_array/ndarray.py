"""The mutable array, and the immutable scalars that reductions and element indexing give."""

from __future__ import annotations

import abc
import gc
import inspect
import math
import numbers
import operator
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeGuard, cast, overload

import numpy

from wgarray import _layouts
from wgarray._array import core, subscripts
from wgarray._array.convert import as_dtype, device_dtype
from wgarray._array.core import require_writeable
from wgarray._array.dispatch import registry
from wgarray._array.flags import Flags
from wgarray._array.flat import flatiter
from wgarray._array.host_views import ScriptArray, note_shared
from wgarray._array.hosted import (
    NUMPY_SCALARS,
    PLACED_CLASSES,
    PLACED_SCALARS,
    SCALAR_CLASSES,
    hosted_view,
    is_followed,
)
from wgarray._array.indexing import Index
from wgarray._array.lending import lend
from wgarray._array.methods import Methods
from wgarray._array.neighbours import is_foreign
from wgarray._array.operators import in_place, scalar_binary, scalar_unary, with_foreign
from wgarray._array.protocols import Lender, call
from wgarray._array.ufunc import ufunc
from wgarray._core.home import CLOSED
from wgarray._core.trace import capturing, device_only_scopes, requires_grad
from wgarray._core.value import Value
from wgarray._dtypes import ON_DEVICE, DType, component, is_inexact, is_integer, kind_of
from wgarray._errors import with_user_line
from wgarray._interop.numpy import NO_VALUE
from wgarray._interop.pandas import ABOVE_DATA_FRAME
from wgarray._interop.python import is_formatting
from wgarray._layouts import Shape
from wgarray._placement.mirror import whole_layout
from wgarray._primitives import views
from wgarray._types import ArrayLike, DTypeLike, Order, ShapeLike

_SEQUENCES = (list, tuple, str, bytes)  # the types that multiplying by an integer repeats


class _ArrayType(abc.ABCMeta):
    """The class of `ndarray`, by which a script's `np.ndarray` stands for NumPy's class too."""

    def __new__(
        cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any], **options: Any
    ) -> Any:
        if not any(type(base) is cls for base in bases):
            return super().__new__(cls, name, bases, namespace, **options)
        # Only NumPy can keep a subclass through views and ufuncs, so it becomes one of NumPy's.
        bases = tuple(ScriptArray if type(base) is cls else base for base in bases)
        return type(name, bases, namespace, **options)

    def __instancecheck__(cls, x: object) -> bool:
        return type(x) is cls or isinstance(x, numpy.ndarray)

    def __subclasscheck__(cls, kind: type) -> bool:
        return kind is cls or issubclass(kind, numpy.ndarray)


class ndarray(Methods, Lender, metaclass=_ArrayType):
    """An n-dimensional array on the GPU, with NumPy's interface.

    Operations are recorded, and run as fused kernels when a result is read. Make arrays with
    `array`, `zeros` and the like; `numpy.asarray` lends one to the host; `numpy.array` copies it.

    `isinstance(x, ndarray)` is true of NumPy's arrays too, and `is_wgarray` tells the two apart. A
    subclass becomes a subclass of NumPy's array, and lives on the host.

    >>> import wgarray as np
    >>> x = np.array([1, 2, 3], "int32")
    >>> x[1:] += 10
    >>> x.tolist()
    [1, 12, 13]
    """

    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]

    def __new__(
        cls,
        shape: ShapeLike,
        dtype: DTypeLike | None = float,
        buffer: object = None,
        offset: SupportsIndex = 0,
        strides: ShapeLike | None = None,
        order: Order = "C",
    ) -> ndarray:
        is_new = buffer is None and strides is None and not operator.index(offset)
        if cls is ndarray and is_new and as_dtype(dtype) in ON_DEVICE:
            return registry[numpy.empty](shape, dtype, order)
        make: Any = numpy.ndarray.__new__
        memory = lend(buffer, is_lasting=True) if isinstance(buffer, Lender) else buffer
        kind = numpy.ndarray if cls is ndarray else cls
        found: Any = make(kind, shape, dtype, memory, offset, strides, order)
        return found if buffer is None else cast("ndarray", note_shared(found))

    def __init__(self, *args: object, **kwargs: object) -> None:
        pass

    def __class_getitem__(cls, parameters: object) -> type[ndarray]:
        return cls

    @property
    def __pandas_priority__(self) -> int:
        """The rank by which pandas decides which operand handles an operator."""
        return ABOVE_DATA_FRAME if self.ndim == 2 else 0

    @property
    def flags(self) -> Flags:
        """The memory layout, and whether the array may be written."""
        return Flags(self)

    def setflags(
        self, write: bool | None = None, align: bool | None = None, uic: bool | None = None
    ) -> None:
        """Allow or forbid writing. A device array is always aligned."""
        if uic or (align is not None and not align):
            raise ValueError("only the WRITEABLE flag of a device array can be changed")
        if write is not None:
            self.flags.writeable = write

    @property
    def shape(self) -> Shape:
        """The length of each axis. Setting it reshapes in place, if that needs no copy."""
        data = self._host_view
        return self._layout.shape if data is None else data.shape

    @shape.setter
    def shape(self, shape: ShapeLike) -> None:
        if shape is None:  # NumPy's `reshape` takes it
            raise TypeError("Use () not None as shape arguments")
        reshaped = self.reshape(shape)
        if reshaped._storage is not self._storage:
            raise AttributeError(
                "Incompatible shape for in-place modification. Use `.reshape()` to make a copy "
                "with the desired shape."
            )
        self._point_at(reshaped)

    @property
    def dtype(self) -> DType:
        """The type of the elements, as a NumPy dtype. Setting it reinterprets their bits."""
        data = self._host_view
        if data is not None:
            return data.dtype
        gate = self._gate
        return self._layout.dtype if gate is CLOSED or not gate.is_deferred else gate.dtype  # type: ignore[attr-defined]

    @dtype.setter
    def dtype(self, dtype: DTypeLike) -> None:
        self._point_at(self.view(device_dtype(dtype)))

    def resize(self, *new_shape: ShapeLike | None, refcheck: bool = True) -> None:
        """Change the shape and size in place, adding zeros.

        The size cannot change while the array has views, unless `refcheck` is false.
        """
        shape: Any = new_shape[0] if len(new_shape) == 1 else new_shape
        if shape is None or not new_shape:
            return
        flags = self.flags
        if not (flags.c_contiguous or flags.f_contiguous):
            raise ValueError("resize only works on single-segment arrays")
        order: Order = "C" if flags.c_contiguous else "F"
        shape = numpy.broadcast_to(0, shape).shape
        size = math.prod(shape)
        if size != self.size and self._base is not None:
            raise ValueError("cannot resize this array: it does not own its data")
        if size != self.size and refcheck and self._has_views():
            raise ValueError("cannot resize an array that has views; np.resize gives a new one")
        old = new = self.ravel(order)
        if size != self.size:
            new = registry[numpy.zeros_like](self, shape=size)
            new[: self.size] = old[:size]
        self._point_at(new.reshape(shape, order=order))

    def _has_views(self) -> bool:
        if sys.getrefcount(self._storage) <= 2:  # this array and the call; the search is slow
            return False
        holders = gc.get_referrers(self._storage)
        return any(isinstance(x, ndarray) and x is not self for x in holders)

    def __len__(self) -> int:
        data = self._host_view
        shape = self._layout.shape if data is None else data.shape
        if not shape:
            raise TypeError("len() of unsized object")
        return shape[0]

    def __iter__(self) -> Iterator[ndarray]:
        if not self.ndim:
            raise TypeError("iteration over a 0-d array")
        return map(self.__getitem__, range(len(self)))

    def __bytes__(self) -> bytes:
        return bytes(int(self)) if not self.ndim and is_integer(self.dtype) else self.tobytes()

    def __contains__(self, value: object) -> bool:
        return bool((self == value).any())

    def __index__(self) -> int:
        return int(self._convert_element(operator.index, self._host))

    if TYPE_CHECKING:

        def __setitem__(self, key: Index, value: ArrayLike) -> None: ...

    else:
        __getitem__ = subscripts.getitem
        __setitem__ = subscripts.setitem

    def __delitem__(self, key: Index) -> None:
        raise ValueError("cannot delete array elements")

    def fill(self, value: ArrayLike) -> None:
        """Set every element to one value."""
        if numpy.ndim(value):
            raise ValueError("setting an array element with a sequence.")
        self[...] = value

    def view(self, dtype: DTypeLike | None = NO_VALUE, type: type | None = None) -> ndarray:
        """Return a view of the same memory, perhaps as another dtype.

        The last axis makes up for any change in the size of an element. For a dtype that the device
        does not hold, or a subclass of NumPy's array, the result is NumPy's view of that memory.
        """
        if inspect.isclass(dtype) and issubclass(dtype, ndarray):
            dtype, type = self.dtype, dtype  # type: ignore[assignment]
        dtype = self.dtype if dtype is NO_VALUE else as_dtype(dtype)
        if dtype not in ON_DEVICE or type not in (None, ndarray, numpy.ndarray):
            host: Any = lend(self, is_lasting=True)
            return host.view(dtype, numpy.ndarray if type in (None, ndarray) else type)
        home = self._gate.readable
        if home is not None and dtype.itemsize == self.itemsize and not device_only_scopes:
            with home.lock:
                if self._host_view is not None:
                    return hosted_view(self, self._host_view.view(dtype))
        if requires_grad(self) and is_inexact(dtype) and component(dtype) != component(self.dtype):
            problem = f"the bits of {self.dtype} seen as {dtype} have no derivative"
            raise TypeError(with_user_line(problem, "use wgarray.stop_gradient if none is wanted"))
        old, new = self.itemsize, dtype.itemsize
        shape, strides = list(self.shape), list(self.strides)
        if old != new:
            if not shape:
                raise ValueError("changing the dtype of a 0d array needs an unchanged itemsize")
            if shape[-1] > 1 and self.size and strides[-1] != old:
                raise ValueError(
                    "To change to a dtype of a different size, the last axis must be contiguous"
                )
            if shape[-1] * old % new:
                raise ValueError(
                    "the size of the last axis in bytes must be a multiple of the dtype's"
                )
            shape[-1], strides[-1] = shape[-1] * old // new, new
        moving = [stride for size, stride in zip(shape, strides) if size > 1]
        if any(distance % new for distance in (self._offset * old, *moving)):
            raise ValueError(f"a device array viewed as {dtype} must be aligned to {new} bytes")
        layout = _layouts.strided(tuple(shape), tuple(s // new for s in strides), ON_DEVICE[dtype])
        views.require_numbered(whole_layout(self._storage), layout.dtype)
        return core.view(self, Value(self._storage, layout, self._offset * old // new))

    def getfield(self, dtype: DTypeLike, offset: int = 0) -> ndarray:
        """Return a view of some bytes of each element as another dtype."""
        numpy.empty(0, self.dtype).getfield(dtype, offset)  # raises NumPy's error
        width = as_dtype(dtype).itemsize
        return self[..., None].view("u1")[..., offset : offset + width].view(dtype)[..., 0]

    def setfield(self, val: ArrayLike, /, dtype: DTypeLike, offset: int = 0) -> None:
        """Write `val` to the bytes of each element that `getfield` would view."""
        self.getfield(dtype, offset)[...] = val

    def sort(self, axis: SupportsIndex = -1, *args: object, **kwargs: object) -> None:
        """Sort the array in place along an axis."""
        require_writeable(self, "sort array")
        self[...] = call(numpy.sort, (self, operator.index(axis), *args), kwargs)

    def partition(
        self, kth: ArrayLike, axis: SupportsIndex = -1, *args: object, **kwargs: object
    ) -> None:
        """Partition the array in place along an axis, around the elements at `kth`."""
        require_writeable(self, "partition array")
        self[...] = call(numpy.partition, (self, kth, operator.index(axis), *args), kwargs)

    def put(self, indices: ArrayLike, values: ArrayLike, mode: str = "raise") -> None:
        """Write values at flat indices."""
        call(numpy.put, (self, indices, values, mode), {})

    __iadd__ = in_place("add")
    __isub__ = in_place("sub")
    __imul__ = in_place("mul")
    __itruediv__ = in_place("truediv")
    __ifloordiv__ = in_place("floordiv")
    __imod__ = in_place("mod")
    __ipow__ = in_place("pow")
    __iand__ = in_place("and")
    __ior__ = in_place("or")
    __ixor__ = in_place("xor")
    __ilshift__ = in_place("lshift")
    __irshift__ = in_place("rshift")

    def __imatmul__(self, other: ArrayLike) -> ndarray:
        if is_foreign(other):
            return with_foreign("matmul", self, other, prefix="i")
        if numpy.ndim(other) < 2:
            raise ValueError("in-place matrix multiplication needs a matrix as its second operand")
        return registry[numpy.matmul](self, other, out=self)

    if TYPE_CHECKING:  # annotations say `ndarray` for device scalars too, and those have these

        @overload
        def __round__(self) -> int: ...
        @overload
        def __round__(self, digits: int) -> ndarray: ...
        def __round__(self, digits: int | None = None) -> int | ndarray: ...
        def __trunc__(self) -> int: ...
        def is_integer(self) -> bool: ...


class Scalar(Methods):
    """One number on the device. It is usable wherever an array is, and never changes.

    This is the class of boolean scalars, and the base class of the others.
    """

    __slots__ = ()

    __init__ = object.__init__  # calling the class is then the quickest way to make a scalar
    __iter__ = None  # without this, Python would iterate by calling `__getitem__`

    def __hash__(self) -> int:
        return hash(self._host())

    def __bool__(self) -> bool:
        data = self._host_view
        return bool(self._host() if data is None or device_only_scopes else data)

    def __float__(self) -> float:
        data = self._host_view
        if data is None or device_only_scopes:
            data = self._host() if is_formatting(sys._getframe().f_back) else self._host_numbers()
        return float(data)

    __add__, __radd__ = scalar_binary("add"), scalar_binary("add", swap=True)
    __sub__, __rsub__ = scalar_binary("sub"), scalar_binary("sub", swap=True)
    __mul__, __rmul__ = scalar_binary("mul"), scalar_binary("mul", swap=True)
    __truediv__, __rtruediv__ = scalar_binary("truediv"), scalar_binary("truediv", swap=True)
    __floordiv__, __rfloordiv__ = scalar_binary("floordiv"), scalar_binary("floordiv", swap=True)
    __mod__, __rmod__ = scalar_binary("mod"), scalar_binary("mod", swap=True)
    __pow__, __rpow__ = scalar_binary("pow"), scalar_binary("pow", swap=True)
    __and__, __rand__ = scalar_binary("and"), scalar_binary("and", swap=True)
    __or__, __ror__ = scalar_binary("or"), scalar_binary("or", swap=True)
    __xor__, __rxor__ = scalar_binary("xor"), scalar_binary("xor", swap=True)
    __lshift__, __rlshift__ = scalar_binary("lshift"), scalar_binary("lshift", swap=True)
    __rshift__, __rrshift__ = scalar_binary("rshift"), scalar_binary("rshift", swap=True)
    __neg__, __abs__ = scalar_unary("neg", numpy.negative), scalar_unary("abs", numpy.absolute)
    __lt__, __le__ = scalar_binary("lt"), scalar_binary("le")
    __gt__, __ge__ = scalar_binary("gt"), scalar_binary("ge")
    if not TYPE_CHECKING:  # the base class gives their types
        __eq__, __ne__ = scalar_binary("eq"), scalar_binary("ne")


class RealScalar(Scalar):
    """A device scalar of a float dtype, and the base class of integer ones."""

    __slots__ = ()

    def __round__(self, digits: int | None = None) -> int | ndarray:
        """Return a number on the host, which JSON and tables take, unless a transform needs it."""
        if digits is not None and (capturing() is not None or is_followed(self)):
            return self.round(digits)
        return round(self._host(), digits)

    def __floor__(self) -> int:
        return math.floor(self._host().item())

    def __ceil__(self) -> int:
        return math.ceil(self._host().item())

    def __trunc__(self) -> int:
        return math.trunc(self._host().item())

    def is_integer(self) -> bool:
        """Return whether the value is a whole number."""
        return bool(self._host().is_integer())


class IntegerScalar(RealScalar):
    """A device scalar of an integer dtype, which can index and repeat Python's sequences."""

    __slots__ = ()

    def __index__(self) -> int:
        data = self._host_view
        return int(self._host() if data is None or device_only_scopes else data)

    def __mul__(self, other: Any) -> Any:
        return other * int(self) if isinstance(other, _SEQUENCES) else Scalar.__mul__(self, other)

    __rmul__ = __mul__

    @property
    def numerator(self) -> int:
        return int(self)

    denominator = 1


class ComplexScalar(Scalar):
    """A device scalar of a complex dtype."""

    __slots__ = ()


def is_wgarray(x: object) -> TypeGuard[ndarray]:
    """Return whether `x` is an array of wgarray's, whichever side has its elements just now.

    It is false of NumPy's arrays, for which `isinstance(x, ndarray)` is true, and of scalars.

    >>> import numpy, wgarray
    >>> wgarray.is_wgarray(wgarray.ones(3)), wgarray.is_wgarray(numpy.ones(3))
    (True, False)
    """
    return type(x) is ndarray


# These modules name this class in annotations, which `typing.get_type_hints` must resolve.
for _kind in core.Array, Methods, flatiter, ufunc:
    vars(sys.modules[_kind.__module__])["ndarray"] = ndarray

numbers.Integral.register(IntegerScalar)
numbers.Real.register(RealScalar)
numbers.Complex.register(ComplexScalar)
core.classes.update(
    array=ndarray,
    flat=flatiter,
    b=Scalar,
    i=IntegerScalar,
    u=IntegerScalar,
    f=RealScalar,
    c=ComplexScalar,
)
SCALAR_CLASSES.update({x: core.classes[kind_of(numpy.dtype(x))] for x in NUMPY_SCALARS})
PLACED_SCALARS.update(SCALAR_CLASSES.values())
PLACED_CLASSES.update((ndarray, *PLACED_SCALARS))
