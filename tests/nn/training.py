"""A small model and its data, for the tests of optimizers."""

import numpy
from support import sample

import wgarray as wg
from wgarray import nn

X, Y = sample((16, 4)), sample((16, 4), seed=1)


def square_network(seed=0):
    """Return a network whose layers are alike, so that shapes cannot tell them apart."""
    nn.manual_seed(seed)
    return nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))


def squared_error(model):
    dtype, device = model[0].weight.dtype, model[0].weight.device
    found = model(wg.asarray(X, dtype, device=device)).astype("float32")
    return ((found - wg.asarray(Y, device=device)) ** 2).mean()


def values(x):
    """Return host copies of a tree's leaves."""
    return [numpy.array(leaf) for leaf in wg.tree.leaves(x)]


def moved(x, before):
    """Return, for each leaf, whether it differs from its old value."""
    return [not numpy.array_equal(*pair) for pair in zip(values(x), before, strict=True)]


def counting_jit(function):
    """Return a function under `jit`, and a list that grows at each trace."""
    traces = []
    return wg.jit(lambda *args: traces.append(0) or function(*args)), traces
