"""`pad`. Margins of zeros, or of the array's own elements, take one pass that fuses.

Otherwise the array is copied to the middle of a larger one, whose margins are filled axis by axis.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy

from wgarray._array.convert import to_device
from wgarray._array.core import Array, wrap
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._codegen.scalar.value import Expr, select
from wgarray._codegen.shader import unravel
from wgarray._core.trace import in_progress, requires_grad
from wgarray._core.value import Value
from wgarray._dtypes import UINT32, is_integer, is_signed
from wgarray._engine.apply import stream_for
from wgarray._layouts import Shape
from wgarray._numpy.arguments.operands import as_array
from wgarray._numpy.creation import from_data, from_shape, ranges
from wgarray._numpy.manipulation import shapes
from wgarray._primitives import views
from wgarray._primitives.bounded import spans_buffers
from wgarray._primitives.elementwise import evaluate, iota
from wgarray._primitives.gather import gather
from wgarray._primitives.pad import padded
from wgarray._primitives.scalar.function import ScalarFunction
from wgarray._types import ArrayLike

_STATISTICS: dict[str, Callable[..., Any]] = {
    "maximum": numpy.max,
    "minimum": numpy.min,
    "mean": numpy.mean,
    "median": numpy.median,
}

# The keyword argument that each mode takes, or None if it takes none.
_KEYWORDS = {
    **dict.fromkeys(("empty", "edge", "wrap")),
    **dict.fromkeys(("reflect", "symmetric"), "reflect_type"),
    **dict.fromkeys(_STATISTICS, "stat_length"),
    "constant": "constant_values",
    "linear_ramp": "end_values",
}

# For each mode that repeats elements, the source of index i in the margin before an axis of n, and
# in the one after it. These hold until a margin is as long as the axis.
_SOURCES: dict[str, Callable[[Expr, Expr], tuple[Expr | int, Expr]]] = {
    "edge": lambda i, n: (0, n - 1),
    "wrap": lambda i, n: (i + n, i - n),
    "reflect": lambda i, n: (0 - i, n + n - 2 - i),
    "symmetric": lambda i, n: (~i, n + n + ~i),
}

Pair: TypeAlias = Sequence[Any]  # a width or a value for the start of an axis, and one for its end
PadWidth: TypeAlias = (
    ArrayLike | dict[int, int] | dict[int, tuple[int, int]] | dict[int, int | tuple[int, int]]
)


def _length_pairs(given: ArrayLike, ndim: int) -> list[Pair]:
    """Return lengths on the host as a pair of ints for each axis. They must not be negative."""
    lengths = numpy.round(numpy.asarray(given)).astype(numpy.intp)
    if lengths.min() < 0:
        raise ValueError("index can't contain negative values")
    return list(numpy.broadcast_to(lengths, (ndim, 2)).tolist())


def _width_pairs(pad_width: PadWidth, ndim: int) -> list[Pair]:
    """Return `pad_width` as a pair of ints for each axis."""
    if type(pad_width) is int and ndim and 0 <= pad_width < 1 << 32:
        return [(pad_width, pad_width)] * ndim
    if isinstance(pad_width, dict):
        by_axis, pad_width = pad_width, numpy.zeros((ndim, 2), int)
        for axis, width in by_axis.items():
            pair = width if isinstance(width, tuple) else (width,)
            pad_width[axis] = [operator.index(side) for side in pair]
    if not is_signed(numpy.asarray(pad_width).dtype):
        raise TypeError("`pad_width` must be of integral type.")
    return _length_pairs(pad_width, ndim)


def _value_pairs(given: ArrayLike, ndim: int) -> list[Pair]:
    """Return `constant_values` or `end_values` as a pair for each axis."""
    values = as_array(given)
    pairs = numpy.broadcast_to(values, (ndim, 2))
    # NumPy makes Python numbers of values given by axis, which changes how they promote.
    by_axis = values.ndim == 2 and len(values) > 1 and not isinstance(values, Array)
    return list(pairs.tolist() if by_axis else pairs)


class _Margins:
    """The two margins of one axis.

    Attributes:
        sides: For each margin, a view in which the axis is the first and starts with that margin.
        widths: The width of each margin.
        length: The length of the axis between the margins.
    """

    def __init__(self, region: ndarray, axis: int, widths: Pair) -> None:
        lines = shapes.moveaxis(region, axis, 0)
        self.sides, self.widths = (lines, lines[::-1]), widths
        self.length = len(lines) - sum(widths)

    def fill(self, values: Pair) -> None:
        """Write one of a pair of values to each margin."""
        for side, width, value in zip(self.sides, self.widths, values):
            side[:width] = value

    def edges(self) -> Pair:
        """Return the slice of the array that lies next to each margin."""
        return [side[width] for side, width in zip(self.sides, self.widths)]

    def ramps(self, ends: Pair) -> Pair:
        """Return, for each margin, a linear ramp from its end value to the array's edge."""
        dtype = self.sides[0].dtype
        return [
            ranges.linspace(end, edge, width, endpoint=False, dtype=dtype)
            for end, edge, width in zip(ends, self.edges(), self.widths)
        ]

    def statistics(self, mode: str, lengths: Pair) -> Pair:
        """Return, for each margin, the statistic `mode` of the nearest `lengths` slices."""
        inner = self.sides[0][self.widths[0] :][: self.length]
        first, last = (min(length, self.length) for length in lengths)
        if mode in ("maximum", "minimum") and not (first and last):
            raise ValueError("stat_length of 0 yields no value for padding")
        parts = [inner[:first], inner[self.length - last :]]
        found = [_STATISTICS[mode](x, axis=0) for x in parts[: 1 + (first + last < 2 * len(inner))]]
        if is_integer(inner.dtype) and mode in ("mean", "median"):
            found = [numpy.rint(x) for x in found]
        return found[0], found[-1]

    def repeat(self, mode: str, odd: bool) -> None:
        """Fill the margins by wrapping or mirroring the array.

        Each pass copies all the whole periods that are there so far, so few passes are needed.
        `odd` also reflects the values about the edge's.
        """
        skipped = int(mode == "reflect")  # this mode does not repeat the edge itself
        period, missing = self.length - skipped, list(self.widths)
        while any(missing):
            reach = (len(self.sides[0]) - sum(missing) - skipped) // period * period
            for number, side in enumerate(self.sides):
                edge = missing[number]
                count = min(edge, reach)
                if mode == "wrap":
                    source = side[edge + reach - count : edge + reach]
                else:
                    source = side[edge + skipped :][:count][::-1]
                side[edge - count : edge] = 2 * side[edge : edge + 1] - source if odd else source
                missing[number] -= count


