"""Strided layouts and their algebra. Strides and offsets count elements, not bytes."""

import weakref
from collections.abc import Iterable, Sequence
from functools import lru_cache

from wgarray._dtypes import ON_DEVICE, DType, kind_of
from wgarray._locks import new_lock
from wgarray._types import HostArray

Shape = tuple[int, ...]

CACHE_SIZE = 4096  # the most entries in each cache of layouts, operations and kernels


class Layout:
    """A shape, strides and a dtype. With an offset, it says where a view's elements are.

    Layouts are interned: build them with `strided` or `dense`, and compare them with `is`.
    The offset is kept apart so that a loop over rows meets the same layout in every pass.

    Attributes:
        kind: The letter of the dtype's family, kept here for the paths that every call takes.
        contiguous: Whether the elements lie in C order with no gaps.
        low: The position of the lowest element, relative to the first. It is zero or negative.
        high: The position of the highest element, relative to the first.
    """

    __slots__ = (
        "__weakref__", "contiguous", "dtype", "high", "kind", "low", "nbytes", "shape", "size",
        "strides",
    )  # fmt: skip

    def __init__(self, shape: Shape, strides: Shape, dtype: DType) -> None:
        self.shape = shape
        self.strides = strides
        self.dtype = dtype
        self.kind = kind_of(dtype)
        count, low, high, contiguous = 1, 0, 0, True
        for axis in range(len(shape) - 1, -1, -1):  # `is_contiguous` and `extent`, in one pass
            size, stride = shape[axis], strides[axis]
            if size != 1:
                contiguous = contiguous and stride == count
                count *= size
                if stride < 0:
                    low += stride * (size - 1)
                else:
                    high += stride * (size - 1)
        self.size, self.low, self.high = count, low, high
        self.nbytes = count * dtype.itemsize
        self.contiguous = contiguous or not count

    def __reduce__(self) -> tuple[object, ...]:
        return strided, (self.shape, self.strides, self.dtype)

    def __repr__(self) -> str:
        return f"Layout({self.shape}, {self.strides}, {self.dtype})"


