"""`einsum`: operands are contracted in pairs, as matrix products where that reuses their data."""

import math
import sys
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy

from wgarray._array import core
from wgarray._array.convert import HostOnly, all_to_device, convert, device_dtype
from wgarray._array.core import Array
from wgarray._array.dispatch import implements
from wgarray._core.value import Value
from wgarray._dtypes import FLOAT16, FLOAT32, DType
from wgarray._layouts import CACHE_SIZE, Shape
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
from wgarray._primitives import views
from wgarray._primitives.elementwise import MathValue, cast, copy
from wgarray._primitives.matmul import matmul
from wgarray._primitives.reduce import SUM, reduce

EXHAUSTIVE_OPERANDS = 5  # trying every order takes 2 ms for this many, and 30 ms for one more


class _Factor(NamedTuple):
    """A value with a different label for each axis."""

    value: Value
    labels: Labels

    def seen_as(self, labels: Sequence[int]) -> Value:
        """A view with these axes. Those that it lacks have length one."""
        own = dict(zip(self.labels, zip(self.value.shape, self.value._layout.strides)))
        axes = [own.get(label, (1, 0)) for label in labels]
        return views.restride(self.value, tuple(n for n, _ in axes), tuple(s for _, s in axes))


def _diagonal(x: Value, labels: Labels) -> _Factor:
    """The view along which the axes that share a label move together."""
    sizes: dict[int, int] = {}
    strides = dict.fromkeys(labels, 0)
    for label, size, stride in zip(labels, x.shape, x._layout.strides):
        if sizes.setdefault(label, size) != size:
            raise ValueError(
                f"dimensions for collapsing index {LETTERS[label]!r} don't match "
                f"({sizes[label]} != {size})"
            )
        strides[label] += stride
    return _Factor(views.restride(x, tuple(sizes.values()), tuple(strides.values())), tuple(sizes))


def _sizes(factors: Sequence[_Factor]) -> dict[int, int]:
    sizes: dict[int, int] = {}
    for value, labels in factors:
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


def _squeezed(x: _Factor) -> _Factor:
    """Without its axes of length one, no label broadcasts any more."""
    labels = tuple(label for label, size in zip(x.labels, x.value.shape) if size != 1)
    return _Factor(x.seen_as(labels), labels)


def _summed(x: _Factor, wanted: Collection[int]) -> _Factor:
    axes = tuple(axis for axis, label in enumerate(x.labels) if label not in wanted)
    if not axes:
        return x
    return _Factor(reduce(SUM, x.value, axes), tuple(k for k in x.labels if k in wanted))


def _contracted(a: _Factor, b: _Factor, wanted: set[int], sizes: dict[int, int]) -> _Factor:
    a, b = _summed(a, wanted.union(b.labels)), _summed(b, wanted.union(a.labels))
    if a.value.size < b.value.size:  # the larger one decides the order of the axes
        a, b = b, a
    rows = [k for k in a.labels if k not in b.labels]
    columns = [k for k in b.labels if k not in a.labels]
    inner = [k for k in a.labels if k not in wanted]
    if not (rows and columns and inner):  # this fuses, and needs no reshaped copy
        labels = (*a.labels, *columns)
        return _summed(_Factor(MathValue.of(a.seen_as(labels)) * b.seen_as(labels), labels), wanted)
    batch = [k for k in a.labels if k in b.labels and k in wanted]

    def matrices(x: _Factor, *groups: list[int]) -> Value:
        shape = tuple(math.prod(sizes[k] for k in group) for group in groups)
        moved = x.seen_as([*batch, *groups[0], *groups[1]])
        return views.reshape(moved, moved.shape[: len(batch)] + shape)

    labels = (*batch, *rows, *columns)
    found = matmul(matrices(a, rows, inner), matrices(b, inner, columns))
    return _Factor(views.reshape(found, tuple(sizes[k] for k in labels)), labels)


