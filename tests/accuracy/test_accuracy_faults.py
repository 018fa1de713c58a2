"""Elementwise faults that users have met in other array libraries."""

import math

import numpy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import wgarray as wg

pytestmark = pytest.mark.optimised


def f32(*values):
    return wg.array(values, "float32")


def test_tanh_does_not_overflow():
    assert wg.tanh(f32(50, -200, 1e30)).tolist() == [1, -1, 1]


def test_gelu_in_its_tanh_form_does_not_overflow():
    x = f32(12, -14)
    gelu = 0.5 * x * (1 + wg.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    assert gelu.tolist() == [12, 0]


def test_more_elements_than_one_axis_of_workgroups_holds():
    assert (wg.ones(2**24 + 257, "float32") + 1).min().item() == 2


def test_more_operands_than_a_kernel_can_bind():
    arrays = [wg.array(numpy.full(5, i, "float32")) for i in range(40)]
    assert sum(arrays).tolist() == [780] * 5


def test_power_of_negative_and_zero_bases():
    assert_array_equal(wg.power(f32(-3, -3, -9, 0), f32(2, 3, 0.5, 0)), [9, -27, math.nan, 1])


def test_update_of_a_transposed_array():
    a = wg.zeros((2, 3))
    view = a.T
    view += wg.arange(6).reshape(3, 2)
    assert a.tolist() == [[0, 2, 4], [1, 3, 5]]


def test_update_from_an_overlapping_operand():
    a = wg.arange(10**6)
    a[1:] += a[:-1]
    assert_array_equal(numpy.asarray(a)[1:], 2 * numpy.arange(1, 10**6) - 1)


def test_extremes_do_not_skip_nan():
    x = f32(2, math.nan, 7)
    assert math.isnan(x.max()) and x.argmax() == 1
    assert_array_equal(wg.maximum.accumulate(x), [2, math.nan, math.nan])


def test_arithmetic_with_a_constant_infinity():
    assert_array_equal(f32(2, -2, 0) * math.inf, [math.inf, -math.inf, math.nan])


def test_integer_division_rounds_down():
    x, y = wg.array([-9, 9], "int32"), wg.array([4, -4], "int32")
    for quotient, remainder in (divmod(x, y), (x // y, x % y)):
        assert (quotient.tolist(), remainder.tolist()) == ([-3, -3], [3, -3])


def test_sine_and_cosine_of_large_arguments():
    x = f32(2**30, 2**40)
    assert_allclose(numpy.asarray(wg.sin(x)), [-0.6173264, -0.4057050], rtol=5e-7)
    assert_allclose(numpy.asarray(wg.cos(x)), [math.cos(2**30), math.cos(2**40)], rtol=5e-7)


def test_float64_functions_have_float64_accuracy():
    assert_allclose(numpy.asarray(wg.exp(wg.array([1e-10])) - 1), [1e-10], rtol=1e-5)


def test_the_branch_not_picked_adds_no_nan_to_a_gradient():
    gradient = wg.grad(lambda x: wg.where(x > 0, wg.sqrt(x), 3 * x).sum())
    assert gradient(f32(-4)).tolist() == [3]


def test_gradient_of_a_norm_at_the_origin():
    assert wg.grad(lambda x: wg.linalg.norm(x) ** 2)(wg.zeros(4)).tolist() == [0] * 4


def test_gradient_of_a_zeroth_power_at_zero():
    assert wg.grad(lambda x: wg.sum(x ** wg.arange(3)))(f32(0)).tolist() == [1]
