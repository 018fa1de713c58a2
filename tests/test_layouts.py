"""The algebra of strides, against brute force."""

import math

import numpy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from wgarray import _layouts
from wgarray._dtypes import INT64

pytestmark = pytest.mark.native_only

shapes = arrays.array_shapes(min_dims=1, max_dims=3, max_side=6)


@st.composite
def views(draw, shape):
    """Draw a view of arange(size), whose elements are their own positions."""
    x = numpy.arange(math.prod(shape))
    x = x.reshape(draw(st.sampled_from([shape, shape[::-1], (-1,)])))
    x = x[tuple(draw(st.slices(n).filter(lambda s, n=n: len(range(n)[s]))) for n in x.shape)]
    return x.transpose(draw(st.permutations(range(x.ndim))))


def layout_of(x):
    return _layouts.strided(x.shape, tuple(stride // 8 for stride in x.strides), INT64)


def positions(shape, strides, offset):
    return offset + sum(i * stride for i, stride in zip(numpy.indices(shape), strides))


@settings(max_examples=300)
@given(shapes.flatmap(views), st.data())
def test_reshape_is_a_view_exactly_when_numpy_s_is(x, data):
    first = data.draw(st.sampled_from([n for n in range(1, x.size + 1) if x.size % n == 0]))
    shape = (first, 1, x.size // first)
    layout = _layouts.reshape(layout_of(x), shape)
    assert (layout is not None) == numpy.shares_memory(x.reshape(shape), x)
    if layout is not None:
        assert (positions(shape, layout.strides, x.flat[0]) == x.reshape(shape)).all()


@settings(max_examples=300)
@given(shapes.flatmap(views), st.data())
def test_composed_strides_reach_the_same_elements(inner, data):
    outer = data.draw(views(inner.shape))
    strides = (layout_of(x).strides for x in (outer, inner))
    found = _layouts.compose(
        outer.shape, next(strides), int(outer.flat[0]), inner.shape, next(strides)
    )
    assert found is not None or not inner.flags.c_contiguous
    if found is not None:
        reached = positions(outer.shape, found[0], found[1] + inner.flat[0])
        assert (reached == inner.ravel()[outer]).all()


@settings(max_examples=300)
@given(shapes.flatmap(lambda shape: st.tuples(views(shape), views(shape))))
def test_disjoint_is_never_wrong(pair):
    a, b = pair
    assert _layouts.is_injective(a.shape, layout_of(a).strides)
    if _layouts.disjoint(layout_of(a), layout_of(b), 8 * int(b.flat[0] - a.flat[0])):
        assert not set(a.flat) & set(b.flat)


def test_interleaved_views_are_seen_to_be_disjoint():
    x = numpy.arange(48).reshape(6, 8)
    for a, b in [(x[:, 1], x[:, 2]), (x[:, :3], x[:, 3:]), (x[::2], x[1::2]), (x[0], x[1])]:
        assert _layouts.disjoint(layout_of(a), layout_of(b), 8 * int(b.flat[0] - a.flat[0]))
    assert not _layouts.is_injective((3, 3), (1, 2))
