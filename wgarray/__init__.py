"""NumPy on any GPU: `import wgarray as np`.

Names that this package does not define are NumPy's own: its dtypes and constants as they are, and
its remaining functions as counted host fallbacks.
"""

import importlib as _importlib
import sys as _sys
import typing as _typing

from wgarray import (
    _pickles,  # noqa: F401 (pickles look for it)
    emath,
    fft,
    lib,
    linalg,
    random,
)
from wgarray import special as special
from wgarray import tree as tree
from wgarray._array.flat import flatiter
from wgarray._array.ndarray import is_wgarray, ndarray
from wgarray._array.ufunc import ufunc
from wgarray._custom.expressions import elementwise as elementwise
from wgarray._custom.shaders import kernel as kernel
from wgarray._devices import default_device as default_device
from wgarray._devices import devices as devices
from wgarray._devices import empty_cache as empty_cache
from wgarray._devices import flush as flush
from wgarray._devices import reset_stats as reset_stats
from wgarray._devices import set_memory_limit as set_memory_limit
from wgarray._devices import stats as stats
from wgarray._devices import synchronize as synchronize
from wgarray._errors import DeviceError as DeviceError
from wgarray._errors import HostFallbackError as HostFallbackError
from wgarray._errors import HostFallbackWarning as HostFallbackWarning
from wgarray._errors import KernelError as KernelError
from wgarray._errors import PerformanceWarning as PerformanceWarning
from wgarray._errors import TracingError as TracingError
from wgarray._help import docstrings as _docstrings
from wgarray._names import migrate_pickles as _migrate_pickles
from wgarray._names import publish as _publish
from wgarray._numpy import scalar_types as _scalar_types
from wgarray._numpy import ufunc_methods as _ufunc_methods  # noqa: F401 (registers them)
from wgarray._numpy import ufuncs as _ufuncs
from wgarray._numpy.array_api import __array_namespace_info__
from wgarray._numpy.bitwise import packbits, unpackbits
from wgarray._numpy.creation.from_data import (
    array,
    asanyarray,
    asarray,
    asarray_chkfinite,
    ascontiguousarray,
    asfortranarray,
    astype,
    copy,
    from_dlpack,
    frombuffer,
    fromiter,
    require,
)
from wgarray._numpy.creation.from_shape import (
    empty,
    empty_like,
    eye,
    full,
    full_like,
    identity,
    ones,
    ones_like,
    zeros,
    zeros_like,
)
from wgarray._numpy.creation.grids import fromfunction, meshgrid, mgrid, ogrid
from wgarray._numpy.creation.matrices import diag, diagflat, tri, tril, triu, vander
from wgarray._numpy.creation.ranges import arange, geomspace, linspace, logspace
from wgarray._numpy.data_types import can_cast, finfo, iinfo, result_type
from wgarray._numpy.functional import (
    apply_along_axis,
    apply_over_axes,
    frompyfunc,
    piecewise,
    vectorize,
)
from wgarray._numpy.indexing.choose import choose, compress, extract, select
from wgarray._numpy.indexing.diagonals import (
    diag_indices,
    diag_indices_from,
    diagonal,
    mask_indices,
    tril_indices,
    tril_indices_from,
    triu_indices,
    triu_indices_from,
)
from wgarray._numpy.indexing.flat_indices import ravel_multi_index, unravel_index
from wgarray._numpy.indexing.index_tricks import c_, indices, ix_, r_
from wgarray._numpy.indexing.nditer import nditer
from wgarray._numpy.indexing.put import copyto, fill_diagonal, place, put, put_along_axis, putmask
from wgarray._numpy.indexing.take import take, take_along_axis
from wgarray._numpy.io import (
    array2string,
    array_repr,
    array_str,
    fromfile,
    fromregex,
    fromstring,
    genfromtxt,
    load,
    loadtxt,
    save,
    savetxt,
    savez,
    savez_compressed,
)
from wgarray._numpy.linalg.einsum import einsum, einsum_path
from wgarray._numpy.linalg.products import (
    cross,
    dot,
    inner,
    kron,
    matmul,
    matvec,
    outer,
    tensordot,
    vdot,
    vecdot,
    vecmat,
)
from wgarray._numpy.linalg.trace import trace
from wgarray._numpy.logic.comparisons import allclose, array_equal, array_equiv, isclose
from wgarray._numpy.logic.contents import isneginf, isposinf
from wgarray._numpy.logic.truth import all, any
from wgarray._numpy.logic.type_testing import (
    iscomplex,
    iscomplexobj,
    isfortran,
    isreal,
    isrealobj,
    isscalar,
)
from wgarray._numpy.manipulation.adding_removing import append, delete, insert, resize, trim_zeros
from wgarray._numpy.manipulation.joining import (
    block,
    column_stack,
    concatenate,
    dstack,
    hstack,
    row_stack,
    stack,
    vstack,
)
from wgarray._numpy.manipulation.padding import pad
from wgarray._numpy.manipulation.rearranging import flip, fliplr, flipud, roll, rot90
from wgarray._numpy.manipulation.shapes import (
    atleast_1d,
    atleast_2d,
    atleast_3d,
    broadcast_arrays,
    broadcast_to,
    expand_dims,
    matrix_transpose,
    moveaxis,
    ndim,
    ravel,
    reshape,
    rollaxis,
    shape,
    size,
    squeeze,
    swapaxes,
    transpose,
)
from wgarray._numpy.manipulation.splitting import (
    array_split,
    dsplit,
    hsplit,
    split,
    unstack,
    vsplit,
)
from wgarray._numpy.manipulation.tiling import repeat, tile
from wgarray._numpy.maths.clip import clip, nan_to_num
from wgarray._numpy.maths.complex_parts import angle, imag, real, real_if_close
from wgarray._numpy.maths.convolution import convolve, correlate
from wgarray._numpy.maths.cumulative import cumprod, cumsum, cumulative_prod, cumulative_sum
from wgarray._numpy.maths.differences import diff, ediff1d, gradient, trapezoid, unwrap
from wgarray._numpy.maths.interpolation import interp
from wgarray._numpy.maths.nan_reductions import (
    nancumprod,
    nancumsum,
    nanmax,
    nanmin,
    nanprod,
    nansum,
)
from wgarray._numpy.maths.reductions import max, min, prod, sum
from wgarray._numpy.maths.rounding import fix, round
from wgarray._numpy.maths.special import i0, sinc
from wgarray._numpy.memory_ranges import may_share_memory, shares_memory
from wgarray._numpy.mirror import mirror as _mirror
from wgarray._numpy.polynomials import (
    poly,
    polyadd,
    polyder,
    polydiv,
    polyfit,
    polyint,
    polymul,
    polysub,
    polyval,
    roots,
)
from wgarray._numpy.sets import (
    intersect1d,
    isin,
    setdiff1d,
    setxor1d,
    union1d,
    unique,
    unique_all,
    unique_counts,
    unique_inverse,
    unique_values,
)
from wgarray._numpy.sorting.extrema import argmax, argmin, nanargmax, nanargmin
from wgarray._numpy.sorting.searching import argwhere, count_nonzero, flatnonzero, nonzero, where
from wgarray._numpy.sorting.sort import (
    argpartition,
    argsort,
    lexsort,
    partition,
    searchsorted,
    sort,
    sort_complex,
)
from wgarray._numpy.statistics.averages import average, mean, std, var
from wgarray._numpy.statistics.bincount import bincount, digitize
from wgarray._numpy.statistics.correlation import corrcoef, cov
from wgarray._numpy.statistics.histograms import (
    histogram,
    histogram2d,
    histogram_bin_edges,
    histogramdd,
)
from wgarray._numpy.statistics.nan_averages import nanmean, nanstd, nanvar
from wgarray._numpy.statistics.quantiles import (
    median,
    nanmedian,
    nanpercentile,
    nanquantile,
    percentile,
    ptp,
    quantile,
)
from wgarray._numpy.ufuncs import (
    absolute,
    add,
    arccos,
    arccosh,
    arcsin,
    arcsinh,
    arctan,
    arctan2,
    arctanh,
    bitwise_and,
    bitwise_count,
    bitwise_or,
    bitwise_xor,
    cbrt,
    ceil,
    conjugate,
    copysign,
    cos,
    cosh,
    deg2rad,
    degrees,
    divide,
    divmod,
    equal,
    exp,
    exp2,
    expm1,
    fabs,
    float_power,
    floor,
    floor_divide,
    fmax,
    fmin,
    fmod,
    frexp,
    gcd,
    greater,
    greater_equal,
    heaviside,
    hypot,
    invert,
    isfinite,
    isinf,
    isnan,
    lcm,
    ldexp,
    left_shift,
    less,
    less_equal,
    log,
    log1p,
    log2,
    log10,
    logaddexp,
    logaddexp2,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    maximum,
    minimum,
    modf,
    multiply,
    negative,
    nextafter,
    not_equal,
    positive,
    power,
    rad2deg,
    radians,
    reciprocal,
    remainder,
    right_shift,
    rint,
    sign,
    signbit,
    sin,
    sinh,
    spacing,
    sqrt,
    square,
    subtract,
    tan,
    tanh,
    trunc,
)
from wgarray._numpy.windows import bartlett, blackman, hamming, hanning, kaiser
from wgarray._profile import profile as profile
from wgarray._runtime.adapters import Device as Device
from wgarray._transforms.checkpoint import checkpoint as checkpoint
from wgarray._transforms.control_flow import cond as cond
from wgarray._transforms.control_flow import fori_loop as fori_loop
from wgarray._transforms.control_flow import scan as scan
from wgarray._transforms.control_flow import while_loop as while_loop
from wgarray._transforms.custom_derivatives import custom_jvp as custom_jvp
from wgarray._transforms.custom_derivatives import custom_vjp as custom_vjp
from wgarray._transforms.gradients import grad as grad
from wgarray._transforms.gradients import jvp as jvp
from wgarray._transforms.gradients import stop_gradient as stop_gradient
from wgarray._transforms.gradients import value_and_grad as value_and_grad
from wgarray._transforms.gradients import vjp as vjp
from wgarray._transforms.jacobians import hessian as hessian
from wgarray._transforms.jacobians import jacfwd as jacfwd
from wgarray._transforms.jacobians import jacrev as jacrev
from wgarray._transforms.jit import jit as jit
from wgarray._transforms.vmap import vmap as vmap

