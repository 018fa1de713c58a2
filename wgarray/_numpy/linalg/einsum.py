"""`einsum`, which contracts its operands in pairs, and `einsum_path`.

A pair is contracted by a matrix product if that reuses its data, and otherwise by an elementwise
product that fuses into a sum.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy

from wgarray._array import core
from wgarray._array.convert import HostOnly, all_to_device, convert, device_dtype
from wgarray._array.core import Array
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._core.value import Value
from wgarray._dtypes import FLOAT16, FLOAT32, DType
from wgarray._layouts import CACHE_SIZE, Shape
from wgarray._numpy.arguments.aliases import AnyArray
from wgarray._numpy.arguments.common import (
    deliver,
    device_output,
    host_like,
    is_fortran,
    require_cast,
)
from wgarray._numpy.creation import from_data
from wgarray._numpy.linalg import einsum_subscripts
from wgarray._numpy.linalg.einsum_subscripts import LETTERS, Labels
from wgarray._numpy.linalg.placement import placed_matmul
from wgarray._numpy.linalg.products import contraction
from wgarray._primitives import views
from wgarray._primitives.elementwise import MathValue, cast, copy
from wgarray._primitives.reduce import SUM, reduce
from wgarray._types import ArrayLike, Casting, DTypeLike, Order

# The subscripts as a string, an operand, or the subscripts of one array as a list of integers
# and `...`.
EinsumArgument: TypeAlias = str | ArrayLike | Sequence[object]
# A flag, the name of a search, a name with a memory limit, or a path from `einsum_path`.
Optimize: TypeAlias = bool | str | Sequence[object] | None

# Every order is tried for up to this many operands. That takes 2 ms, and 30 ms for one more.
EXHAUSTIVE_OPERANDS = 5


class _Labelled(NamedTuple):
    """An operand or a partial result, with a different label for each of its axes."""

    value: Value
    labels: Labels

    def seen_as(self, labels: Sequence[int]) -> Value:
        """Return a view with an axis for each of `labels`. One that it lacks has length one."""
        own = dict(zip(self.labels, zip(self.value.shape, self.value._layout.strides)))
        axes = [own.get(label, (1, 0)) for label in labels]
        return views.restride(self.value, tuple(n for n, _ in axes), tuple(s for _, s in axes))


def _diagonal(x: Value, labels: Labels) -> _Labelled:
    """Return a view of `x` in which the axes that share a label are merged into their diagonal."""
    sizes: dict[int, int] = {}
    strides = dict.fromkeys(labels, 0)
    for label, size, stride in zip(labels, x.shape, x._layout.strides):
        if sizes.setdefault(label, size) != size:
            raise ValueError(
                f"dimensions for collapsing index {LETTERS[label]!r} don't match "
                f"({sizes[label]} != {size})"
            )
        strides[label] += stride
    return _Labelled(
        views.restride(x, tuple(sizes.values()), tuple(strides.values())), tuple(sizes)
    )


def _sizes(labelled: Sequence[_Labelled]) -> dict[int, int]:
    """Return the length of each label's axes after broadcasting, or raise ValueError."""
    sizes: dict[int, int] = {}
    for value, labels in labelled:
        for label, size in zip(labels, value.shape):
            if sizes.get(label, 1) == 1:
                sizes[label] = size
            elif size not in (1, sizes[label]):
                name = "..." if label < 0 else LETTERS[label]
                raise ValueError(
                    f"operands could not be broadcast together: {name!r} has lengths "
                    f"{sizes[label]} and {size}"
                )
    return sizes


def _squeezed(x: _Labelled) -> _Labelled:
    """Return `x` without its axes of length one, so that none of its labels broadcasts."""
    labels = tuple(label for label, size in zip(x.labels, x.value.shape) if size != 1)
    return _Labelled(x.seen_as(labels), labels)


