"""NumPy on any GPU: `import wgarray as np`.

Names that are not listed here are NumPy's own: its dtypes and constants as they are, and its
remaining functions as counted host fallbacks.
"""

from wgarray import fft, linalg, nn, random, tree
from wgarray._array.ndarray import ndarray
from wgarray._array.ufunc import ufunc
from wgarray._control import devices, flush, reset_stats, stats, synchronize
from wgarray._errors import (
    DeviceError,
    GradientWarning,
    HostFallbackError,
    HostFallbackWarning,
    PerformanceWarning,
)
from wgarray._numpy.creation import (
    arange,
    array,
    asanyarray,
    asarray,
    ascontiguousarray,
    asfortranarray,
    astype,
    copy,
    empty,
    empty_like,
    eye,
    full,
    full_like,
    identity,
    linspace,
    meshgrid,
    ones,
    ones_like,
    zeros,
    zeros_like,
)
from wgarray._numpy.joining import column_stack, concatenate, dstack, hstack, stack, vstack
from wgarray._numpy.metadata import (
    can_cast,
    iscomplexobj,
    isrealobj,
    isscalar,
    may_share_memory,
    result_type,
    shares_memory,
)
from wgarray._numpy.mirror import mirror as _mirror
from wgarray._numpy.products import dot, matmul, outer, vdot
from wgarray._numpy.reductions import (
    all,
    any,
    argmax,
    argmin,
    average,
    count_nonzero,
    max,
    mean,
    min,
    prod,
    std,
    sum,
    var,
)
from wgarray._numpy.selection import clip, copyto, fill_diagonal, roll, take, where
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
from wgarray._numpy.ufuncs import (
    absolute,
    add,
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    ceil,
    conjugate,
    divide,
    divmod,
    equal,
    exp,
    expm1,
    fabs,
    floor,
    floor_divide,
    greater,
    greater_equal,
    invert,
    isfinite,
    isinf,
    isnan,
    left_shift,
    less,
    less_equal,
    log,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    maximum,
    minimum,
    multiply,
    negative,
    not_equal,
    positive,
    power,
    reciprocal,
    remainder,
    right_shift,
    rint,
    sign,
    signbit,
    sqrt,
    square,
    subtract,
    tanh,
    trunc,
)
from wgarray._runtime.adapters import Device
from wgarray._transforms.gradients import grad, stop_gradient, value_and_grad

__version__ = "0.1.0"

# Other names for the same functions.
abs = absolute
amax = max
amin = min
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

# fmt: off
__all__ = [
    "Device", "DeviceError", "GradientWarning", "HostFallbackError", "HostFallbackWarning",
    "PerformanceWarning", "abs", "absolute", "add", "all", "amax", "amin", "any", "arange",
    "argmax", "argmin", "array", "array_split", "asanyarray", "asarray", "ascontiguousarray",
    "asfortranarray", "astype", "atleast_1d", "atleast_2d", "atleast_3d", "average", "bitwise_and",
    "bitwise_invert", "bitwise_left_shift", "bitwise_not", "bitwise_or", "bitwise_right_shift",
    "bitwise_xor", "broadcast_arrays", "broadcast_to", "can_cast", "ceil", "clip", "column_stack",
    "concat", "concatenate", "conj", "conjugate", "copy", "copyto", "count_nonzero", "devices",
    "diagonal", "divide", "divmod", "dot", "dsplit", "dstack", "empty", "empty_like", "equal",
    "exp", "expand_dims", "expm1", "eye", "fabs", "fft", "fill_diagonal", "flip", "fliplr",
    "flipud", "floor", "floor_divide", "flush", "full", "full_like", "grad", "greater",
    "greater_equal", "hsplit", "hstack", "identity", "imag", "invert", "iscomplexobj", "isfinite",
    "isinf", "isnan", "isrealobj", "isscalar", "left_shift", "less", "less_equal", "linalg",
    "linspace", "log", "logical_and", "logical_not", "logical_or", "logical_xor", "matmul",
    "matrix_transpose", "max", "maximum", "may_share_memory", "mean", "meshgrid", "min", "minimum",
    "mod", "moveaxis", "multiply", "ndarray", "ndim", "negative", "nn", "not_equal", "ones",
    "ones_like", "outer", "permute_dims", "positive", "pow", "power", "prod", "random", "ravel",
    "real", "reciprocal", "remainder", "reset_stats", "reshape", "result_type", "right_shift",
    "rint", "roll", "rollaxis", "rot90", "shape", "shares_memory", "sign", "signbit", "size",
    "split", "sqrt", "square", "squeeze", "stack", "stats", "std", "stop_gradient", "subtract",
    "sum", "swapaxes", "synchronize", "take", "tanh", "transpose", "tree", "true_divide", "trunc",
    "ufunc", "unstack", "value_and_grad", "var", "vdot", "vsplit", "vstack", "where", "zeros",
    "zeros_like",
]
# fmt: on

__getattr__ = _mirror("numpy", globals())
