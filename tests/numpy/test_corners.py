"""Rare arguments and dtypes, each compared with NumPy under both placements."""

import inspect
import warnings

import numpy
import pytest
from placements import placement
from support import assert_same, check

import wgarray as wg

GRID = numpy.arange(1.0, 7).reshape(2, 3)


@pytest.fixture(autouse=True, params=["device", "auto"])
def side(request):
    with placement(request.param):
        yield


@pytest.mark.parametrize("name", ["percentile", "quantile", "nanpercentile", "nanquantile"])
@pytest.mark.parametrize("shape", [(), (1,), (2, 1)])
def test_a_quantile_is_broadcast_into_its_output(name, shape):
    check(lambda np, a: getattr(np, name)(a, 0.5, out=np.empty(shape)), GRID, rtol=1e-12)


@pytest.mark.parametrize("optimize", [False, True, "optimal"])
@pytest.mark.parametrize(("text", "shape"), [("ij,ij->", ()), ("ij,kj->ik", (2, 2))])
def test_einsum_casts_into_a_narrower_output_only_where_numpy_does(text, shape, optimize):
    check(lambda np, a: np.einsum(text, a, a, out=np.zeros(shape, int), optimize=optimize), GRID)


@pytest.mark.parametrize("name", ["nonzero", "flatnonzero", "argwhere", "count_nonzero", "where"])
def test_a_record_is_nonzero_if_any_field_is(name):
    records = numpy.array([(0, 0), (0, 1), (2, 0)], "i1,i8")
    assert numpy.array_equal(getattr(wg, name)(records), getattr(numpy, name)(records))


def test_apply_along_axis_keeps_masks_and_calls_once_for_each_line():
    lines = []

    def masked(line):
        lines.append(line.tolist())
        return numpy.ma.masked_less(line.tolist(), 3)

    found = wg.apply_along_axis(masked, 0, wg.array(GRID))
    assert found.tolist() == [[None, None, 3], [4, 5, 6]]
    assert lines == GRID.T.tolist()


def test_reduce_gives_an_array_for_an_ellipsis():
    check(lambda np, a: np.add.reduce(a, None, out=...), GRID)
    check(lambda np, a: np.subtract.reduce(a[0], out=...), GRID)


def test_a_logical_reduction_fills_an_output_of_numbers():
    check(lambda np, a: np.logical_or.reduce(a, out=np.zeros(3, int)), GRID)
    check(lambda np, a: np.logical_and.accumulate(a, out=np.zeros((2, 3))), GRID)


@pytest.mark.parametrize("zero", [-0.0, complex(-0.0, -0.0)])
def test_a_sum_from_negative_zero_keeps_the_sign(zero):
    terms = numpy.array([[zero, zero], [zero, 0], [1, -1], [zero, 5], [-1, -2]])
    found = wg.sum(wg.array(terms), 1, initial=zero, where=terms != 5)
    assert found.tobytes() == numpy.sum(terms, 1, initial=zero, where=terms != 5).tobytes()


def test_a_window_has_the_precision_of_a_long_length():
    length = numpy.longdouble(4)
    assert wg.hanning(length).dtype == numpy.hanning(length).dtype


def test_an_axis_of_length_one_may_have_any_stride():
    check(lambda np, a: np.lib.stride_tricks.as_strided(a, (1, 3), (5, 16)), GRID)


def test_isclose_warns_of_a_tolerance_that_is_not_finite():
    with pytest.warns(RuntimeWarning, match="not valid"):
        assert_same(wg.isclose(wg.array(GRID), 0, atol=numpy.inf), numpy.ones((2, 3), bool))


@pytest.mark.parametrize("key", [True, False, numpy.array(True), None, (1, ...), (None, 1)])
def test_flat_takes_only_the_indices_of_one_axis(key):
    def write(np, a):
        a.flat[key] = 9
        return a

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        check(lambda np, a: a.flat[key], GRID)
        check(write, GRID)


def test_a_flat_copy_refuses_a_write_that_it_would_lose():
    with pytest.raises(ValueError, match="read-only"):
        numpy.asarray(wg.array(GRID).T.flat)[0] = 0