def _summed(x: _Labelled, wanted: Collection[int]) -> _Labelled:
    """Return `x` summed over the axes whose labels are not `wanted`."""
    axes = tuple(axis for axis, label in enumerate(x.labels) if label not in wanted)
    if not axes:
        return x
    return _Labelled(reduce(SUM, x.value, axes), tuple(k for k in x.labels if k in wanted))


def _contracted(a: _Labelled, b: _Labelled, wanted: set[int], sizes: dict[int, int]) -> _Labelled:
    """Return the product of two operands, summed over the labels that are not `wanted`."""
    a, b = _summed(a, wanted.union(b.labels)), _summed(b, wanted.union(a.labels))
    if a.value.size < b.value.size:  # the larger one decides the order of the axes
        a, b = b, a
    rows = [k for k in a.labels if k not in b.labels]
    columns = [k for k in b.labels if k not in a.labels]
    inner = [k for k in a.labels if k not in wanted]
    if not (rows and columns and inner):  # this fuses, and needs no reshaped copy
        labels = (*a.labels, *columns)
        return _summed(
            _Labelled(MathValue.of(a.seen_as(labels)) * b.seen_as(labels), labels), wanted
        )
    batch = [k for k in a.labels if k in b.labels and k in wanted]

    def matrices(x: _Labelled, *groups: list[int]) -> Value:
        shape = tuple(math.prod(sizes[k] for k in group) for group in groups)
        moved = x.seen_as([*batch, *groups[0], *groups[1]])
        return views.reshape(moved, moved.shape[: len(batch)] + shape)

    labels = (*batch, *rows, *columns)
    if batch:
        found = placed_matmul(matrices(a, rows, inner), matrices(b, inner, columns))
    else:
        left, right = a.seen_as(rows + inner), b.seen_as(inner + columns)
        found = contraction(left, right, len(inner), left.dtype)
    return _Labelled(views.reshape(found, tuple(sizes[k] for k in labels)), labels)


@lru_cache(CACHE_SIZE)
def _search_path(
    terms: tuple[tuple[Labels, Shape], ...], output: Labels, method: tuple[object, ...]
) -> list[Sequence[int]]:
    """Return NumPy's order of contraction for operands with these labels and shapes.

    `method` is the `optimize` argument as a tuple. The labels are renumbered from 0, since NumPy
    takes no negative ones.
    """
    used = sorted({label for labels, _ in terms for label in labels})
    if len(used) > len(LETTERS):
        raise HostOnly
    arguments: list[Any] = []
    for labels, shape in terms:
        arguments += numpy.broadcast_to(False, shape), [used.index(k) for k in labels]
    wanted = [used.index(k) for k in output if k in used]
    return numpy.einsum_path(*arguments, wanted, optimize=list(method))[0][1:]


def _path(labelled: Sequence[_Labelled], output: Labels, optimize: Any) -> Sequence[Sequence[int]]:
    """Return the order of contraction, as the positions of the operands that each step removes.

    The result of a step joins the end of the list of operands, as in `numpy.einsum_path`.
    """
    if optimize is None or isinstance(optimize, bool):
        optimize = "optimal" if len(labelled) <= EXHAUSTIVE_OPERANDS else "greedy"
    if isinstance(optimize, str):
        if len(labelled) <= 2:
            return [range(len(labelled))]
        optimize = (optimize, sys.maxsize)  # the default limit on memory can forbid every pair
    terms = tuple((x.labels, x.value.shape) for x in labelled)
    return _search_path(terms, output, tuple(tuple(x) if type(x) is list else x for x in optimize))


def _evaluate(labelled: list[_Labelled], output: Labels, optimize: Optimize) -> Value:
    """Contract all the operands, and return a value with an axis for each label of `output`."""
    sizes, pending = _sizes(labelled), list(map(_squeezed, labelled))
    for step in _path(pending, output, optimize):
        found, *others = [pending.pop(place) for place in sorted(step, reverse=True)]
        while others:
            other = others.pop()
            wanted = set(output).union(*(x.labels for x in pending + others))
            found = _contracted(found, other, wanted, sizes)
        pending.append(found)
    (found,) = pending
    return _summed(found, output).seen_as(output)