def _fill_margins(margins: _Margins, mode: str, setting: Any) -> None:
    """Fill the margins of one axis. `setting` is the mode's keyword argument for that axis."""
    if mode == "constant":
        margins.fill(setting)
    elif mode == "linear_ramp":
        margins.fill(margins.ramps(setting))
    elif mode in _STATISTICS:
        margins.fill(margins.statistics(mode, setting))
    elif mode == "edge" or margins.length == 1:
        margins.fill(margins.edges())
    else:
        margins.repeat(mode, odd=setting == "odd")


def _setting_per_axis(mode: str, kwargs: dict[str, Any], shape: Shape) -> list[Any]:
    """Return the value of the mode's keyword argument for each axis."""
    keyword = _KEYWORDS[mode]
    if keyword in ("constant_values", "end_values"):
        return _value_pairs(kwargs.get(keyword, 0), len(shape))
    given = kwargs.get(keyword or "")
    if keyword == "stat_length":
        return [(n, n) for n in shape] if given is None else _length_pairs(given, len(shape))
    return [given] * len(shape)


def _pad_with_function(
    function: Callable[..., object], x: ndarray, widths: list[Pair], kwargs: dict[str, Any]
) -> ndarray:
    """Pad with zeros, and then let a user's function rewrite each line along each axis."""
    found = pad(x, widths) if x.ndim else from_data.array(x)
    for axis, pair in enumerate(widths):
        rows = shapes.moveaxis(found, axis, -1)
        for index in numpy.ndindex(rows.shape[:-1]):
            function(rows[index], tuple(pair), axis, kwargs)
    return found