def test_a_flat_iterator_refuses_deletion():
    with pytest.raises(TypeError):
        del wg.array(GRID).flat[0]


def test_einsum_checks_the_keywords_that_a_view_ignores():
    check(lambda np, a: np.einsum("ij->ji", a, casting="some"), GRID)
    check(lambda np, a: np.einsum("ij->ji", a, dtype="none"), GRID)


def test_einsum_takes_an_array_of_subscripts_beside_a_numpy_array():
    assert wg.einsum(numpy.eye(3), wg.array([0, 0])) == 3


@pytest.mark.parametrize(
    ("kind", "call"),
    [
        ("invalid", lambda np: np.divmod(np.ones(2), np.zeros(2))),
        ("invalid", lambda np: np.add(np.full(2, np.nan), 1, dtype=int, casting="unsafe")),
        ("divide", lambda np: np.floor_divide.reduce(np.array([4, 0]))),
        ("over", lambda np: np.floor_divide.accumulate(np.array([-128, -1], "int8"))),
    ],
)
def test_errstate_sees_errors_that_the_first_result_does_not_show(kind, call):
    for np in (numpy, wg):
        with np.errstate(all="ignore", **{kind: "raise"}), pytest.raises(FloatingPointError):
            call(np)


def test_where_without_out_warns_once():
    x = wg.array(GRID)
    with pytest.warns(UserWarning, match="without 'out'") as seen:
        wg.negative(x, where=x > 2)
    assert len(seen) == 1
    assert wg.negative(x, where=x > 2, out=None)[1].tolist() == [-4, -5, -6]


def test_an_override_finds_its_handler_under_our_ufunc():
    class Handled:
        def __array_ufunc__(self, ufunc, method, *args):
            return {wg.add: method}[ufunc]

    assert wg.add(Handled(), 1) == "__call__"
    assert wg.add.at(Handled(), [0], 1) == "at"
    assert wg.add != numpy.subtract


@pytest.mark.parametrize("name", ["matmul", "vecdot", "matvec", "vecmat"])
def test_a_product_stands_for_numpys_ufunc(name):
    ours, theirs = getattr(wg, name), getattr(numpy, name)
    assert {ours: "found"}[theirs] == "found" and ours != numpy.add
    assert (ours.signature, ours.nin) == (theirs.signature, theirs.nin)
    backend = type("Backend", (), {"product": ours})()
    assert_same(backend.product(wg.eye(2), wg.eye(2)), theirs(numpy.eye(2), numpy.eye(2)))


def test_a_ufunc_has_numpys_signature():
    assert inspect.signature(wg.add) == inspect.signature(numpy.add)


def test_a_subclass_can_be_viewed_as_the_plain_class():
    class Tagged(wg.ndarray):
        pass

    tagged = wg.array(GRID).view(Tagged)
    assert type(tagged.view(wg.ndarray)) is type(tagged.view(type=wg.ndarray)) is numpy.ndarray
    assert type(tagged.view("int64")) is Tagged


def test_the_rarer_forms_of_methods():
    check(lambda np, a: np.array([1, 0, 1]).choose(a[0], a[1]), GRID)
    check(lambda np, a: (a * 1j).conjugate(np.empty((2, 3), complex)), GRID)
    assert wg.ndarray(2, "S0").dtype == numpy.ndarray(2, "S0").dtype


def test_apply_along_axis_lets_the_function_edit_a_numpy_array(either):
    host = numpy.ones((2, 3))
    found = wg.apply_along_axis(lambda row: row.__imul__(2).sum(), 1, host)
    assert found.tolist() == [6, 6] and host.tolist() == [[2] * 3] * 2


def test_corrcoef_in_a_dtype_that_only_the_host_has(allow_fallback):
    rows = numpy.array([[1, 2, 4], [3, 1, 0]], numpy.longdouble)
    found = wg.corrcoef(rows, dtype=numpy.longdouble)
    assert numpy.array_equal(found, numpy.corrcoef(rows, dtype=numpy.longdouble))
