"""Modules of one weight, whose gradients can be worked out in the head."""

import wgarray as wg
from wgarray import nn


def one():
    return wg.ones((1, 1), "float32")


def scaling(weight=2.0):
    layer = nn.Linear(1, 1, bias=False)
    layer.weight[...] = weight
    return layer


class Holder(nn.Module):
    """Calls `part`, whatever that is, and then triples the result."""

    def __init__(self, part):
        self.part, self.head = part, scaling(3)

    def forward(self, x):
        return self.head(self.part(x))

    def loss(self, _=None):
        return self(one()).sum()


def total(model):
    return model(one()).sum()


gradient = wg.grad(total)


def numbers(x):
    return [leaf.item() for leaf in wg.tree.leaves(x)]