@functools.cache
def _source_offset(mode: str, rank: int) -> ScalarFunction:
    """Return the function that gives the offset of the source of each place of a padded array.

    It takes the C-order position, and then for each axis the padded length, the first margin's
    width, the source's length and its stride.
    """

    def code(position: Expr, *numbers: Expr) -> Expr:
        sizes, widths, lengths, strides = (numbers[kind::4] for kind in range(4))
        terms = []
        for at, width, n, stride in zip(unravel(position, sizes[1:]), widths, lengths, strides):
            index = at - width
            margin = select(at < width, *_SOURCES[mode](index, n))
            terms.append(select(index < n, index, margin) * stride)
        return sum(terms[1:], terms[0])

    return ScalarFunction(f"pad_{mode}_{rank}", {"u": code}, cost=8 * rank, closed=True)


def _in_one_pass(x: ndarray, widths: list[Pair], mode: str, kwargs: dict[str, Any]) -> Value | None:
    """Return a padded array as an operation that fuses, or None if there is none for the case."""
    shape, stream = tuple(n + sum(pair) for n, pair in zip(x.shape, widths)), stream_for([x])
    is_large = math.prod(shape) * max(4, x.itemsize) > stream.max_bytes or spans_buffers(x)
    if not x.size or shape == x.shape or is_large or x.flags.fnc:
        return None
    if mode == "constant":
        value = kwargs.get("constant_values", 0)
        is_zero = type(value) in (int, float) and value == 0 and math.copysign(1, value) > 0
        return padded(x, shape, tuple(first for first, _ in widths)) if is_zero else None
    # Slices have cheaper derivatives than a gather, and can be exported.
    if mode not in _SOURCES or kwargs or requires_grad(x) or in_progress():
        return None
    if mode != "edge" and any(max(pair) >= n for n, pair in zip(x.shape, widths)):
        return None
    axes = zip(shape, (first for first, _ in widths), x.shape, x._layout.strides)
    arguments = [iota(shape, stream), *(number % 2**32 for axis in axes for number in axis)]
    offsets = evaluate(_source_offset(mode, x.ndim), arguments, (UINT32,) * len(arguments), UINT32)
    return gather(views.restride(x, shape, (0,) * x.ndim), offsets, distinct=False)


@implements(numpy.pad, creates=True)
def pad(
    array: ArrayLike,
    pad_width: PadWidth,
    mode: str | Callable[..., object] = "constant",
    **kwargs: ArrayLike | None,
) -> ndarray:
    """Return a copy of `array` with margins of `pad_width`, filled as `mode` says.

    The result is always in C order. The mode "mean" adds in another order than NumPy, so its last
    bits may differ. A function as `mode` gets each line as a device array. If `pad_width` or
    `stat_length` is on the device, it is read.
    """
    x = to_device(array)
    widths = _width_pairs(pad_width, x.ndim)
    if isinstance(pad_width, dict) and widths:  # a small call can run in NumPy only without one
        return pad(x, widths, mode, **kwargs)
    if callable(mode):
        return _pad_with_function(mode, x, widths, kwargs)
    if mode not in _KEYWORDS:
        raise ValueError(f"mode '{mode}' is not supported")
    if unknown := set(kwargs) - {_KEYWORDS[mode]}:
        raise ValueError(f"unsupported keyword arguments for mode '{mode}': {unknown}")
    if mode not in ("constant", "empty"):
        for axis, (size, pair) in enumerate(zip(x.shape, widths)):
            if not size and any(pair):
                raise ValueError(
                    f"can't extend empty axis {axis} using modes other than 'constant' or 'empty'"
                )
    if (fused := _in_one_pass(x, widths, mode, kwargs)) is not None:
        return wrap(fused)
    settings = _setting_per_axis(mode, kwargs, x.shape)
    found = from_shape.empty_like(
        x, order="A", shape=[size + sum(pair) for size, pair in zip(x.shape, widths)]
    )
    middle = [slice(before, before + size) for size, (before, _) in zip(x.shape, widths)]
    # Filling the whole array takes fewer dispatches than filling each margin.
    uniform = mode == "constant" and x.ndim and not shapes.ndim(kwargs.get("constant_values", 0))
    if uniform:
        found[...] = settings[0][0]
    found[*middle, ...] = x
    if not uniform and mode != "empty" and found.size:
        for axis, (pair, setting) in enumerate(zip(widths, settings)):
            region = found[*[slice(None)] * (axis + 1), *middle[axis + 1 :]]
            _fill_margins(_Margins(region, axis, pair), mode, setting)
    return found
