"""Convolution over any number of axes, as a matrix product that reads the image in place.

It relates an image (N, G, C, *sizes), a filter (G, F, C, *taps) and features (N, G, F, *counts),
where G counts groups. One primitive gives any of the three from the other two, and so is its own
transpose.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from wgarray import _layouts
from wgarray._codegen.body import Body
from wgarray._codegen.step import Block, Place, Step, Word
from wgarray._core.primitive import Lowering, Op, OpSpec, Read, VjpCall
from wgarray._core.value import Value
from wgarray._dtypes import UINT32
from wgarray._engine.apply import apply, stream_for
from wgarray._kernels.elementwise import ElementwiseStep, Store
from wgarray._kernels.products.matmul import Product, product_steps
from wgarray._kernels.products.operands import Bound, Factor, accumulator
from wgarray._layouts import Layout, Shape
from wgarray._primitives import views
from wgarray._primitives.elementwise import cast, fill, total
from wgarray._primitives.matmul import TOTAL, Bilinear

IMAGE, FILTER, FEATURES = range(3)  # operands keep this order


class Sliding(NamedTuple):
    """Along one axis, tap t of feature o meets pixel o * stride + t * dilation - padding."""

    size: int
    taps: int
    counts: int
    stride: int
    padding: int
    dilation: int


class _Run(NamedTuple):
    """Along one axis, a coordinate `start + position * step + tap * spacing` below `limit`."""

    positions: int
    taps: int
    start: int
    step: int
    spacing: int
    limit: int


def _shifted(place: Place, strides: Shape, shift: int) -> Place:
    return place._replace(
        strides=strides, offset=Word(place.offset.number, place.offset.plus + shift)
    )


def _dot(a: Sequence[int], b: Sequence[int]) -> int:
    return sum(x * y for x, y in zip(a, b))


def _patches(x: Place, runs: Sequence[_Run], taps_first: bool) -> Factor:
    """An array (N, G, C, ...) over G, (N, *positions) and (C, *taps), or those two swapped."""

    def walk(sample: int, group: int, channel: int, *strides: int) -> Shape:
        positions = (sample, *(run.step * s for run, s in zip(runs, strides)))
        taps = (channel, *(run.spacing * s for run, s in zip(runs, strides)))
        return (group, *taps, *positions) if taps_first else (group, *positions, *taps)

    bounds = []
    for axis, run in enumerate(runs):
        low, high = _layouts.extent((run.positions, run.taps), (run.step, run.spacing))
        if run.start + low < 0 or run.start + high >= run.limit:
            unit = [int(a == axis) for a in range(len(runs))]
            bounds.append(Bound(walk(0, 0, 0, *unit), run.start, run.limit))
    start = _dot([run.start for run in runs], x.strides[3:])
    return Factor(_shifted(x, walk(*x.strides), start), tuple(bounds))


def _by_channel(x: Place, steps: Sequence[int] = (), starts: Sequence[int] = ()) -> Place:
    """An array (N, G, C, ...) over G, C and (N, *positions)."""
    sample, group, channel, *strides = x.strides
    moves = [s * step for s, step in zip(strides, steps)] if steps else strides
    return _shifted(x, (group, channel, sample, *moves), _dot(starts, strides))


def _phases(axis: Sliding) -> Iterator[tuple[int, range, _Run]]:
    """The pixels that are alike modulo the stride meet the same taps, at a stride of one."""
    common = math.gcd(axis.stride, axis.dilation)
    for first in range(min(axis.stride, axis.size)):
        reach, period = first + axis.padding, axis.stride // common
        fits = (t for t in range(period) if (reach - t * axis.dilation) % axis.stride == 0)
        taps = range(next(fits, axis.taps), axis.taps, period)
        start = (reach - taps.start * axis.dilation) // axis.stride
        pixels = len(range(first, axis.size, axis.stride))
        yield first, taps, _Run(pixels, len(taps), start, 1, -axis.dilation // common, axis.counts)


def _shapes(role: int, a: Shape, b: Shape, axes: Sequence[Sliding]) -> list[Shape]:
    """Of all three arrays, from those of the two that are not in `role`."""
    if role == IMAGE:
        (groups, features, channels), samples = a[:3], b[0]
    else:
        (samples, groups, channels), features = a[:3], b[2 if role == FILTER else 1]
    sizes, taps, counts = list(zip(*axes))[:3]
    return [
        (samples, groups, channels, *sizes),
        (groups, features, channels, *taps),
        (samples, groups, features, *counts),
    ]


class _Convolution(Bilinear):
    """params: which of the three arrays is the result, and the axes. Operands: the other two."""

    def abstract_eval(
        self, operands: tuple[Layout, ...], params: tuple[int, tuple[Sliding, ...]]
    ) -> OpSpec:
        (a, b), (role, axes) = operands, params
        shapes = _shapes(role, a.shape, b.shape, axes)
        reads = Read(0, (), fuse=False), Read(1, (), fuse=False)
        products = math.prod(shapes[FEATURES] + shapes[FILTER][2:])
        return OpSpec(
            _layouts.dense(shapes[role], accumulator(a.dtype)), (), reads, products=products
        )

    def lower(self, op: Op, lowering: Lowering, result: Block) -> list[Step]:
        role, axes = op.params
        places = [p._replace(strides=x.strides) for p, x in zip(lowering.arguments, op.operands)]
        places.insert(role, Place(result, op.result.dtype, op.result.strides))
        shapes = _shapes(role, op.operands[0].shape, op.operands[1].shape, axes)
        products = list(_products(role, axes, places, shapes))
        steps: list[Step] = []
        if not all(product.sizes[3] for product in products):  # some pixels meet no tap
            body = Body((op.result.size,))
            zero = body.cast(body.scalar(0, UINT32), op.result.dtype)
            steps.append(ElementwiseStep(body, [Store(Place(result, op.result.dtype, (1,)), zero)]))
        for product in products:
            steps += product_steps(lowering.target, product, TOTAL) if product.sizes[3] else []
        return steps

    def vjp(self, call: VjpCall, cotangent: Value) -> Sequence[Any]:
        role, axes = call.op.params
        known = list(call.residuals)
        known.insert(role, cast(cotangent, call.op.operands[0].dtype))
        found = []
        for wanted in (other for other in range(3) if other != role):
            a, b = known[:wanted] + known[wanted + 1 :]
            found.append(a and b and convolution(wanted, a, b, axes))
        return found

    def jvp(
        self, op: Op, operands: Sequence[Value], scalars: bytes, result: Value, tangents: Any
    ) -> Any:
        pairs = (tangents[0], operands[1]), (operands[0], tangents[1])
        return total([convolution(op.params[0], a, b, op.params[1]) for a, b in pairs if a and b])

    def batch(self, op: Op, operands: Sequence[Value], scalars: bytes) -> Value:
        """With one filter the batch is more samples, and otherwise it is more groups."""
        (role, axes), size = op.params, operands[0].shape[0]
        roles = [other for other in range(3) if other != role]
        is_shared = role != FILTER and not operands[roles.index(FILTER)]._layout.strides[0]
        merged = []
        for which, x in zip(roles, operands):
            if which == FILTER and is_shared:
                merged.append(views.permute(x, range(1, x.ndim)))
                continue
            axis = int(which != FILTER and not is_shared)
            x = _swap_first(x) if axis else x
            shape = (*x.shape[:axis], size * x.shape[axis + 1], *x.shape[axis + 2 :])
            merged.append(views.reshape(x, shape))
        found, shape = convolution(role, merged[0], merged[1], axes), op.result.shape
        if role == FILTER or is_shared:
            return views.reshape(found, (size, *shape))
        return _swap_first(views.reshape(found, (shape[0], size, *shape[1:])))


def _swap_first(x: Value) -> Value:
    return views.permute(x, (1, 0, *range(2, x.ndim)))


def _products(
    role: int, axes: Sequence[Sliding], places: Sequence[Place], shapes: Sequence[Shape]
) -> Iterator[Product]:
    image, filter, features = places
    (samples, groups, channels, *_), (_, outputs, _, *taps), (_, _, _, *counts) = shapes
    runs = [_Run(x.counts, x.taps, -x.padding, x.stride, x.dilation, x.size) for x in axes]
    batch, pixels, patch = (groups,), (samples, *counts), (channels, *taps)
    if role == FEATURES:
        factors = Factor(filter), _patches(image, runs, taps_first=False)
        yield Product(batch, (outputs,), pixels, patch, *factors, _by_channel(features))
    elif role == FILTER:
        factors = Factor(_by_channel(features)), _patches(image, runs, taps_first=True)
        yield Product(batch, (outputs,), patch, pixels, *factors, filter)
    else:
        group, output, channel, *strides = filter.strides
        for phase in itertools.product(*map(_phases, axes)):
            firsts, chosen, runs = map(list, zip(*phase))
            walk = (group, channel, output, *(t.step * s for t, s in zip(chosen, strides)))
            yield Product(
                batch,
                (channels,),
                (samples, *(run.positions for run in runs)),
                (outputs, *map(len, chosen)),
                Factor(_shifted(filter, walk, _dot([t.start for t in chosen], strides))),
                _patches(features, runs, taps_first=False),
                _by_channel(image, [axis.stride for axis in axes], firsts),
            )


_CONVOLUTION = _Convolution()


def convolution(role: int, a: Value, b: Value, axes: tuple[Sliding, ...]) -> Value:
    """The array in `role`, from the other two. They have one real dtype; it has its accumulator."""
    if not a.size or not b.size:
        shape = _shapes(role, a.shape, b.shape, axes)[role]
        return fill(shape, 0, accumulator(a.dtype), stream_for([a, b]))
    return apply(_CONVOLUTION.op((a._layout, b._layout), (role, axes)), (a, b))
