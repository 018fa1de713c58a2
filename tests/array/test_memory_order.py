"""Ufuncs, copies and blank arrays lie in memory as NumPy's do, on either side."""

import copy
import pickle

import numpy as np
import pytest
from placements import placement
from support import assert_same, counted

import wgarray as wg

VIEWS = {
    "plain": lambda xp, a: a,
    "transposed": lambda xp, a: a.T,
    "rotated": lambda xp, a: a.transpose(1, 2, 0),
    "with gaps": lambda xp, a: a.transpose(2, 0, 1)[::-2, :, 1:],
    "with a short axis": lambda xp, a: a.T[:, :1],
    "broadcast": lambda xp, a: xp.broadcast_to(a[0].T[:, None], (4, 2, 3)),
}
CALLS = {
    "unary": lambda xp, a: -a,
    "with a number": lambda xp, a: 2 * a,
    "with itself": lambda xp, a: a > a,
    "with C order": lambda xp, a: a + a.copy(),
    "with a vector": lambda xp, a: a[0, 0] + a,
    "with a matrix": lambda xp, a: a[0] + a.copy("F"),
    "two results": lambda xp, a: xp.frexp(a)[1],
    "ufunc in C": lambda xp, a: xp.negative(a, order="C"),
    "ufunc in F": lambda xp, a: xp.negative(a, order="F"),
    "ufunc in A": lambda xp, a: xp.negative(a, order="A"),
    "array": lambda xp, a: xp.array(a),
    "array in A": lambda xp, a: xp.array(a, order="A"),
    "asarray with a cast": lambda xp, a: xp.asarray(a, "int32"),
    "astype": lambda xp, a: a.astype("int32"),
    "astype in C": lambda xp, a: a.astype("int32", "C"),
    "function copy": lambda xp, a: xp.copy(a),
    "method copy": lambda xp, a: a.copy(),
    "method copy in K": lambda xp, a: a.copy("K"),
    "copy module": lambda xp, a: copy.deepcopy(a),
    "zeros_like": lambda xp, a: xp.zeros_like(a),
    "ones_like in A": lambda xp, a: xp.ones_like(a, order="A"),
    "full_like": lambda xp, a: xp.full_like(a, a[0]),
    "like, in another shape": lambda xp, a: xp.zeros_like(a, shape=(3, 2, 2)),
    "like, in another rank": lambda xp, a: xp.zeros_like(a, shape=(3, 2)),
}


def assert_same_order(got, want):
    assert_same(got, want)
    moving = [axis for axis, size in enumerate(want.shape) if size > 1]
    assert [got.strides[n] for n in moving] == [want.strides[n] for n in moving]
    assert (got.flags.c_contiguous, got.flags.f_contiguous) == (
        want.flags.c_contiguous,
        want.flags.f_contiguous,
    )


@pytest.mark.parametrize("where", ["auto", "device"])
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_results_inherit_the_order_of_their_operands(view, where):
    host = np.arange(24, dtype="float32").reshape(2, 3, 4)
    with placement(where):
        for call in CALLS.values():
            for _ in range(2):  # the second call of a ufunc takes its shortcut
                got = call(wg, view(wg, wg.array(host)))
                assert_same_order(got, call(np, view(np, host)))


@pytest.mark.parametrize("where", ["auto", "device"])
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_numpy_array_passes_its_order_on(view, where):
    host = view(np, np.arange(24, dtype="float32").reshape(2, 3, 4))
    with placement(where):
        for call in (lambda xp: xp.array(host), lambda xp: xp.zeros_like(host)):
            assert_same_order(call(wg), call(np))
        assert_same_order(wg.negative(host), np.negative(host))


def test_a_result_of_the_host_keeps_its_order_on_the_device():
    host = np.arange(24, dtype="float32").reshape(2, 3, 4)
    with placement("auto"):
        x = wg.array(host).transpose(1, 2, 0) * 2
    assert_same_order(-x, -(host.transpose(1, 2, 0) * 2))


def test_values_and_aliasing_show_the_order():
    x = wg.arange(6.0).reshape(2, 3).T * 2
    assert x.ravel("K").tolist() == [0, 2, 4, 6, 8, 10]
    x.ravel()[0] = 7  # this is a copy
    x.T.ravel()[1] = 9  # and this is a view
    assert x.tolist() == [[0, 6], [9, 8], [4, 10]]
    assert x.tobytes("A") == np.array([0, 9, 4, 6, 8, 10.0]).tobytes()


def test_a_pickle_keeps_fortran_order():
    x = wg.arange(6.0).reshape(2, 3).T
    assert_same_order(pickle.loads(pickle.dumps(x)), np.arange(6.0).reshape(2, 3).T)


def test_a_copy_in_the_same_order_moves_nothing():
    x = wg.array(np.ones((3, 4), "float32")).T
    with counted() as counts:
        assert wg.array(x).tolist() == [[1] * 3] * 4
    assert counts["dispatches"] == 0
