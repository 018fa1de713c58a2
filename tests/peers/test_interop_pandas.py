"""What `_interop/pandas.py` assumes of pandas."""

import contextlib

import numpy
import pandas
import pytest
from pandas.core.construction import extract_array

import wgarray as wg
from wgarray._interop.pandas import ABOVE_DATA_FRAME, UnwrappedByPandas, is_pandas_object

OBJECTS = [pandas.Series([1]), pandas.DataFrame([[1]]), pandas.Index([1]), pandas.array([1])]


def test_the_mark_is_that_of_pandas_own_wrapper():
    assert UnwrappedByPandas._typ == pandas.arrays.NumpyExtensionArray._typ


def test_pandas_unwraps_what_has_the_mark():
    assert type(extract_array(wg.array([1, 2]), extract_numpy=True)) is numpy.ndarray


def test_the_mark_is_still_needed(monkeypatch):
    def picked():
        return pandas.Series([5, 6, 7])[wg.array([False, True, True])].tolist()

    assert picked() == [6, 7]
    monkeypatch.delattr(UnwrappedByPandas, "_typ")
    with contextlib.suppress(KeyError):
        assert picked() != [6, 7]


def test_pandas_still_needs_numpy_s_scalars():
    n = wg.arange(3)[1]
    assert not pandas.RangeIndex.__contains__.__wrapped__(pandas.RangeIndex(3), n)
    assert (
        pandas._libs.lib.maybe_convert_objects.__wrapped__(numpy.fromiter([n], object)).dtype
        == object
    )


@pytest.mark.parametrize("x", OBJECTS, ids=type)
def test_pandas_objects_are_recognised_and_rank_below_a_matrix(x):
    assert is_pandas_object(x)
    assert 0 < x.__pandas_priority__ < ABOVE_DATA_FRAME


def test_a_data_frame_defers_to_a_matrix_but_not_to_a_vector():
    frame, m = pandas.DataFrame(numpy.eye(2)), wg.array(numpy.eye(2))
    assert frame.__mul__(m) is NotImplemented
    assert type(frame.__mul__(m[0])) is pandas.DataFrame


def test_pandas_declines_a_ufunc_on_a_device_array():
    series = pandas.Series([1.0, 2.0])
    found = series.__array_ufunc__(numpy.hypot, "__call__", series, wg.array([1.0, 2.0]))
    assert found is NotImplemented
