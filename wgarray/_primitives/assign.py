"""Writes through a view, and new arrays that are uninitialised or hold host data."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy

from wgarray import _layouts
from wgarray._codegen.step import Block, Step
from wgarray._core.primitive import Lowering, Op, OpSpec, Primitive, Read, VjpCall
from wgarray._core.trace import is_traced
from wgarray._core.value import Value
from wgarray._dtypes import DType
from wgarray._engine import transfers
from wgarray._engine.apply import apply, replace, share, stream_for, whole, write
from wgarray._engine.stream import Stream
from wgarray._kernels.elementwise import ElementwiseStep, Store
from wgarray._layouts import Layout, Shape
from wgarray._primitives import views
from wgarray._primitives.elementwise import (
    BroadcastingPrimitive,
    absent_like,
    cast,
    copy,
    fill,
    is_whole,
)
from wgarray._types import HostArray


class _Empty(Primitive[Layout, None]):
    """Makes an array and leaves it uninitialised. Its parameter is the layout of the result."""

    is_resizable = True

    def abstract_eval(self, operands: tuple[Layout, ...], params: Layout) -> OpSpec:
        return OpSpec(params, (), ())

    def lower(self, op: Op[Layout], lowering: Lowering, result: Block) -> list[Step]:
        return []


class _Assign(BroadcastingPrimitive[None, None]):
    """Writes a value through a view.

    Its operands are the view, and a value of the same dtype that broadcasts to it. It has no
    parameters.
    """

    is_resizable = True
    overwrites = True
    spans_buffers = True

    def abstract_eval(self, operands: tuple[Layout, ...], params: None) -> OpSpec:
        target, value = operands
        loop = target.shape
        reads = (
            Read(0, _layouts.walk(target, loop), fuse=False),
            Read(1, _layouts.walk(value, loop)),
        )
        return OpSpec(None, loop, reads)

    def lower(self, op: Op[None], lowering: Lowering, result: Block) -> list[Step]:
        return [ElementwiseStep(lowering.body, [Store(lowering.places[0], lowering.fused[0])])]

    def vjp(self, call: VjpCall[None, None], cotangent: Value) -> list[Value | None]:
        written = copy(cotangent)
        if call.sources[0]:
            assign(cotangent, absent_like(cotangent, ()))
        return [None, written]


EMPTY, ASSIGN = _Empty(), _Assign()


def empty(shape: Shape, dtype: DType, stream: Stream) -> Value:
    return apply(EMPTY.op((), _layouts.dense(shape, dtype)), (), b"", stream)


def upload(host: HostArray, stream: Stream) -> Value:
    """Return a copy on a device of a NumPy array, whose dtype the device must hold."""
    layout = _layouts.dense_like(host)
    if host.size == 1:  # one element travels as a kernel's parameter
        value = fill(host.shape, host, layout.dtype, stream)
        value._storage.node.host = numpy.frombuffer(host.tobytes(), "u1")
        return value
    stream.check_size(layout)
    data = numpy.ascontiguousarray(host).reshape(-1).view("u1")
    return Value(transfers.store(stream, layout, data), layout)


def is_unwritten(x: Value) -> bool:
    """Return whether a value is known to come straight from `empty`."""
    op = x._storage.node.op
    return op is not None and op.primitive is EMPTY and not is_traced(x)


def assign(target: Value, value: Value) -> None:
    """Do `target[...] = value`, as if `value` were read in full first."""
    layout, given = target._layout, value._layout
    if value._storage is target._storage and given is layout and value._offset == target._offset:
        return
    is_fitted = given.shape == layout.shape and given.dtype is layout.dtype
    stretched = value if is_fitted else views.broadcast(cast(value, layout.dtype), layout.shape)
    if not layout.size:
        return
    if is_whole(target):  # none of the old contents is left, so they can just be replaced
        replace(target, copy(stretched))
    else:
        overwrite(target, stretched)


def overwrite(target: Value, value: Value) -> None:
    """Assign a value of the target's shape and dtype, always as a write.

    Unlike with `assign`, even a whole array keeps its memory, and so its binding.
    """
    if target.size:
        write(ASSIGN.op((target._layout, value._layout), None), (target, value), is_within=True)


@contextlib.contextmanager
def drafted(target: Value) -> Iterator[Value]:
    """Give a stand-in for a view, so that several writes to it are all made or none is."""
    draft = share(target)
    yield draft
    replace(whole(target._storage), whole(draft._storage))


def concatenate(parts: Sequence[Value], axis: int, dtype: DType) -> Value:
    """Join values whose shapes differ only along `axis`."""
    shape = list(parts[0].shape)
    shape[axis] = sum(x.shape[axis] for x in parts)
    result, start = empty(tuple(shape), dtype, stream_for(parts)), 0
    for x in parts:
        assign(views.section(result, axis, slice(start, start + x.shape[axis])), x)
        start += x.shape[axis]
    return result