if _typing.TYPE_CHECKING:
    from wgarray import nn as nn
    from wgarray import testing

    # isort: off
    from numpy import (
        False_, ScalarType, True_, asmatrix, base_repr, binary_repr, bmat, bool, bool_, broadcast,
        broadcast_shapes, busday_count, busday_offset, busdaycalendar, byte, bytes_, cdouble, char,
        character, clongdouble, common_type, complex128, complex256, complex64, complexfloating,
        csingle, ctypeslib, datetime64, datetime_as_string, datetime_data, double, dtype, dtypes, e,
        errstate, euler_gamma, exceptions, flexible, float128, float16, float32, float64, floating,
        format_float_positional, format_float_scientific, generic, get_include, get_printoptions,
        getbufsize, geterr, geterrcall, half, index_exp, inexact, inf, info, int16, int32, int64,
        int8, int_, intc, integer, intp, is_busday, isdtype, isnat, issubdtype, iterable,
        little_endian, long, longdouble, longlong, ma, matrix, memmap, min_scalar_type, mintypecode,
        nan, ndenumerate, ndindex, nested_iters, newaxis, number, object_, pi, poly1d, polynomial,
        printoptions, promote_types, rec, recarray, record, s_, sctypeDict, set_printoptions,
        setbufsize, seterr, seterrcall, short, show_config, show_runtime, signedinteger, single,
        str_, strings, timedelta64, typecodes, typename, typing, ubyte, uint, uint16, uint32,
        uint64, uint8, uintc, uintp, ulong, ulonglong, unsignedinteger, ushort, void,
    )  # fmt: skip

