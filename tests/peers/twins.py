"""Comparing a layer with PyTorch's layer of the same name."""

import numpy
import torch
from support import sample
from versus_torch import assert_close, to_torch

import wgarray as wg
from wgarray import nn, tree


def twins(build, dtype="float32"):
    """Return `build(nn)` for both libraries. Ours loads PyTorch's state, first made irregular."""
    torch.manual_seed(0)
    ours, theirs = build(nn).to(dtype), build(torch.nn).double()
    state = theirs.state_dict()
    assert [(k, x.shape) for k, x in ours.state_dict().items()] == [
        (k, x.shape) for k, x in state.items()
    ]
    for x in state.values():
        if x.is_floating_point():
            x.copy_(torch.from_numpy((x + 0.3 * torch.rand_like(x) - 0.1).numpy().astype(dtype)))
    ours.load_state_dict({name: x.numpy() for name, x in state.items()})
    return ours, theirs


def _is_float(x):
    return isinstance(x, numpy.ndarray) and x.dtype.kind == "f"


def check_layer(ours, theirs, *args, **options):
    """Compare the outputs, the gradients of `args` and of the parameters, and then the state."""
    leaves, structure = tree.flatten(args)
    places = [n for n, x in enumerate(leaves) if _is_float(x)]
    dtype = next(iter([*(leaves[n] for n in places), *ours.parameters()])).dtype

    def call(layer, floats):
        given = [dict(zip(places, floats)).get(n, x) for n, x in enumerate(leaves)]
        return tree.leaves(layer(*tree.unflatten(structure, given), **options))

    tensors = list(map(to_torch, leaves))
    want = tree.leaves(theirs(*tree.unflatten(structure, tensors), **tree.map(to_torch, options)))
    got, pullback = wg.vjp(call, ours, [wg.array(leaves[n]) for n in places])
    for pair in zip(got, want, strict=True):
        assert_close(*pair, dtype)
    weights = [sample(x.shape, dtype, seed=99 + n) for n, x in enumerate(got)]
    by_layer, by_inputs = pullback(weights)
    named = dict(by_layer.named_parameters())
    found = [*by_inputs, *(named[name] for name, _ in theirs.named_parameters())]
    inputs = [*(tensors[n] for n in places), *theirs.parameters()]
    wanted = torch.autograd.grad(want, inputs, list(map(to_torch, weights)), materialize_grads=True)
    for pair in zip(found, wanted, strict=True):
        assert_close(*pair, dtype)
    for pair in zip(ours.state_dict().values(), theirs.state_dict().values(), strict=True):
        assert_close(*pair)