@lru_cache(CACHE_SIZE)
def _search(terms: tuple[tuple[Labels, Shape], ...], output: Labels, method: Any) -> list[Any]:
    """The order depends on shapes alone, so NumPy finds it. Labels are numbered afresh."""
    used = sorted({label for labels, _ in terms for label in labels})
    if len(used) > len(LETTERS):
        raise HostOnly
    arguments: list[Any] = []
    for labels, shape in terms:
        arguments += numpy.broadcast_to(False, shape), [used.index(k) for k in labels]
    wanted = [used.index(k) for k in output if k in used]
    return numpy.einsum_path(*arguments, wanted, optimize=list(method))[0][1:]


def _path(factors: Sequence[_Factor], output: Labels, optimize: Any) -> Sequence[Sequence[int]]:
    """For each step, the operands that it removes. Its result joins the end of the list."""
    if optimize is None or isinstance(optimize, bool):
        optimize = "optimal" if len(factors) <= EXHAUSTIVE_OPERANDS else "greedy"
    if isinstance(optimize, str):
        if len(factors) <= 2:
            return [range(len(factors))]
        optimize = (optimize, sys.maxsize)  # the default limit on memory can forbid every pair
    terms = tuple((x.labels, x.value.shape) for x in factors)
    return _search(terms, output, tuple(tuple(x) if type(x) is list else x for x in optimize))


def _evaluate(factors: list[_Factor], output: Labels, optimize: Any) -> Value:
    sizes, pending = _sizes(factors), list(map(_squeezed, factors))
    for step in _path(pending, output, optimize):
        found, *others = [pending.pop(place) for place in sorted(step, reverse=True)]
        while others:
            other = others.pop()
            wanted = set(output).union(*(x.labels for x in pending + others))
            found = _contracted(found, other, wanted, sizes)
        pending.append(found)
    (found,) = pending
    return _summed(found, output).seen_as(output)


def _working_dtype(operands: Sequence[Array], out: Array | None, dtype: Any, casting: Any) -> DType:
    given = [x.dtype for x in (*operands, out) if x is not None]
    work = device_dtype(numpy.result_type(*given) if dtype is None else dtype)
    for source in given:
        require_cast(source, work, casting)
    if out is not None:
        require_cast(work, out.dtype, casting)
    return work


@implements(numpy.einsum)
def einsum(
    *operands: Any,
    out: Any = None,
    optimize: Any = False,
    dtype: Any = None,
    order: Any = "K",
    casting: Any = "safe",
) -> Any:
    """Einstein summation. It picks a cheap order of contraction even without `optimize`."""
    text, given = einsum_subscripts.separate(operands)
    out, arrays, fortran = device_output(out), all_to_device(given), is_fortran(order)
    inputs, output = einsum_subscripts.parse(
        text, tuple(x.ndim for x in arrays), optimize is not False
    )
    if len(arrays) == 1 and out is None and set(inputs[0]) == set(output):
        # As in NumPy, a view is given whatever dtype and order were asked for.
        seen = _diagonal(arrays[0], inputs[0]).seen_as(output)
        return core.view(arrays[0], seen) if output else core.result(copy(seen))
    work = _working_dtype(arrays, out, dtype, casting)
    wide = FLOAT32 if work == FLOAT16 else work
    factors = [_diagonal(cast(convert(x, work), wide), own) for x, own in zip(arrays, inputs)]
    found = cast(_evaluate(factors, output, optimize), work)
    if out is None:
        return core.result(from_data.copy(core.wrap(found), "F" if fortran else "C"))
    if out.ndim != found.ndim:
        raise ValueError(f"the output has {out.ndim} dimension(s), but the result has {found.ndim}")
    return deliver(views.broadcast(found, out.shape), out)


@implements(numpy.einsum_path)
def einsum_path(*operands: Any, optimize: Any = "greedy", einsum_call: Any = False) -> Any:
    """NumPy's order of contraction and its report, from the shapes alone."""
    text, given = einsum_subscripts.separate(operands)
    found = numpy.einsum_path(
        text, *map(host_like, given), optimize=optimize, einsum_call=einsum_call
    )
    return (all_to_device(given), *found[1:]) if einsum_call else found
