"""Convolution over any number of axes, as a matrix product that reads the image in place.

A convolution relates three arrays: an image (N, G, C, *sizes), a filter (G, F, C, *taps) and
features (N, G, F, *counts). N counts samples, G groups, C input channels and F output channels. One
primitive gives any of the three from the other two, and so is its own transpose.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from wgarray import _layouts
from wgarray._codegen.body import Body
from wgarray._codegen.step import Block, Place, Step, Word
from wgarray._core.primitive import Lowering, Op, OpSpec, Read, Tangents, VjpCall
from wgarray._core.value import Value
from wgarray._dtypes import UINT32
from wgarray._engine.apply import stream_for
from wgarray._kernels.elementwise import ElementwiseStep, Store
from wgarray._kernels.products.absent_terms import ORDINARY, Derivatives
from wgarray._kernels.products.matmul import product_steps
from wgarray._kernels.products.operands import Bound, Factor, accumulator
from wgarray._kernels.products.product import Product
from wgarray._layouts import CACHE_SIZE, Layout, Shape
from wgarray._primitives import views
from wgarray._primitives.bounded import apply_bounded
from wgarray._primitives.elementwise import converted, fill, total
from wgarray._primitives.matmul import BilinearPrimitive, needs_structure, tangent_pairs, total_for
from wgarray._primitives.scalar import chain_rule

IMAGE, FILTER, FEATURES = range(3)  # the roles of the arrays, and the order of operands


class Sliding(NamedTuple):
    """How the filter slides along one axis of the image.

    For output o, tap t meets the pixel o * stride + t * dilation - padding.
    """

    size: int  # the length of the image
    taps: int  # the length of the filter
    counts: int  # the length of the features
    stride: int
    padding: int  # the number of zeros before the first pixel
    dilation: int


class _PatchAxis(NamedTuple):
    """One spatial axis of the patches that a product reads from an array.

    The coordinate read is `start + position * step + tap * spacing`. Where that is negative, or not
    below `limit`, the patch has a zero.
    """

    positions: int
    taps: int
    start: int
    step: int
    spacing: int
    limit: int


def _shifted(place: Place, strides: Shape, shift: int) -> Place:
    """Return a place with new strides, and with `shift` added to its offset."""
    return place._replace(
        strides=strides, offset=Word(place.offset.number, place.offset.plus + shift)
    )


def _dot(a: Sequence[int], b: Sequence[int]) -> int:
    return sum(x * y for x, y in zip(a, b))


def _patches(x: Place, patch_axes: Sequence[_PatchAxis], taps_first: bool) -> Factor:
    """Return an array (N, G, C, ...) as a factor that is a matrix of patches for each group.

    The matrix has (N, *positions) for its side and (C, *taps) for the axes that are summed over.
    With `taps_first` it is the other way round.
    """

    def walk(sample: int, group: int, channel: int, *strides: int) -> Shape:
        positions = (sample, *(along.step * s for along, s in zip(patch_axes, strides)))
        taps = (channel, *(along.spacing * s for along, s in zip(patch_axes, strides)))
        return (group, *taps, *positions) if taps_first else (group, *positions, *taps)

    bounds = []
    for axis, along in enumerate(patch_axes):
        low, high = _layouts.extent((along.positions, along.taps), (along.step, along.spacing))
        if along.start + low < 0 or along.start + high >= along.limit:
            unit = [int(a == axis) for a in range(len(patch_axes))]
            bounds.append(Bound(walk(0, 0, 0, *unit), along.start, along.limit))
    start = _dot([along.start for along in patch_axes], x.strides[3:])
    return Factor(_shifted(x, walk(*x.strides), start), tuple(bounds))


def _by_channel(x: Place, steps: Sequence[int] = (), starts: Sequence[int] = ()) -> Place:
    """Return an array (N, G, C, ...) with its strides in the order G, C, N and the spatial axes.

    Along the spatial axes it takes the given `steps` from the given `starts`, or else all.
    """
    sample, group, channel, *strides = x.strides
    moves = [s * step for s, step in zip(strides, steps)] if steps else strides
    return _shifted(x, (group, channel, sample, *moves), _dot(starts, strides))


def _phases(axis: Sliding) -> Iterator[tuple[int, range, _PatchAxis]]:
    """Yield the first pixel, the taps and the patch axis of each phase of a transposed convolution.

    A phase is the pixels that are alike modulo the stride. They all meet the same taps, so together
    they are a convolution with a stride of one.
    """
    common = math.gcd(axis.stride, axis.dilation)
    for first in range(min(axis.stride, axis.size)):
        reach, period = first + axis.padding, axis.stride // common
        fits = (t for t in range(period) if (reach - t * axis.dilation) % axis.stride == 0)
        taps = range(next(fits, axis.taps), axis.taps, period)
        start = (reach - taps.start * axis.dilation) // axis.stride
        pixels = len(range(first, axis.size, axis.stride))
        spacing = -axis.dilation // common
        yield first, taps, _PatchAxis(pixels, len(taps), start, 1, spacing, axis.counts)


def _shapes(role: int, a: Shape, b: Shape, axes: Sequence[Sliding]) -> list[Shape]:
    """Return the shapes of all three arrays, given those of the two that are not in `role`."""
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


class ConvolutionParams(NamedTuple):
    """The parameters of a convolution."""

    role: int  # which array is the result: IMAGE, FILTER or FEATURES
    axes: tuple[Sliding, ...]
    derivatives: Derivatives = ORDINARY  # for the operands in their order, and the result


class _Convolution(BilinearPrimitive[ConvolutionParams]):
    """Computes the image, the filter or the features of a convolution from the other two.

    Those two are its operands, and its parameters are a `ConvolutionParams`.
    """

    def abstract_eval(self, operands: tuple[Layout, ...], params: ConvolutionParams) -> OpSpec:
        (a, b), (role, axes, _) = operands, params
        shapes = _shapes(role, a.shape, b.shape, axes)
        reads = Read(0, (), fuse=False), Read(1, (), fuse=False)
        products = math.prod(shapes[FEATURES] + shapes[FILTER][2:])
        return OpSpec(
            _layouts.dense(shapes[role], accumulator(a.dtype)), (), reads, products=products
        )

    def lower(self, op: Op[ConvolutionParams], lowering: Lowering, result: Block) -> list[Step]:
        role, axes, derivatives = op.params
        places = [p._replace(strides=x.strides) for p, x in zip(lowering.places, op.operands)]
        places.insert(role, Place(result, op.result.dtype, op.result.strides))
        shapes = _shapes(role, op.operands[0].shape, op.operands[1].shape, axes)
        flags = derivatives if role == IMAGE else derivatives.swapped()  # the image comes second
        products = [x._replace(derivatives=flags) for x in _products(role, axes, places, shapes)]
        steps: list[Step] = []
        if not all(product.sizes[3] for product in products):  # some pixels meet no tap
            body = Body((op.result.size,))
            zero = body.cast(body.scalar(0, UINT32), op.result.dtype)
            if derivatives.result:
                zero = body.apply(chain_rule.seed, op.result.dtype, zero)
            steps.append(ElementwiseStep(body, [Store(Place(result, op.result.dtype, (1,)), zero)]))
        for product in products:
            if product.sizes[3]:
                steps += product_steps(lowering.target, product, total_for(derivatives))
        return steps

    def vjp(
        self, call: VjpCall[ConvolutionParams, list[Value | None]], cotangent: Value
    ) -> list[Value | None]:
        role, axes, derivatives = call.op.params
        known = list(zip(call.residuals, derivatives))
        known.insert(role, (converted(cotangent, call.op.operands[0].dtype), True))
        found = []
        for wanted, source in zip((other for other in range(3) if other != role), call.sources):
            (a, left), (b, right) = known[:wanted] + known[wanted + 1 :]
            flags = Derivatives(left, right, needs_structure(source))
            found.append(a and b and convolution(wanted, a, b, axes, flags))
        return found

    def jvp(
        self,
        op: Op[ConvolutionParams],
        operands: Sequence[Value],
        scalars: bytes,
        result: Value,
        tangents: Tangents,
    ) -> Value | None:
        role, axes, derivatives = op.params
        terms = tangent_pairs(operands, tangents, derivatives)
        return total([convolution(role, a, b, axes, flags) for a, b, flags in terms])

    def batch(self, op: Op[ConvolutionParams], operands: Sequence[Value], scalars: bytes) -> Value:
        """Treat the batch as more samples if it shares one filter, and otherwise as more groups."""
        (role, axes, derivatives), size = op.params, operands[0].shape[0]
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
        found, shape = convolution(role, merged[0], merged[1], axes, derivatives), op.result.shape
        if role == FILTER or is_shared:
            return views.reshape(found, (size, *shape))
        return _swap_first(views.reshape(found, (shape[0], size, *shape[1:])))


def _swap_first(x: Value) -> Value:
    return views.permute(x, (1, 0, *range(2, x.ndim)))


def _products(
    role: int, axes: Sequence[Sliding], places: Sequence[Place], shapes: Sequence[Shape]
) -> Iterator[Product]:
    """Yield the matrix products that compute the array in `role`: one, or one for each phase."""
    image, filter, features = places
    (samples, groups, channels, *_), (_, outputs, _, *taps), (_, _, _, *counts) = shapes
    patch_axes = [
        _PatchAxis(x.counts, x.taps, -x.padding, x.stride, x.dilation, x.size) for x in axes
    ]
    batch, pixels, patch = (groups,), (samples, *counts), (channels, *taps)
    if role == FEATURES:
        factors = Factor(filter), _patches(image, patch_axes, taps_first=False)
        yield Product(batch, (outputs,), pixels, patch, *factors, _by_channel(features))
    elif role == FILTER:
        factors = Factor(_by_channel(features)), _patches(image, patch_axes, taps_first=True)
        yield Product(batch, (outputs,), patch, pixels, *factors, filter)
    else:
        group, output, channel, *strides = filter.strides
        for phase in itertools.product(*map(_phases, axes)):
            firsts, chosen, patch_axes = map(list, zip(*phase))
            walk = (group, channel, output, *(t.step * s for t, s in zip(chosen, strides)))
            yield Product(
                batch,
                (channels,),
                (samples, *(along.positions for along in patch_axes)),
                (outputs, *map(len, chosen)),
                Factor(_shifted(filter, walk, _dot([t.start for t in chosen], strides))),
                _patches(features, patch_axes, taps_first=False),
                _by_channel(image, [axis.stride for axis in axes], firsts),
            )


CONVOLUTION = _Convolution()


@lru_cache(CACHE_SIZE)
def _op_of(
    role: int, a: Layout, b: Layout, axes: tuple[Sliding, ...], derivatives: Derivatives
) -> Op[ConvolutionParams]:
    return CONVOLUTION.op((a, b), ConvolutionParams(role, axes, derivatives))


def convolution(
    role: int, a: Value, b: Value, axes: tuple[Sliding, ...], derivatives: Derivatives = ORDINARY
) -> Value:
    """Compute the array in `role` from the other two, which have one real dtype.

    The result has the dtype in which their products are summed.
    """
    if not a.size or not b.size:
        shape = _shapes(role, a.shape, b.shape, axes)[role]
        return fill(
            shape, -0.0 if derivatives.result else 0, accumulator(a.dtype), stream_for([a, b])
        )
    return apply_bounded(_op_of(role, a._layout, b._layout, axes, derivatives), (a, b))