__version__ = "0.1.0"
__array_api_version__ = "2025.12"

# Other names for the same functions.
abs = absolute
"""Another name for `absolute`."""
acos = arccos
"""Another name for `arccos`."""
acosh = arccosh
"""Another name for `arccosh`."""
amax = max
amin = min
around = round
asin = arcsin
"""Another name for `arcsin`."""
asinh = arcsinh
"""Another name for `arcsinh`."""
atan = arctan
"""Another name for `arctan`."""
atan2 = arctan2
"""Another name for `arctan2`."""
atanh = arctanh
"""Another name for `arctanh`."""
bitwise_invert = invert
"""Another name for `invert`."""
bitwise_left_shift = left_shift
"""Another name for `left_shift`."""
bitwise_not = invert
"""Another name for `invert`."""
bitwise_right_shift = right_shift
"""Another name for `right_shift`."""
concat = concatenate
conj = conjugate
"""Another name for `conjugate`."""
mod = remainder
"""Another name for `remainder`."""
permute_dims = transpose
pow = power
"""Another name for `power`."""
true_divide = divide
"""Another name for `divide`."""

# `from wgarray import *` gives NumPy's names alone, so that it hides none of a script's own.
# fmt: off
__all__ = [  # noqa: RUF022
    "False_", "ScalarType", "True_", "__array_namespace_info__", "abs", "absolute", "acos", "acosh",
    "add", "all", "allclose", "amax", "amin", "angle", "any", "append", "apply_along_axis",
    "apply_over_axes", "arange", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2",
    "arctanh", "argmax", "argmin", "argpartition", "argsort", "argwhere", "around", "array",
    "array2string", "array_equal", "array_equiv", "array_repr", "array_split", "array_str",
    "asanyarray", "asarray", "asarray_chkfinite", "ascontiguousarray", "asfortranarray", "asin",
    "asinh", "asmatrix", "astype", "atan", "atan2", "atanh", "atleast_1d", "atleast_2d",
    "atleast_3d", "average", "bartlett", "base_repr", "binary_repr", "bincount", "bitwise_and",
    "bitwise_count", "bitwise_invert", "bitwise_left_shift", "bitwise_not", "bitwise_or",
    "bitwise_right_shift", "bitwise_xor", "blackman", "block", "bmat", "bool", "bool_", "broadcast",
    "broadcast_arrays", "broadcast_shapes", "broadcast_to", "busday_count", "busday_offset",
    "busdaycalendar", "byte", "bytes_", "c_", "can_cast", "cbrt", "cdouble", "ceil", "char",
    "character", "choose", "clip", "clongdouble", "column_stack", "common_type", "complex128",
    "complex256", "complex64", "complexfloating", "compress", "concat", "concatenate", "conj",
    "conjugate", "convolve", "copy", "copysign", "copyto", "corrcoef", "correlate", "cos", "cosh",
    "count_nonzero", "cov", "cross", "csingle", "ctypeslib", "cumprod", "cumsum", "cumulative_prod",
    "cumulative_sum", "datetime64", "datetime_as_string", "datetime_data", "deg2rad", "degrees",
    "delete", "diag", "diag_indices", "diag_indices_from", "diagflat", "diagonal", "diff",
    "digitize", "divide", "divmod", "dot", "double", "dsplit", "dstack", "dtype", "dtypes", "e",
    "ediff1d", "einsum", "einsum_path", "emath", "empty", "empty_cache", "empty_like", "equal",
    "errstate", "euler_gamma", "exceptions", "exp", "exp2", "expand_dims", "expm1", "extract",
    "eye", "fabs", "fft", "fill_diagonal", "finfo", "fix", "flatiter", "flatnonzero", "flexible",
    "flip", "fliplr", "flipud", "float128", "float16", "float32", "float64", "float_power",
    "floating", "floor", "floor_divide", "fmax", "fmin", "fmod", "format_float_positional",
    "format_float_scientific", "frexp", "from_dlpack", "frombuffer", "fromfile", "fromfunction",
    "fromiter", "frompyfunc", "fromregex", "fromstring", "full", "full_like", "gcd", "generic",
    "genfromtxt", "geomspace", "get_include", "get_printoptions", "getbufsize", "geterr",
    "geterrcall", "gradient", "greater", "greater_equal", "half", "hamming", "hanning", "heaviside",
    "histogram", "histogram2d", "histogram_bin_edges", "histogramdd", "hsplit", "hstack", "hypot",
    "i0", "identity", "iinfo", "imag", "index_exp", "indices", "inexact", "inf", "info", "inner",
    "insert", "int16", "int32", "int64", "int8", "int_", "intc", "integer", "interp", "intersect1d",
    "intp", "invert", "is_busday", "is_wgarray",
    "isclose", "iscomplex", "iscomplexobj", "isdtype", "isfinite",
    "isfortran", "isin", "isinf", "isnan", "isnat", "isneginf", "isposinf", "isreal", "isrealobj",
    "isscalar", "issubdtype", "iterable", "ix_", "kaiser", "kron", "lcm", "ldexp", "left_shift",
    "less", "less_equal", "lexsort", "lib", "linalg", "linspace", "little_endian", "load",
    "loadtxt", "log", "log10", "log1p", "log2", "logaddexp", "logaddexp2", "logical_and",
    "logical_not", "logical_or", "logical_xor", "logspace", "long", "longdouble", "longlong", "ma",
    "mask_indices", "matmul", "matrix", "matrix_transpose", "matvec", "max", "maximum",
    "may_share_memory", "mean", "median", "memmap", "meshgrid", "mgrid", "min", "min_scalar_type",
    "minimum", "mintypecode", "mod", "modf", "moveaxis", "multiply", "nan", "nan_to_num",
    "nanargmax", "nanargmin", "nancumprod", "nancumsum", "nanmax", "nanmean", "nanmedian", "nanmin",
    "nanpercentile", "nanprod", "nanquantile", "nanstd", "nansum", "nanvar", "ndarray",
    "ndenumerate", "ndim", "ndindex", "nditer", "negative", "nested_iters", "newaxis", "nextafter",
    "nonzero", "not_equal", "number", "object_", "ogrid", "ones", "ones_like", "outer", "packbits",
    "pad", "partition", "percentile", "permute_dims", "pi", "piecewise", "place", "poly", "poly1d",
    "polyadd", "polyder", "polydiv", "polyfit", "polyint", "polymul", "polynomial", "polysub",
    "polyval", "positive", "pow", "power", "printoptions", "prod", "promote_types", "ptp", "put",
    "put_along_axis", "putmask", "quantile", "r_", "rad2deg", "radians", "random", "ravel",
    "ravel_multi_index", "real", "real_if_close", "rec", "recarray", "reciprocal", "record",
    "remainder", "repeat", "require", "reshape", "resize", "result_type", "right_shift", "rint",
    "roll", "rollaxis", "roots", "rot90", "round", "row_stack", "s_", "save", "savetxt", "savez",
    "savez_compressed", "sctypeDict", "searchsorted", "select", "set_memory_limit",
    "set_printoptions", "setbufsize", "setdiff1d", "seterr", "seterrcall", "setxor1d", "shape",
    "shares_memory", "short", "show_config", "show_runtime", "sign", "signbit", "signedinteger",
    "sin", "sinc", "single", "sinh", "size", "sort", "sort_complex", "spacing", "split", "sqrt",
    "square", "squeeze", "stack", "std", "str_", "strings", "subtract", "sum", "swapaxes", "take",
    "take_along_axis", "tan", "tanh", "tensordot", "testing", "tile", "timedelta64", "trace",
    "transpose", "trapezoid", "tri", "tril", "tril_indices", "tril_indices_from", "trim_zeros",
    "triu", "triu_indices", "triu_indices_from", "true_divide", "trunc", "typecodes", "typename",
    "typing", "ubyte", "ufunc", "uint", "uint16", "uint32", "uint64", "uint8", "uintc", "uintp",
    "ulong", "ulonglong", "union1d", "unique", "unique_all", "unique_counts", "unique_inverse",
    "unique_values", "unpackbits", "unravel_index", "unsignedinteger", "unstack", "unwrap",
    "ushort", "vander", "var", "vdot", "vecdot", "vecmat", "vectorize", "void", "vsplit", "vstack",
    "where", "zeros", "zeros_like",
]
# fmt: on

