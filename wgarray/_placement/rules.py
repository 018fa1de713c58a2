"""For each of NumPy's functions, how it runs on the host and how its work is estimated.

A function that has no estimate here is taken to do work in proportion to its largest argument, or
to its arrays broadcast together. One that has no convention runs as NumPy wrote it.
"""

from __future__ import annotations

import dataclasses
import inspect
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any, TypeVar

import numpy

from wgarray._dtypes import COMPLEX128, FLOAT64, DType
from wgarray._placement import conventions, work
from wgarray._runtime.adapters import Device
from wgarray._types import HostArray

T = TypeVar("T")
Estimate = Callable[..., float]

NOWHERE = sys.maxsize  # the position of a parameter that cannot be given by position

# These factors raise the limit on small work, while its large operands are only on the host.
COPY_SLACK = 8  # a copy is quick, and the device would first need an upload of as many bytes
FACTOR_SLACK = 2  # a factorisation takes many dispatches
SHARED_MEMORY_SLACK = 2  # for an adapter that is not a discrete GPU
EMULATION_SLACK = 4  # for float64 on a device that emulates it
MAX_SLACK = 16

# Work up to this factor over the limit is middling. The device does it only a little more quickly,
# so it takes this many such calls on the same data to pay for moving there.
MIDDLING_SLACK = 2
MIDDLING_USES = 16
WAIT_IN_USES = 5  # a call that would have waited for the device takes this many off the count
UPDATE_IN_USES = 4  # but a selection that is written back needs no wait, and counts as this many


def device_slack(device: Device, dtypes: Sequence[DType]) -> int:
    """Return the factor on the limit that a device's class and features call for."""
    is_double = FLOAT64 in dtypes or COMPLEX128 in dtypes
    is_emulated = is_double and FLOAT64 not in device.native_dtypes
    slack = 1 if device.kind == "discrete" else SHARED_MEMORY_SLACK
    return slack * EMULATION_SLACK if is_emulated else slack


def _always(args: Sequence[object]) -> bool:
    return True


