"""Lets numba compile code that takes wgarray's arrays, or that names wgarray where it means NumPy.

An argument is lent for the call. A global is replaced by NumPy's counterpart before any type is
inferred, so numba compiles and optimises the very code that it would for NumPy.
"""

import functools
import sys
import weakref
from types import ModuleType
from typing import Any

from numba import typeof, types
from numba.core import cgutils, ir
from numba.core.imputils import lower_constant
from numba.core.registry import cpu_target
from numba.core.rewrites import Rewrite, register_rewrite
from numba.core.typing.typeof import Purpose
from numba.extending import NativeValue, lower_cast, models, register_model, typeof_impl, unbox

from wgarray._array.core import Array, is_scalar
from wgarray._array.lending import copy_out, lend
from wgarray._array.ndarray import Scalar, ndarray
from wgarray._array.ufunc import ufunc
from wgarray._dtypes import kind_of

# The modules that both packages have, and in which numba knows some functions.
_SHARED_MODULES = ("", ".linalg", ".fft", ".random", ".lib", ".lib.stride_tricks")


class LentArray(types.Array):
    """numba's type for an array of wgarray's. It differs from NumPy's only in how it is unboxed."""

    def __init__(self, plain: types.Array) -> None:
        name = f"lent {plain.name}"
        super().__init__(plain.dtype, plain.ndim, plain.layout, not plain.mutable, name)


register_model(LentArray)(models.ArrayModel)

_array_types: dict[object, LentArray] = {}  # numba asks at each call, and making a type is slow


@typeof_impl.register(ndarray)
def _type_of_array(x: ndarray, context: Any) -> types.Array:
    loan = lend(x)
    flags = loan.flags
    key = loan.dtype, loan.ndim, flags.c_contiguous, flags.f_contiguous, flags.writeable
    if key not in _array_types:
        _array_types[key] = LentArray(typeof(loan))
    return _array_types[key]


@typeof_impl.register(Scalar)
def _type_of_scalar(x: Scalar, context: Any) -> types.Type:
    if kind_of(x.dtype) == "c" and context.purpose is Purpose.argument:
        # numba would unbox it with `float`, and lose the imaginary part.
        raise TypeError("numba cannot take a complex scalar of wgarray's; pass complex(z)")
    return typeof(x.dtype.type())


@typeof_impl.register(ufunc)
def _type_of_ufunc(function: ufunc, context: Any) -> types.Type | None:
    """Type a ufunc that the rewrite has not seen, as in the kernel of a stencil."""
    original = _originals().get(id(function))
    if original is None or context.purpose is Purpose.argument:
        return None
    return cpu_target.typing_context.resolve_value_type(original)


@unbox(LentArray)
def _unbox_loan(kind: LentArray, x: Any, context: Any) -> NativeValue:
    """Emit the code that borrows an array. The native array keeps the loan alive."""
    builder, python = context.builder, context.pyapi
    native = cgutils.alloca_once(builder, context.context.get_value_type(kind), zfill=True)
    failed = cgutils.alloca_once_value(builder, cgutils.true_bit)
    loan = python.call_method(x, "__array__")
    with builder.if_then(cgutils.is_not_null(builder, loan), likely=True):
        unboxed = context.unbox(kind.copy(), loan)
        builder.store(unboxed.value, native)
        builder.store(unboxed.is_error, failed)
        python.decref(loan)
    return NativeValue(builder.load(native), is_error=builder.load(failed))


@lower_cast(LentArray, LentArray)
@lower_cast(LentArray, types.Array)
@lower_cast(types.Array, LentArray)
def _same_native_array(context: Any, builder: Any, old: Any, new: Any, value: Any) -> Any:
    return value


@lower_constant(LentArray)
def _attribute_of_a_module(context: Any, builder: Any, kind: LentArray, x: ndarray) -> Any:
    return context.make_constant_array(builder, kind, _frozen(x))


def _frozen(x: Array) -> Any:
    """Return a copy for numba to keep as a constant. Of a large one it keeps only the address."""
    host = copy_out(x)
    if is_scalar(x):
        return host[()]
    weakref.finalize(x, id, host)
    return host


@functools.cache
def _originals() -> dict[int, object]:
    """Return NumPy's functions and classes, by the ids of wgarray's that have their names."""
    found = {}
    for suffix in _SHARED_MODULES:
        ours, theirs = (_module(package, suffix) for package in ("wgarray", "numpy"))
        for name, value in vars(ours).items():
            if callable(value) and vars(theirs).get(name, value) is not value:
                found[id(value)] = vars(theirs)[name]
    return found


def _module(package: str, suffix: str) -> ModuleType:
    return functools.reduce(getattr, suffix.split(".")[1:], sys.modules[package])


def _as_numpy_has_it(value: Any) -> object:
    """Return what a global would be if its module had imported NumPy, which may be itself."""
    if isinstance(value, Array):
        return _frozen(value)
    if isinstance(value, ModuleType):
        package, dot, rest = value.__name__.partition(".")
        is_shared = package == "wgarray" and dot + rest in _SHARED_MODULES
        return _module("numpy", dot + rest) if is_shared else value
    if isinstance(value, tuple):
        items = tuple(map(_as_numpy_has_it, value))
        if all(new is old for new, old in zip(items, value)):
            return value
        return getattr(value, "_make", tuple)(items)
    return _originals().get(id(value), value)


@register_rewrite("before-inference")
class _UseNumpy(Rewrite):
    """The rewrite that gives NumPy's counterparts to the globals and closures of a function."""

    def match(self, function: Any, block: Any, typemap: Any, calltypes: Any) -> bool:
        sources = (statement.value for statement in block.find_insts(ir.Assign))
        named = (x for x in sources if isinstance(x, ir.Global | ir.FreeVar))
        self._block = block
        pairs = ((x, _as_numpy_has_it(x.value)) for x in named)
        self._changes = [(x, value) for x, value in pairs if value is not x.value]
        return bool(self._changes)

    def apply(self) -> Any:
        for source, value in self._changes:
            source.value = value
        return self._block
