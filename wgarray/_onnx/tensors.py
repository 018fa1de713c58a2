"""ONNX values as Python expressions, and the functions that build them.

An expression that no output needs is never written to the file, so it costs nothing.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy

from wgarray import _layouts
from wgarray._dtypes import (
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    UINT32,
    DType,
    is_float,
    is_integer,
)
from wgarray._layouts import Shape
from wgarray._types import ArrayLike, HostArray

_PREDICATES = {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsNaN", "IsInf"}
# onnxruntime would refuse to load a model that has these operators in float64.
_FLOAT32_ONLY = {
    *("Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh"),
    *("Erf", "Gelu", "Conv", "ConvTranspose"),
}


class Unsupported(Exception):
    """An equation has no translation. An argument is text to put after the operation's name."""


class OnnxNode:
    """One use of an ONNX operator, with `count` outputs.

    `captured` holds the tensors that the subgraphs among its attributes may read.
    """

    __slots__ = ("attributes", "captured", "count", "inputs", "operator")

    def __init__(
        self,
        operator: str,
        inputs: Sequence["Tensor"],
        attributes: dict[str, object],
        count: int = 1,
        captured: Sequence["Tensor"] = (),
    ) -> None:
        self.operator, self.inputs, self.attributes = operator, tuple(inputs), attributes
        self.count, self.captured = count, tuple(captured)


def _operator(name: str, swap: bool = False) -> Callable[["Tensor", "Operand"], "Tensor"]:
    """Return the method for a Python operator, or with `swap` for its reflection."""
    return lambda x, y: pointwise(name, y, x) if swap else pointwise(name, x, y)


class Tensor:
    """An ONNX value: output number `slot` of a `node`, constant `data`, or else a graph's input.

    `name` is empty, except for the model's inputs and named weights. `note` is what the rule that
    made the tensor knows about it, for the rule that reads it.
    """

    __slots__ = ("data", "dtype", "name", "node", "note", "shape", "slot")

    def __init__(
        self, shape: Shape, dtype: DType, node: OnnxNode | None = None, slot: int = 0
    ) -> None:
        self.shape, self.dtype, self.node, self.slot = shape, dtype, node, slot
        self.data: HostArray | None = None
        self.name = ""
        self.note: object = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def literal(self) -> HostArray | None:
        """A constant's data, or None for a named weight, which must reach the file as it is."""
        return None if self.name else self.data

    def parts(self, operator: str) -> tuple["Tensor", ...]:
        """Return the inputs of the tensor's node if that is an `operator`, or else nothing."""
        return self.node.inputs if self.node and self.node.operator == operator else ()

    __add__, __radd__ = _operator("Add"), _operator("Add", swap=True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", swap=True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", swap=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", swap=True)
    __lt__, __le__ = _operator("Less"), _operator("LessOrEqual")
    __gt__, __ge__ = _operator("Greater"), _operator("GreaterOrEqual")
    __and__, __or__, __xor__ = _operator("And"), _operator("Or"), _operator("Xor")
    equals = _operator("Equal")

    def __invert__(self) -> "Tensor":
        return pointwise("Not", self)

    def __neg__(self) -> "Tensor":
        return pointwise("Neg", self)

    def __abs__(self) -> "Tensor":
        return pointwise("Abs", self)


Operand: TypeAlias = Tensor | float


class OnnxGraph(NamedTuple):
    """The graph of a model, of a loop's body or of a branch."""

    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]


def constant(value: ArrayLike, dtype: DType | None = INT64, name: str = "") -> Tensor:
    data = numpy.asarray(value, dtype)
    found = Tensor(data.shape, data.dtype)
    found.data, found.name = data, name
    return found


def operate(
    operator: str,
    inputs: Sequence[Tensor],
    shape: Shape,
    dtype: DType | None = None,
    **given: object,
) -> Tensor:
    """Return the output of a new node whose attributes are `given`.

    Its dtype defaults to that of the first input.
    """
    if operator in _FLOAT32_ONLY and inputs[0].dtype == FLOAT64:
        raise Unsupported("of float64")
    return Tensor(
        shape, inputs[0].dtype if dtype is None else dtype, OnnxNode(operator, inputs, given)
    )


def _alike(arguments: Sequence[Operand]) -> list[Tensor]:
    """Return the arguments as tensors. Numbers take the dtype of the first tensor, or int64."""
    dtype = next((x.dtype for x in arguments if isinstance(x, Tensor)), INT64)
    return [x if isinstance(x, Tensor) else constant(x, dtype) for x in arguments]


def pointwise(operator: str, *arguments: Operand, **attributes: int) -> Tensor:
    """Apply an elementwise operator that broadcasts. Numbers take the dtype of the tensors."""
    inputs = _alike(arguments)
    shape = _layouts.broadcast_shapes([x.shape for x in inputs])
    return operate(operator, inputs, shape, BOOL if operator in _PREDICATES else None, **attributes)


def isnan(x: Tensor) -> Tensor:
    return pointwise("IsNaN", x)


def where(condition: Tensor, yes: Operand, no: Operand) -> Tensor:
    """Select elements by a condition, in a dtype for which runtimes implement Where."""
    a, b = _alike([yes, no])
    if a.dtype == BOOL:
        return (condition & a) | (~condition & b)
    shape = _layouts.broadcast_shapes([condition.shape, a.shape, b.shape])
    inputs = [condition, a, b] if a.dtype == INT32 else [condition, widened(a), widened(b)]
    return cast(operate("Where", inputs, shape, inputs[1].dtype), a.dtype)