@dataclasses.dataclass(slots=True)
class HostRule:
    """How one function runs on the host, and what it costs.

    Attributes:
        function: NumPy's function, or a wrapper from `conventions`.
        touched: Estimates the work from shapes alone, in place of the sizes of the operands.
        work: Estimates further work. It gets NumPy's arrays, so it may look at their values.
        changed: Returns a view that spans the part of the written array that will change.
        waits: Says, from the arguments, whether the device code would read a value back.
        slack: The factor by which more work than usual is still cheaper on the host.
        reads: Whether the call needs its operands' elements, rather than making views or blanks.
        takes_sequence: Whether the first argument is a sequence of arrays.
        is_strict: Whether the device code refuses all the types that NumPy does, as for a ufunc.
        wraps_scalars: Whether a NumPy scalar that it gives becomes wgarray's.
        outputs: The positions of the arguments that are written.
        first_written: The first of those.
        target: The name of the first parameter, if that is what is written.
        dtype_at: The position of the `dtype` parameter.
        first_option: The first position of an output or a dtype.
        options: The keywords that name those, or a device.
        is_product: Whether `work` is at most the product of the operands' sizes.
        is_bounded: Whether `touched` is small whenever the operands are.
    """

    function: Callable[..., Any]
    touched: Estimate | None = None
    work: Estimate | None = None
    changed: Callable[..., HostArray] | None = None
    waits: Callable[[Sequence[Any]], bool] | None = None
    slack: int = 1
    reads: bool = True
    takes_sequence: bool = False
    is_strict: bool = False
    wraps_scalars: bool = True
    outputs: range = range(NOWHERE, NOWHERE)
    target: str = "out"
    dtype_at: int = NOWHERE
    first_written: int = dataclasses.field(init=False)
    first_option: int = dataclasses.field(init=False)
    options: frozenset[str] = dataclasses.field(init=False)
    is_product: bool = dataclasses.field(init=False)
    is_bounded: bool = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        self.first_written = self.outputs.start
        self.first_option = min(self.first_written, self.dtype_at)
        self.options = frozenset((self.target, "dtype", "device"))
        self.is_product = self.work in work.AT_MOST_ALL_PAIRS
        self.is_bounded = self.touched in (None, work.viewed, work.reshaped)

    @staticmethod
    def estimate(estimate: Estimate, args: Sequence[object], kwargs: Mapping[str, object]) -> float:
        """Call an estimate. Bad arguments count as no work, so that NumPy raises its own error."""
        try:
            return float(estimate(*args, **kwargs))
        except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError):
            return 0

    def written(self, args: Sequence[object], kwargs: Mapping[str, object]) -> list[object]:
        """Return the arguments that a call writes to."""
        found = list(args[self.outputs.start : self.outputs.stop])
        named = kwargs.get(self.target)
        found += named if isinstance(named, tuple) else [named]
        return [x for x in found if x is not None and x is not ...]

    def dtypes(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[DType]:
        """Return the dtype that a call asks for, if it asks for a valid one."""
        given = args[self.dtype_at] if len(args) > self.dtype_at else kwargs.get("dtype")
        try:
            return [] if given is None else [numpy.dtype(given)]
        except (TypeError, ValueError):
            return []


def by_name(rows: Mapping[str, T]) -> dict[str, T]:
    """Expand a table whose keys each list the names of several functions."""
    return {name: x for names, x in rows.items() for name in names.split()}


# Their own code serves on both sides: it reads no elements, or is made of calls that are placed.
_UNPLACED = {
    "shape", "ndim", "size", "result_type", "can_cast", "iscomplexobj", "isrealobj", "isfortran",
    "shares_memory", "may_share_memory", "einsum_path", "array2string", "array_repr", "array_str",
    "apply_along_axis", "apply_over_axes", "piecewise", "fromfunction", "fromiter", "require",
    "frombuffer",
    "mask_indices", "diag_indices", "diag_indices_from", "broadcast_arrays",
    "lib.stride_tricks.as_strided", "lib.stride_tricks.sliding_window_view",
}  # fmt: skip

# The functions that need no elements of their operands, with their estimates.
_VIEWS_AND_BLANKS: dict[str, Estimate] = by_name({
    "transpose matrix_transpose swapaxes moveaxis rollaxis expand_dims squeeze atleast_1d"
    " atleast_2d atleast_3d broadcast_to flip flipud fliplr rot90 array_split split vsplit hsplit"
    " dsplit unstack diagonal linalg.diagonal real": work.viewed,
    "reshape ravel": work.reshaped,
    "empty_like zeros_like ones_like": work.filled_like,
})  # fmt: skip

# The functions that may touch only a little of a large operand.
_TOUCHED: dict[str, Estimate] = {
    "take": work.taken,
    "take_along_axis": work.taken_along,
    "put": work.put,
    "put_along_axis": work.put_along,
    "searchsorted": work.searched,
    "interp": work.interpolated,
    "trace": work.trace,
    "linalg.trace": work.matrix_trace,
    "fill_diagonal": work.filled_diagonal,
}

# The functions whose work may be much larger than their operands.
_WORK: dict[str, Estimate] = by_name({
    "empty zeros ones": work.filled,
    "full": work.full,
    "full_like": work.full_like,
    "eye tri": work.matrix,
    "identity": work.identity,
    "tril_indices triu_indices": work.triangle,
    "bartlett blackman hamming hanning kaiser": work.window,
    "fft.fftfreq fft.rfftfreq": work.frequencies,
    "arange": work.stepped,
    "linspace logspace geomspace": work.spaced,
    "meshgrid": work.mesh,
    "choose": work.chosen,
    "select": work.selected,
    "ravel_multi_index": work.ravelled,
    "outer linalg.outer kron": work.outer,
    "indices": work.grid,
    "diag": work.diag,
    "diagflat": work.square,
    "tril triu": work.triangular,
    "vander": work.vander,
    "tile": work.tiled,
    "repeat": work.repeated,
    "resize": work.resized,
    "pad": work.padded,
    "insert": work.inserted,
    "unpackbits": work.unpacked,
    "bincount": work.counted,
    "histogram histogram_bin_edges": work.binned,
    "histogramdd": work.binned_jointly,
    "histogram2d": work.binned_in_pairs,
    "quantile percentile nanquantile nanpercentile": work.quantiles,
    "fft.fft fft.ifft fft.rfft fft.irfft fft.hfft fft.ihfft": work.transformed,
    "fft.fft2 fft.ifft2 fft.rfft2 fft.irfft2 fft.fftn fft.ifftn fft.rfftn fft.irfftn":
        work.transformed_jointly,
    "matmul linalg.matmul": work.matmul,
    "linalg.matrix_power": work.matrix_power,
    "cross": work.crossed,
    "matvec": work.matvec,
    "vecmat": work.vecmat,
    "dot inner": work.dot,
    "tensordot": work.tensordot,
    "linalg.multi_dot": work.chained,
    "einsum": work.einsum,
    "convolve correlate": work.convolved,
    "cov": work.covariance,
    "corrcoef": work.correlation,
    "unique": work.unique,
    "linalg.det linalg.slogdet linalg.inv linalg.cholesky": work.stacked,
    "linalg.eigh linalg.eigvalsh": work.stacked,
    "linalg.svd": work.svd,
    "linalg.qr": work.qr,
    "linalg.solve": work.solve,
    "linalg.lstsq": work.lstsq,
    "polyfit": work.polyfit,
    "polymul": work.polymul,
    "polyval": work.polyval,
})  # fmt: skip

_JOINERS = {"concatenate", "stack", "vstack", "hstack", "dstack", "column_stack"}
_WRITERS = {"copyto", "put", "put_along_axis", "putmask", "place", "fill_diagonal"}
_SLACK = by_name({
    "array asarray asanyarray ascontiguousarray asfortranarray copy astype": COPY_SLACK,
    "linalg.cholesky linalg.qr linalg.svd linalg.svdvals linalg.det linalg.slogdet linalg.eigh"
    " linalg.eigvalsh linalg.pinv linalg.lstsq linalg.solve linalg.inv": FACTOR_SLACK,
})  # fmt: skip

_CHANGED: dict[str, Callable[..., HostArray]] = {"put": conventions.changed_by_put}

# The functions of `conventions` that take the place of NumPy's of the same name.
_REPLACED = {
    "sort", "argsort", "partition", "argpartition", "unique", "unique_values", "isin", "take",
    "put", "take_along_axis", "put_along_axis", "nan_to_num", "imag", "meshgrid", "tile", "stack",
    "histogramdd", "histogram2d",
}  # fmt: skip
_UFUNCS: dict[object, Callable[..., Any]] = {
    numpy.power: conventions.power,
    numpy.reciprocal: conventions.reciprocal,
    **{x: conventions.of_ordinary(x) for x in (numpy.expm1, numpy.sign, numpy.tanh)},
}

# Each of these makes a version of a function that keeps one of wgarray's guarantees, or that
# is quicker.
_WRAPPERS: dict[str, Callable[[Callable[..., Any]], Callable[..., Any]]] = by_name({
    "array asarray asanyarray": conventions.copying,
    "sum": partial(conventions.reducing, ufunc=numpy.add),
    "prod": partial(conventions.reducing, ufunc=numpy.multiply),
    "max": partial(conventions.reducing, ufunc=numpy.maximum),
    "min": partial(conventions.reducing, ufunc=numpy.minimum),
    "median nanmedian": partial(conventions.keeping_input, place=3),
    "quantile percentile nanquantile nanpercentile": partial(conventions.keeping_input, place=4),
    "linalg.svd linalg.svdvals linalg.eigh linalg.eigvalsh linalg.pinv linalg.matrix_rank"
    " linalg.inv linalg.tensorinv linalg.solve linalg.tensorsolve linalg.det linalg.slogdet":
        partial(conventions.of_finite, count=1),
    "linalg.lstsq polyfit": partial(conventions.of_finite, count=2),
    "linalg.norm linalg.matrix_norm":
        partial(conventions.of_finite, count=1, orders=(2, -2, "nuc")),
    "linalg.cond": partial(conventions.of_finite, count=1, orders=(None, 2, -2, "nuc")),
    "cumsum cumprod nancumsum nancumprod": partial(conventions.accumulating, place=3),
    "cumulative_sum cumulative_prod": partial(conventions.accumulating, place=NOWHERE),
    "tri tril_indices triu_indices": partial(conventions.of_integers, places=range(3)),
    "var std nanvar nanstd": conventions.of_fitting_mean,
    "linspace logspace": partial(conventions.spacing, place=5),
    "geomspace": partial(conventions.spacing, place=4),
    "full_like insert pad": conventions.filling,
    "fft.fftfreq fft.rfftfreq": conventions.with_dtype,
    "fft.ifft2 fft.irfft2 fft.hfft": conventions.filling_output,
})  # fmt: skip

# These are each one call of a ufunc or of BLAS, and so allow for an `out` that overlaps the input.
_SAFE_OUTPUTS = {
    "sum", "prod", "max", "min", "all", "any", "cumsum", "cumprod", "clip", "dot", "matmul",
}  # fmt: skip
# The device code refuses all the types that NumPy does, and no input is cast to a result's dtype.
_STRICT = {
    "argmax", "argmin", "nanargmax", "nanargmin", "average", "digitize", "ediff1d", "gradient",
    "histogram_bin_edges", "interp", "select",
}  # fmt: skip
_EXTREMES = (numpy.maximum, numpy.minimum, numpy.fmax, numpy.fmin)
_VECTOR_DRAWS = {  # the position and the name of the parameter that gives each vector's length
    "dirichlet": (0, "alpha"),
    "multinomial": (1, "pvals"),
    "multivariate_hypergeometric": (0, "colors"),
    "multivariate_normal": (0, "mean"),
}


def _position(parameters: Sequence[str], name: str) -> int:
    return parameters.index(name) if name in parameters else NOWHERE


def rule_for(
    name: str, original: Callable[..., object], ours: Callable[..., object], waits: bool
) -> HostRule | None:
    """Return the rule for NumPy's function of a name, or None if its calls are not to be placed.

    `ours` is wgarray's version, whose parameters are in the same places.
    """
    if name in _UNPLACED:
        return None
    code = inspect.unwrap(ours).__code__
    parameters = code.co_varnames[: code.co_argcount]
    first = 0 if name in _WRITERS else _position(parameters, "out")
    function = getattr(conventions, name) if name in _REPLACED else original
    if name in _WRAPPERS:
        function = _WRAPPERS[name](function)
    has_out = "out" in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    if has_out and name not in _SAFE_OUTPUTS:
        function = conventions.reading_first(function, first)
    return HostRule(
        function,
        touched=_VIEWS_AND_BLANKS.get(name) or _TOUCHED.get(name),
        work=_WORK.get(name),
        changed=_CHANGED.get(name),
        waits=_always if waits else None,
        slack=_SLACK.get(name, 1),
        reads=name not in _VIEWS_AND_BLANKS,
        takes_sequence=name in _JOINERS,
        is_strict=name in _STRICT,
        outputs=range(first, first + (first < NOWHERE)),
        target=parameters[0] if name in _WRITERS else "out",
        dtype_at=_position(parameters, "dtype"),
    )


@cache
def ufunc_rule(original: numpy.ufunc, method: str) -> HostRule:
    """Return the rule for a call of a ufunc, or for one of its methods."""
    if method == "__call__":
        function = _UFUNCS.get(original, original)
        return HostRule(function, is_strict=True, outputs=range(original.nin, original.nargs))
    function = getattr(original, method)
    if method == "at":
        return HostRule(
            function, work.indexed, changed=conventions.changed_by_setitem, outputs=range(1)
        )
    if method == "outer":
        return HostRule(function, work=work.outer)
    if method == "reduceat":
        function = conventions.accumulating(function, 4)
        is_regrouped = original.identity is not None or original in _EXTREMES
        estimate = work.windows if is_regrouped else work.reduceat
        return HostRule(function, work=estimate, outputs=range(4, 5), dtype_at=3)
    if method == "accumulate":
        function = conventions.accumulating(function, 3)
    return HostRule(function, outputs=range(3, 4), dtype_at=2)


def draw_rule(original: Callable[..., object], parameters: Sequence[str]) -> HostRule:
    """Return the rule for a method of a random generator, which has these parameters."""
    name = original.__name__
    if name == "shuffle":
        return HostRule(original, outputs=range(1), target="x", wraps_scalars=False)
    size_at, out_at = _position(parameters, "size"), _position(parameters, "out")

    def estimate(*args: object, **kwargs: object) -> int:
        if name in ("rand", "randn"):
            return work.count_of(args)
        size = args[size_at] if len(args) > size_at else kwargs.get("size")
        count = 1 if size is None else work.count_of(size)
        place, word = _VECTOR_DRAWS.get(name) or (0, parameters[0])
        given = args[place] if len(args) > place else kwargs.get(word)
        if name == "permutation" and not work.shape_of(given):
            return work.count_of(given)
        if name == "choice":  # of rows
            return count * math.prod(work.shape_of(given)[1:])
        return count * work.size_of(given) if name in _VECTOR_DRAWS else count

    outputs = range(out_at, out_at + (out_at < NOWHERE))
    return HostRule(original, work=estimate, outputs=outputs, wraps_scalars=False)
