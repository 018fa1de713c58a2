"""Dask and joblib send a transformed function to their workers with cloudpickle."""

import cloudpickle
import pytest

import wgarray as wg


@pytest.mark.parametrize("transform", [wg.checkpoint, wg.jit, wg.vmap], ids=lambda f: f.__name__)
def test_a_transformed_function_is_sent_whole(transform):
    square = cloudpickle.loads(cloudpickle.dumps(transform(lambda x: x * x)))
    assert wg.grad(lambda x: square(x).sum())(wg.array([1, 2], "float32")).tolist() == [2, 4]
