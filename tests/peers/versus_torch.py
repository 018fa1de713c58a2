"""Comparing values and gradients with PyTorch's, which are computed in float64."""

import numpy
import torch
from support import sample

import wgarray as wg

torch.set_num_threads(1)

# Of the largest value. Each allows for sums of a few thousand terms.
TOLERANCES = {"float16": 2e-3, "float32": 1e-5, "float64": 1e-12}


def to_torch(x):
    """Turn an array into a tensor. One of floats becomes float64, and gets a gradient."""
    if not isinstance(x, numpy.ndarray | wg.ndarray):
        return x
    x = numpy.array(x)
    is_float = x.dtype.kind == "f"
    return torch.from_numpy(x.astype("float64") if is_float else x).requires_grad_(is_float)


def assert_close(got, want, dtype=None):
    """Assert that our result is near a tensor. Floats must have `dtype`, if that is given."""
    got, want = numpy.asarray(got), want.detach().numpy()
    assert got.shape == want.shape
    if want.dtype.kind != "f":
        numpy.testing.assert_array_equal(got, want, strict=True)
        return
    assert got.dtype == (dtype or got.dtype)
    scale = abs(want[numpy.isfinite(want)]).max(initial=0)
    numpy.testing.assert_allclose(got, want, rtol=0, atol=TOLERANCES[got.dtype.name] * scale)


def check_function(ours, theirs, *arrays):
    """Assert that two functions of host arrays agree, as do their gradients by those of floats."""
    places = [n for n, x in enumerate(arrays) if x.dtype.kind == "f"]
    given, tensors = list(map(wg.array, arrays)), list(map(to_torch, arrays))

    def function(*floats):
        chosen = dict(zip(places, floats))
        return ours(*(chosen.get(n, x) for n, x in enumerate(given)))

    want = theirs(*tensors)
    got, pullback = wg.vjp(function, *(given[n] for n in places))
    assert_close(got, want, arrays[places[0]].dtype)
    weights = sample(got.shape, got.dtype, seed=99)
    inputs = [tensors[n] for n in places]
    wanted = torch.autograd.grad(want, inputs, to_torch(weights), materialize_grads=True)
    for n, found, gradient in zip(places, pullback(weights), wanted):
        assert_close(found, gradient, arrays[n].dtype)


def check_functional(name, *arrays, **options):
    """Run `check_function` on a name that both `nn.functional`s have."""
    ours, theirs = (getattr(module.nn.functional, name) for module in (wg, torch))
    check_function(lambda *xs: ours(*xs, **options), lambda *xs: theirs(*xs, **options), *arrays)