def _working_dtype(
    operands: Sequence[Array], out: Array | None, dtype: DTypeLike | None, casting: Casting
) -> DType:
    """Return the dtype to compute in, and check that `casting` allows the casts to and from it."""
    given = [x.dtype for x in (*operands, out) if x is not None]
    work = device_dtype(numpy.result_type(*given) if dtype is None else dtype)
    for source in given:
        require_cast(source, work, casting)
    if out is not None:
        require_cast(work, out.dtype, casting)
    return work


@implements(numpy.einsum)
def einsum(
    *operands: EinsumArgument,
    out: AnyArray | None = None,
    optimize: Optimize = False,
    dtype: DTypeLike | None = None,
    order: Order = "K",
    casting: Casting = "safe",
) -> ndarray:
    """Return the sums of products that subscripts in Einstein's notation describe.

    The operands are always contracted in pairs, in a cheap order, even if `optimize` is false. The
    terms are added in another order than in NumPy, so the last bits may differ. A new result is in
    C order unless `order` is "F".
    """
    text, given = einsum_subscripts.separate(operands)
    out, arrays, fortran = device_output(out), all_to_device(given), is_fortran(order)
    inputs, output = einsum_subscripts.parse(
        text, tuple(x.ndim for x in arrays), optimize is not False
    )
    if len(arrays) == 1 and out is None and set(inputs[0]) == set(output):
        # As in NumPy, a view is given whatever dtype and order were asked for.
        numpy.can_cast(arrays[0].dtype, numpy.dtype(dtype), casting)  # this checks their names
        seen = _diagonal(arrays[0], inputs[0]).seen_as(output)
        is_view = output and arrays[0] is given[0]
        return core.view(arrays[0], seen) if is_view else core.result(copy(seen))
    is_paired = optimize is not False and len(arrays) > 1  # NumPy then casts only the result
    work = _working_dtype(arrays, None if is_paired else out, dtype, casting)
    if is_paired and out is not None and not numpy.can_cast(work, out.dtype, casting):
        # Whether NumPy allows this depends on how it contracts the last pair, so it is asked.
        small = [numpy.zeros([min(n, 2) for n in x.shape], x.dtype) for x in (out, *arrays)]
        keywords: dict[str, Any] = {} if casting == "safe" else {"casting": casting}
        keywords |= {"optimize": optimize, "dtype": dtype}
        numpy.einsum(text, *small[1:], out=small[0], **keywords)
    wide = FLOAT32 if work == FLOAT16 else work
    labelled = [_diagonal(cast(convert(x, work), wide), own) for x, own in zip(arrays, inputs)]
    found = cast(_evaluate(labelled, output, optimize), work)
    if out is None:
        return core.result(from_data.copy(core.wrap(found), "F" if fortran else "C"))
    if out.ndim != found.ndim:
        raise ValueError(f"the output has {out.ndim} dimension(s), but the result has {found.ndim}")
    return deliver(views.broadcast(found, out.shape), out)


@implements(numpy.einsum_path)
def einsum_path(
    *operands: EinsumArgument, optimize: Optimize = "greedy", einsum_call: bool = False
) -> tuple[list[Any], Any]:
    """Return an order of contraction for `einsum`, and a printable report on its cost.

    NumPy finds the order from the shapes alone, so no values are read.
    """
    text, given = einsum_subscripts.separate(operands)
    search: Callable[..., Any] = numpy.einsum_path  # NumPy's types refuse a true `einsum_call`
    found = search(text, *map(host_like, given), optimize=optimize, einsum_call=einsum_call)
    if einsum_call:
        found = (all_to_device(given), *found[1:])
    return found