def cast(x: Tensor, dtype: DType) -> Tensor:
    """Apply ONNX's Cast: integers wrap, and a float that does not fit an integer is undefined."""
    for source in x.parts("Cast"):
        is_integers = is_integer(source.dtype) and is_integer(x.dtype)
        is_lossless = is_integers and x.dtype.itemsize >= source.dtype.itemsize
        if source.dtype == dtype != x.dtype and is_lossless:
            return source
    if x.dtype == dtype:
        return x
    if x.literal is not None and x.size == 1 and numpy.can_cast(x.dtype, dtype):
        return constant(x.literal, dtype)
    return operate("Cast", [x], x.shape, dtype, to=dtype)


def widened(x: Tensor) -> Tensor:
    """Cast `x` to float32, float64 or int64, for which runtimes have every kernel.

    A uint64 keeps its bits, not its value.
    """
    return cast(x, FLOAT32 if x.dtype == FLOAT16 else x.dtype if is_float(x.dtype) else INT64)


def wrapped(x: Tensor) -> Tensor:
    """Return `x` modulo 2 ** 32 as int64, which is how kernels count positions."""
    return cast(cast(x, UINT32), INT64)


def unreshaped(x: Tensor) -> Tensor:
    """Return the tensor that `x` is a reshape of, or else `x`."""
    return (*x.parts("Reshape"), x)[0]


def reshape(x: Tensor, shape: Sequence[int]) -> Tensor:
    shape = tuple(shape)
    if x.shape == shape:
        return x
    if not x.size:  # to Reshape, a length of zero would mean the old length
        return full(shape, 0, x.dtype)
    if x.literal is not None and x.size == 1:
        return constant(x.literal.reshape(shape), x.dtype)
    x = unreshaped(x)
    return x if x.shape == shape else operate("Reshape", [x, constant(shape)], shape)


def flat(x: Tensor) -> Tensor:
    return reshape(x, [x.size])


def with_rank(x: Tensor, rank: int) -> Tensor:
    """Return `x` with leading axes of length 1, up to `rank` axes."""
    return reshape(x, (1,) * (rank - x.ndim) + x.shape)


def transpose(x: Tensor, axes: Sequence[int]) -> Tensor:
    """Permute the axes, by a mere reshape if no element moves."""
    shape, moving = tuple(x.shape[a] for a in axes), [a for a in axes if x.shape[a] > 1]
    if moving == sorted(moving):
        return reshape(x, shape)
    return operate("Transpose", [x], shape, perm=tuple(axes))


def expand(x: Tensor, shape: Shape) -> Tensor:
    """Broadcast `x` to `shape`, or reshape it if it already has that many elements."""
    if x.size == math.prod(shape):
        return reshape(x, shape)
    return operate("Expand", [x, constant(shape)], shape)


def full(shape: Shape, value: float, dtype: DType) -> Tensor:
    if 0 in shape:
        return constant(numpy.empty(shape), dtype)
    return expand(constant(value, dtype), shape)


def arange(count: int, step: int = 1, start: int = 0) -> Tensor:
    return operate("Range", [constant(n) for n in (start, start + count * step, step)], (count,))


def with_length(shape: Shape, axis: int, *lengths: int) -> Shape:
    """Return a shape with one axis replaced by any number of others."""
    return (*shape[:axis], *lengths, *shape[axis + 1 :])


def take(x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    return operate("Gather", [x, indices], with_length(x.shape, axis, *indices.shape), axis=axis)


def take_along(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    return operate("GatherElements", [x, indices], indices.shape, axis=axis)


def _joined_parts(x: Tensor, axis: int) -> tuple[Tensor, ...]:
    """Return the parts of `x` if it is a concatenation along `axis`, or else nothing."""
    return x.parts("Concat") if x.node and x.node.attributes.get("axis") == axis else ()


def concatenate(parts: Sequence[Tensor], axis: int) -> Tensor:
    """Join tensors in one Concat, which leaves out empty parts and absorbs nested joins."""
    parts = [y for x in parts if x.size for y in _joined_parts(x, axis) or [x]]
    shape = with_length(parts[0].shape, axis, sum(x.shape[axis] for x in parts))
    return operate("Concat", parts, shape, axis=axis) if len(parts) > 1 else parts[0]


def section(x: Tensor, axis: int, chosen: range) -> Tensor:
    """Slice one axis. It sees through Concat, so that a run of writes becomes a single one."""
    shape = with_length(x.shape, axis, len(chosen))
    if chosen == range(x.shape[axis]):
        return x
    if not chosen:
        return full(shape, 0, x.dtype)
    if chosen.step == 1 and (parts := _joined_parts(x, axis)):
        found, start, stop = [], chosen.start, chosen.stop
        for part in parts:
            length = part.shape[axis]
            if start < length and stop > 0:
                found.append(section(part, axis, range(max(start, 0), min(stop, length))))
            start, stop = start - length, stop - length
        return concatenate(found, axis)
    stop = chosen[-1] + (1 if chosen.step > 0 else -1)
    bounds = chosen.start, stop if stop >= 0 else -1 - x.shape[axis], axis, chosen.step
    return operate("Slice", [x, *(constant([n]) for n in bounds)], shape)


def reduced(operator: str, x: Tensor, axes: Sequence[int]) -> Tensor:
    """Apply a reducing operator. The reduced axes stay, with a length of one."""
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    return x if shape == x.shape else operate(operator, [x, constant(axes)], shape)