_publish(__name__, linalg.__name__, fft.__name__, random.__name__, lib.stride_tricks.__name__)
_migrate_pickles("wgarray._numpy.iterating", nditer=nditer)
_migrate_pickles("wgarray._random.generators", _Draws=random.Generator)
_migrate_pickles("wgarray._transforms.custom", custom_jvp=custom_jvp, custom_vjp=custom_vjp)
_docstrings.document_ufuncs(_ufuncs)
_docstrings.document_functions(_sys.modules[__name__], linalg, fft, emath, lib.stride_tricks)
_docstrings.document_methods(ndarray, "ndarray")
_docstrings.document_methods(random.Generator, "random.Generator")
_docstrings.document_methods(random.RandomState, "random.RandomState")
_from_numpy = _mirror("numpy", globals())
_scalar_type = _scalar_types.finder(globals())
_importlib.import_module("wgarray._interop.registration")  # last: adapters need all of wgarray


if not _typing.TYPE_CHECKING:  # or no misspelt name would be noticed

    def __getattr__(name: str) -> _typing.Any:
        if name in _scalar_types.TYPES:
            return _scalar_type(name, _sys._getframe(1))
        # The networks would add a fifth to every script's import.
        return _importlib.import_module("wgarray.nn") if name == "nn" else _from_numpy(name)