class _LiveLayouts(dict[tuple[Shape, Shape, DType], "weakref.ref[Layout]"]):
    """A weak reference to each layout. Sweeping out the dead costs less than a finaliser each."""

    sweep_at = CACHE_SIZE

    def sweep(self) -> None:
        for key, reference in self.copy().items():
            if reference() is None and self.get(key) is reference:  # a handler may have renewed it
                self.pop(key, None)
        self.sweep_at = len(self) + max(len(self) // 8, CACHE_SIZE)


_interned = _LiveLayouts()
_interning = new_lock()  # a signal handler may make a layout too


@lru_cache(CACHE_SIZE)
def strided(shape: Shape, strides: Shape, dtype: DType) -> Layout:
    """Return the interned layout with a shape, strides and a dtype."""
    key, layout = (shape, strides, dtype), Layout(shape, strides, dtype)
    reference = weakref.ref(layout)
    with _interning:
        found = _interned.setdefault(key, reference)()
        if found is None:
            found, _interned[key] = layout, reference
        if len(_interned) > _interned.sweep_at:
            _interned.sweep()
    return found


@lru_cache(CACHE_SIZE)
def dense(shape: Shape, dtype: DType) -> Layout:
    """Return the C-order layout of a shape."""
    return strided(shape, dense_strides(shape), dtype)


def dense_like(host: HostArray) -> Layout:
    """Return the C-order layout with the shape and dtype of a NumPy array."""
    return dense(host.shape, ON_DEVICE[host.dtype])


def dense_strides(shape: Shape) -> Shape:
    """Return the strides of a C-order array."""
    strides: Shape = ()
    step = 1
    for size in reversed(shape):
        strides = (step, *strides)
        step *= size or 1
    return strides


def moving_strides(layout: Layout) -> Shape:
    """Return the strides with zero for each axis of length one, so that equal walks are equal."""
    if layout.size and 1 not in layout.shape:
        return layout.strides
    return tuple([stride if size > 1 else 0 for size, stride in zip(layout.shape, layout.strides)])


def is_contiguous(shape: Shape, strides: Shape) -> bool:
    """Return whether the elements lie in C order with no gaps."""
    step = 1
    for size, stride in zip(reversed(shape), reversed(strides)):
        if size != 1 and stride != step:
            return 0 in shape
        step *= size
    return True


def extent(shape: Iterable[int], strides: Iterable[int]) -> tuple[int, int]:
    """Return the lowest and highest positions of a view, relative to the first element."""
    low = high = 0
    for size, stride in zip(shape, strides):
        if stride < 0:
            low += stride * (size - 1)
        else:
            high += stride * (size - 1)
    return low, high


@lru_cache(CACHE_SIZE)
def is_injective(shape: Shape, strides: Shape) -> bool:
    """Return True only if no two elements share a position. False may mean that it is unknown."""
    reach = 0
    for stride, size in sorted((abs(s), n) for n, s in zip(shape, strides) if n > 1):
        if stride <= reach:
            return False
        reach += stride * (size - 1)
    return True


@lru_cache(CACHE_SIZE)
def permute(layout: Layout, axes: Shape) -> Layout:
    """Return the layout that has the given axes, in that order."""
    shape, strides = layout.shape, layout.strides
    return strided(tuple([shape[i] for i in axes]), tuple([strides[i] for i in axes]), layout.dtype)


@lru_cache(CACHE_SIZE)
def unsqueeze(layout: Layout, axes: Shape) -> Layout:
    """Add axes of length one; `axes` are their places in the result."""
    shape, strides = list(layout.shape), list(layout.strides)
    for axis in sorted(axes):
        strides.insert(axis, strides[axis] * shape[axis] if axis < len(shape) else 1)
        shape.insert(axis, 1)
    return strided(tuple(shape), tuple(strides), layout.dtype)


def broadcast_shapes(shapes: Sequence[Shape]) -> Shape:
    """Return the shape to which some shapes broadcast, or raise NumPy's ValueError."""
    if shapes and shapes.count(shapes[0]) == len(shapes):
        return tuple(shapes[0])
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = size
            elif size not in (1, result[axis]):
                listed = " ".join(map(format_shape, shapes))
                raise ValueError(f"operands could not be broadcast together with shapes {listed}")
    return tuple(result)


def format_shape(shape: Shape) -> str:
    """Write a shape as NumPy's error messages do."""
    return str(shape).replace(" ", "")


@lru_cache(CACHE_SIZE)
def broadcast(layout: Layout, shape: Shape) -> Layout | None:
    """Stretch a layout to `shape`, or return None if the rules of broadcasting forbid it."""
    extra = len(shape) - len(layout.shape)
    if extra < 0:
        return None
    strides = [0] * extra
    for size, stride, wanted in zip(layout.shape, layout.strides, shape[extra:]):
        if size not in (1, wanted):
            return None
        strides.append(stride if size == wanted else 0)
    return strided(shape, tuple(strides), layout.dtype)


def walk(layout: Layout, loop: Shape) -> Shape:
    """Return the strides with which a loop reads a layout that broadcasts to its shape."""
    return (0,) * (len(loop) - len(layout.shape)) + moving_strides(layout)


def collapse(shape: Shape, strides: Sequence[Shape]) -> tuple[Shape, list[Shape]]:
    """Drop axes of length one, and join neighbours that every stride vector walks as one."""
    sizes: list[int] = []
    kept: list[int] = []
    for axis, size in enumerate(shape):
        if size == 1:
            continue
        if kept and all(s[kept[-1]] == s[axis] * size for s in strides):
            sizes[-1] *= size
            kept[-1] = axis
        else:
            sizes.append(size)
            kept.append(axis)
    return tuple(sizes), [tuple(s[axis] for axis in kept) for s in strides]


@lru_cache(CACHE_SIZE)
def reshape(layout: Layout, shape: Shape) -> Layout | None:
    """Return a layout of the same elements under another shape, or None if that needs a copy."""
    if layout.contiguous:
        return dense(shape, layout.dtype)
    sizes, (steps,) = collapse(layout.shape, [layout.strides])
    runs = list(zip(sizes, steps))
    strides = []
    left = step = 1
    for size in reversed(shape):
        if left == 1 and size > 1:
            left, step = runs.pop()
        if left % size:
            return None
        strides.append(step)
        left, step = left // size, step * size
    return strided(shape, tuple(reversed(strides)), layout.dtype)


def _digits(position: int, shape: Shape) -> list[int]:
    """Return the coordinates of a position in a C-order array."""
    digits = []
    for size in reversed(shape):
        position, digit = divmod(position, size)
        digits.append(digit)
    return digits[::-1]


@lru_cache(CACHE_SIZE)
def compose(
    loop: Shape, outer: Shape, offset: int, shape: Shape, inner: Shape
) -> tuple[Shape, int] | None:
    """Compose two strided reads, to see through a value that is never stored.

    A loop reads a C-order value of `shape` with strides `outer` from `offset`, and the value
    reads its own operand with strides `inner`. Return the strides and the offset with which the
    loop reads that operand, or None if no strides do it: a step of the loop would carry from
    one axis of `shape` into another.
    """
    shape, (inner,) = collapse(shape, [inner])
    first = _digits(offset, shape)
    low, high = list(first), list(first)
    strides = []
    for size, stride in zip(loop, outer):
        step = 0
        if size > 1 and stride:
            for axis, digit in enumerate(_digits(offset + stride, shape)):
                change = digit - first[axis]
                (high if change > 0 else low)[axis] += change * (size - 1)
                step += change * inner[axis]
        strides.append(step)
    if any(a < 0 or b >= size for a, b, size in zip(low, high, shape)):
        return None
    return tuple(strides), sum(digit * stride for digit, stride in zip(first, inner))


@lru_cache(CACHE_SIZE)
def disjoint(a: Layout, b: Layout, distance: int) -> bool:
    """Return True only if two views, `b` starting `distance` bytes after `a`, share no byte."""

    def span(layout: Layout, period: int) -> tuple[int, int]:
        """Return the range of bytes in a view, leaving out axes that step by whole periods."""
        width = layout.dtype.itemsize
        steps = [0 if period and s * width % period == 0 else s * width for s in layout.strides]
        low, high = extent(layout.shape, steps)
        return low, high + width

    (a_start, a_end), (b_start, b_end) = span(a, 0), span(b, 0)
    if a_end <= b_start + distance or b_end + distance <= a_start:
        return True
    for period in {abs(s) * x.dtype.itemsize for x in (a, b) for s in x.strides if s}:
        (a_start, a_end), (b_start, b_end) = span(a, period), span(b, period)
        gap = (b_start + distance - a_start) % period
        if a_end - a_start <= gap <= period - (b_end - b_start):
            return True
    return False
