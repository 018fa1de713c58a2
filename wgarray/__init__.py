"""NumPy on any GPU: `import wgarray as np`.

Names that are not listed here are NumPy's own: its dtypes and constants as they are, and its
remaining functions as counted host fallbacks.
"""

import importlib as _importlib
import typing as _typing

from wgarray import emath, fft, lib, linalg, random
from wgarray import special as special
from wgarray import tree as tree
from wgarray._array.flat import flatiter
from wgarray._array.ndarray import ndarray
from wgarray._array.ufunc import ufunc
from wgarray._control import default_device as default_device
from wgarray._control import devices as devices
from wgarray._control import flush as flush
from wgarray._control import reset_stats as reset_stats
from wgarray._control import stats as stats
from wgarray._control import synchronize as synchronize
from wgarray._custom.expressions import elementwise as elementwise
from wgarray._custom.shaders import kernel as kernel
from wgarray._errors import DeviceError as DeviceError
from wgarray._errors import GradientWarning as GradientWarning
from wgarray._errors import HostFallbackError as HostFallbackError
from wgarray._errors import HostFallbackWarning as HostFallbackWarning
from wgarray._errors import KernelError as KernelError
from wgarray._errors import PerformanceWarning as PerformanceWarning
from wgarray._errors import TracingError as TracingError
from wgarray._numpy import ufunc_methods as _ufunc_methods  # noqa: F401 (registers them)
from wgarray._numpy.applying import apply_along_axis, apply_over_axes, frompyfunc, vectorize
from wgarray._numpy.bits import packbits, unpackbits
from wgarray._numpy.calculus import ediff1d, gradient, trapezoid, unwrap
from wgarray._numpy.choosing import choose, compress, extract, piecewise, select
from wgarray._numpy.comparisons import allclose, array_equal, array_equiv, isclose
from wgarray._numpy.contraction import einsum, einsum_path
from wgarray._numpy.convolution import convolve, correlate
from wgarray._numpy.counting import bincount, digitize
from wgarray._numpy.covariance import corrcoef, cov
from wgarray._numpy.creation import (
    arange,
    array,
    asanyarray,
    asarray,
    asarray_chkfinite,
    ascontiguousarray,
    asfortranarray,
    astype,
    copy,
    empty,
    empty_like,
    eye,
    fromiter,
    full,
    full_like,
    identity,
    linspace,
    meshgrid,
    ones,
    ones_like,
    require,
    zeros,
    zeros_like,
)
from wgarray._numpy.editing import append, delete, insert, resize, trim_zeros
from wgarray._numpy.files import (
    array2string,
    array_repr,
    array_str,
    frombuffer,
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
from wgarray._numpy.finding import argwhere, flatnonzero, nonzero, repeat, take_along_axis, tile
from wgarray._numpy.flat_indices import ravel_multi_index, unravel_index
from wgarray._numpy.grids import c_, fromfunction, indices, ix_, mgrid, ogrid, r_
from wgarray._numpy.histograms import histogram, histogram2d, histogram_bin_edges, histogramdd
from wgarray._numpy.interpolation import interp
from wgarray._numpy.iterating import nditer
from wgarray._numpy.joining import (
    block,
    column_stack,
    concatenate,
    dstack,
    hstack,
    row_stack,
    stack,
    vstack,
)
from wgarray._numpy.kinds import (
    angle,
    iscomplex,
    isneginf,
    isposinf,
    isreal,
    nan_to_num,
    real_if_close,
)
from wgarray._numpy.metadata import (
    can_cast,
    iscomplexobj,
    isfortran,
    isrealobj,
    isscalar,
    may_share_memory,
    result_type,
    shares_memory,
)
from wgarray._numpy.mirror import mirror as _mirror
from wgarray._numpy.moments import average, mean, std, var
from wgarray._numpy.nans import (
    nanargmax,
    nanargmin,
    nancumprod,
    nancumsum,
    nanmax,
    nanmean,
    nanmin,
    nanprod,
    nanstd,
    nansum,
    nanvar,
)
from wgarray._numpy.padding import pad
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
)
from wgarray._numpy.products import (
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
from wgarray._numpy.progressions import geomspace, logspace, vander
from wgarray._numpy.quantiles import (
    median,
    nanmedian,
    nanpercentile,
    nanquantile,
    percentile,
    quantile,
)
from wgarray._numpy.reductions import (
    all,
    any,
    argmax,
    argmin,
    count_nonzero,
    max,
    min,
    prod,
    ptp,
    sum,
)
from wgarray._numpy.rounding import fix, round
from wgarray._numpy.running import cumprod, cumsum, cumulative_prod, cumulative_sum, diff
from wgarray._numpy.selection import clip, roll, take, where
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
from wgarray._numpy.shapes import (
    array_split,
    atleast_1d,
    atleast_2d,
    atleast_3d,
    broadcast_arrays,
    broadcast_to,
    diagonal,
    dsplit,
    expand_dims,
    flip,
    fliplr,
    flipud,
    hsplit,
    imag,
    matrix_transpose,
    moveaxis,
    ndim,
    ravel,
    real,
    reshape,
    rollaxis,
    rot90,
    shape,
    size,
    split,
    squeeze,
    swapaxes,
    transpose,
    unstack,
    vsplit,
)
from wgarray._numpy.sorting import (
    argpartition,
    argsort,
    lexsort,
    partition,
    searchsorted,
    sort,
    sort_complex,
)
from wgarray._numpy.standard import __array_namespace_info__, finfo, from_dlpack, iinfo
from wgarray._numpy.triangles import (
    diag,
    diag_indices,
    diag_indices_from,
    diagflat,
    mask_indices,
    trace,
    tri,
    tril,
    tril_indices,
    tril_indices_from,
    triu,
    triu_indices,
    triu_indices_from,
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
from wgarray._numpy.windows import bartlett, blackman, hamming, hanning, i0, kaiser, sinc
from wgarray._numpy.writing import copyto, fill_diagonal, place, put, put_along_axis, putmask
from wgarray._profile import profile as profile
from wgarray._runtime.adapters import Device as Device
from wgarray._transforms.control import checkpoint as checkpoint
from wgarray._transforms.control import cond as cond
from wgarray._transforms.control import fori_loop as fori_loop
from wgarray._transforms.control import scan as scan
from wgarray._transforms.control import while_loop as while_loop
from wgarray._transforms.custom import custom_jvp as custom_jvp
from wgarray._transforms.custom import custom_vjp as custom_vjp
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

__version__ = "0.1.0"
__array_api_version__ = "2025.12"

# Other names for the same functions.
abs = absolute
acos = arccos
acosh = arccosh
amax = max
amin = min
around = round
asin = arcsin
asinh = arcsinh
atan = arctan
atan2 = arctan2
atanh = arctanh
bitwise_invert = invert
bitwise_left_shift = left_shift
bitwise_not = invert
bitwise_right_shift = right_shift
concat = concatenate
conj = conjugate
mod = remainder
permute_dims = transpose
pow = power
true_divide = divide

# `from wgarray import *` gives NumPy's names alone, so that it hides none of a script's own.
# fmt: off
__all__ = [  # noqa: RUF022
    "__array_namespace_info__", "abs", "absolute", "acos", "acosh", "add", "all", "allclose",
    "amax", "amin", "angle", "any", "append", "apply_along_axis", "apply_over_axes", "arange",
    "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh", "argmax", "argmin",
    "argpartition", "argsort", "argwhere", "around", "array", "array2string", "array_equal",
    "array_equiv", "array_repr", "array_split", "array_str", "asanyarray", "asarray",
    "asarray_chkfinite", "ascontiguousarray", "asfortranarray", "asin", "asinh", "astype", "atan",
    "atan2", "atanh", "atleast_1d", "atleast_2d", "atleast_3d", "average", "bartlett", "bincount",
    "bitwise_and", "bitwise_count", "bitwise_invert", "bitwise_left_shift", "bitwise_not",
    "bitwise_or", "bitwise_right_shift", "bitwise_xor", "blackman", "block", "broadcast_arrays",
    "broadcast_to", "c_", "can_cast", "cbrt", "ceil", "choose", "clip", "column_stack", "compress",
    "concat", "concatenate", "conj", "conjugate", "convolve", "copy", "copysign", "copyto",
    "corrcoef", "correlate", "cos", "cosh", "count_nonzero", "cov", "cross", "cumprod", "cumsum",
    "cumulative_prod", "cumulative_sum", "deg2rad", "degrees", "delete", "diag", "diag_indices",
    "diag_indices_from", "diagflat", "diagonal", "diff", "digitize", "divide", "divmod", "dot",
    "dsplit", "dstack", "ediff1d", "einsum", "einsum_path", "emath", "empty", "empty_like", "equal",
    "exp", "exp2", "expand_dims", "expm1", "extract", "eye", "fabs", "fft", "fill_diagonal",
    "finfo", "fix", "flatiter", "flatnonzero", "flip", "fliplr", "flipud", "float_power", "floor",
    "floor_divide", "fmax", "fmin", "fmod", "frexp", "from_dlpack", "frombuffer", "fromfile",
    "fromfunction", "fromiter", "frompyfunc", "fromregex", "fromstring", "full", "full_like", "gcd",
    "genfromtxt", "geomspace", "gradient", "greater", "greater_equal", "hamming", "hanning",
    "heaviside", "histogram", "histogram2d", "histogram_bin_edges", "histogramdd", "hsplit",
    "hstack", "hypot", "i0", "identity", "iinfo", "imag", "indices", "inner", "insert", "interp",
    "intersect1d", "invert", "isclose", "iscomplex", "iscomplexobj", "isfinite", "isfortran",
    "isin", "isinf", "isnan", "isneginf", "isposinf", "isreal", "isrealobj", "isscalar", "ix_",
    "kaiser", "kron", "lcm", "ldexp", "left_shift", "less", "less_equal", "lexsort", "lib",
    "linalg", "linspace", "load", "loadtxt", "log", "log10", "log1p", "log2", "logaddexp",
    "logaddexp2", "logical_and", "logical_not", "logical_or", "logical_xor", "logspace",
    "mask_indices", "matmul", "matrix_transpose", "matvec", "max", "maximum", "may_share_memory",
    "mean", "median", "meshgrid", "mgrid", "min", "minimum", "mod", "modf", "moveaxis", "multiply",
    "nan_to_num", "nanargmax", "nanargmin", "nancumprod", "nancumsum", "nanmax", "nanmean",
    "nanmedian", "nanmin", "nanpercentile", "nanprod", "nanquantile", "nanstd", "nansum", "nanvar",
    "ndarray", "ndim", "nditer", "negative", "nextafter", "nonzero", "not_equal", "ogrid", "ones",
    "ones_like", "outer", "packbits", "pad", "partition", "percentile", "permute_dims", "piecewise",
    "place", "poly", "polyadd", "polyder", "polydiv", "polyfit", "polyint", "polymul", "polysub",
    "polyval", "positive", "pow", "power", "prod", "ptp", "put", "put_along_axis", "putmask",
    "quantile", "r_", "rad2deg", "radians", "random", "ravel", "ravel_multi_index", "real",
    "real_if_close", "reciprocal", "remainder", "repeat", "require", "reshape", "resize",
    "result_type", "right_shift", "rint", "roll", "rollaxis", "rot90", "round", "row_stack", "save",
    "savetxt", "savez", "savez_compressed", "searchsorted", "select", "setdiff1d", "setxor1d",
    "shape", "shares_memory", "sign", "signbit", "sin", "sinc", "sinh", "size", "sort",
    "sort_complex", "spacing", "split", "sqrt", "square", "squeeze", "stack", "std", "subtract",
    "sum", "swapaxes", "take", "take_along_axis", "tan", "tanh", "tensordot", "tile", "trace",
    "transpose", "trapezoid", "tri", "tril", "tril_indices", "tril_indices_from", "trim_zeros",
    "triu", "triu_indices", "triu_indices_from", "true_divide", "trunc", "ufunc", "union1d",
    "unique", "unique_all", "unique_counts", "unique_inverse", "unique_values", "unpackbits",
    "unravel_index", "unstack", "unwrap", "vander", "var", "vdot", "vecdot", "vecmat", "vectorize",
    "vsplit", "vstack", "where", "zeros", "zeros_like",
]
# fmt: on

_from_numpy = _mirror("numpy", globals())
_importlib.import_module("wgarray._interop")  # last, since it may call other libraries back


def __getattr__(name: str) -> _typing.Any:
    # The networks would add a fifth to every script's import.
    return _importlib.import_module("wgarray.nn") if name == "nn" else _from_numpy(name)
