"""The search for each parameter's gradient in a tree, which may be that of a larger model."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import (
    Iterable,
    Iterator,
    Sequence,
)
from typing import Any

import numpy

from wgarray._array.core import Array
from wgarray._array.ndarray import ndarray
from wgarray._names import stable
from wgarray.nn._traversal import ModuleBase, all_modules, is_parameter, members, walk

_ABSENT = object()  # stands for a gradient whose key is missing
_NUMERIC = (Array, numpy.ndarray, numpy.generic, float, int)


class _StructureMismatch(ValueError):
    """A tree of gradients does not have the structure of a tree of parameters."""


def _children(x: object) -> dict[Any, object]:
    """Return the children of a tree's branch by key, leaving out a module's buffers."""
    if isinstance(x, ModuleBase):
        return {name: part for name, part in vars(x).items() if name not in x._buffers}
    return x if isinstance(x, dict) else dict(members(x))


def _container_kind(x: object) -> type:
    """Return the type of `x`, counting all dicts as one type, and a plain tuple as a list."""
    return dict if isinstance(x, dict) else list if type(x) is tuple else type(x)


def _modules_and_leaves(x: object) -> list[object]:
    """Return the outermost modules of a tree, and the leaves and Nones outside them."""
    if x is None or isinstance(x, (ModuleBase, *_NUMERIC)):
        return [x]
    return [piece for part in _children(x).values() for piece in _modules_and_leaves(part)]


def holders(params: Iterable[ndarray]) -> list[ModuleBase]:
    """Return the modules that hold any of `params` directly, and so may freeze them."""
    ids = set(map(id, params))
    return [
        module
        for module in list(all_modules.values())
        if any(id(part.item) in ids for part in walk(module, recurse=False))
    ]


def frozen_in(modules: Iterable[ModuleBase]) -> set[int]:
    """Return the ids of the frozen parameters that some modules hold directly."""
    return {
        id(part.item)
        for module in modules
        if module._frozen
        for part in walk(module, recurse=False, ties=True)
        if part.attribute in module._frozen
    }


class GradientPairs:
    """The result of walking a tree of parameters beside a tree of gradients.

    The constructor raises `_StructureMismatch` if the two trees do not fit.

    Attributes:
        gradients: The gradients of each parameter, by its id. An array has one for each outermost
            module that holds it and each place outside modules, unless that one is None or frozen.
        modules: The modules that were met in the tree of parameters.
    """

    def __init__(self, params: object, grads: object) -> None:
        self.gradients: dict[int, list[object]] = {}
        self.modules: list[ModuleBase] = []
        self._visit(params, grads, "grads", None)

    def _visit(self, own: Any, given: object, path: str, seen: set[int] | None) -> None:
        """Pair the parameters under `own` with the gradients under `given`.

        `seen` is None outside modules. Inside one it holds ids, so that a tied object counts once.
        """
        if seen is not None and id(own) in seen:
            return
        if is_parameter(own):
            self._pair(own, given, path)
            if seen is not None:
                seen.add(id(own))
            return
        if isinstance(own, ModuleBase):
            self.modules.append(own)
            seen = set() if seen is None else seen
            seen.add(id(own))
        ours = _children(own)
        theirs = _children(given) if _container_kind(given) is _container_kind(own) else {}
        frozen = given._frozen if isinstance(given, ModuleBase) else ()
        for key, part in ours.items():
            found = None if given is None or key in frozen else theirs.get(key, _ABSENT)
            self._visit(part, found, f"{path}.{key}", seen)
        for key, part in theirs.items():
            is_extra = part is not None and ours.get(key) is None
            if is_extra and (seen is None or any(map(_has_parameters, _modules_and_leaves(part)))):
                raise _StructureMismatch(f"{path}.{key} has no parameter")

    def _pair(self, x: ndarray, gradient: object, path: str) -> None:
        gradients = self.gradients.setdefault(id(x), [])
        if gradient is None:
            return
        if not isinstance(gradient, _NUMERIC):
            raise _StructureMismatch(
                f"{path} is {'missing' if gradient is _ABSENT else 'no array'}"
            )
        if (shape := getattr(gradient, "shape", ())) != x.shape:
            raise _StructureMismatch(
                f"{path} has shape {shape}, but its parameter has shape {x.shape}"
            )
        gradients.append(gradient)


def _has_parameters(piece: object) -> bool:
    parts = walk(piece) if isinstance(piece, ModuleBase) else ()
    return is_parameter(piece) or any(part.is_parameter for part in parts)


def _candidate_models(grads: ModuleBase, held: set[int]) -> list[ModuleBase]:
    """Return the modules whose gradient `grads` could be, and that hold an array of `held`.

    `held` is a set of ids. The search covers every module in the process.
    """
    candidates = {}
    for module in list(all_modules.values()):
        if type(module) is type(grads):
            places = frozenset((x.name, id(x.item)) for x in walk(module) if id(x.item) in held)
            if places and places not in candidates:
                with contextlib.suppress(_StructureMismatch):
                    GradientPairs(module, grads)
                    candidates[places] = module
    # A model that shares only a part with the one being trained is not a candidate.
    return [x for places, x in candidates.items() if not any(places < y for y in candidates)]


def _models_of(modules: list[ModuleBase], held: set[int]) -> list[ModuleBase | None]:
    """Return the model of each module of gradients, or None if it holds no array of `held`."""
    options, models = [_candidate_models(x, held) for x in modules], []
    for place, (grads, found) in enumerate(zip(modules, options)):
        others = [x[0] for n, x in enumerate(options) if n != place and len(x) == 1]
        claimed = {id(part.item) for model in others for part in walk(model)}
        free = [x for x in found if id(x) not in claimed]
        if found and len(free) != 1:
            raise ValueError(
                f"cannot tell which {type(grads).__name__} a gradient is for, since several are "
                "alike; put them in one module, or give the optimizer the tree that is "
                "differentiated"
            )
        models.append(free[0] if free else None)
    if len(set(map(id, found := [x for x in models if x is not None]))) < len(found):
        raise ValueError("cannot tell which of several gradients is that of a model")
    return models


def _by_shape(
    params: list[ndarray], leaves: Sequence[object]
) -> tuple[list[ndarray], list[object]]:
    """Return the parameters whose shape alone tells which leaf is theirs, and those leaves."""
    shapes = [getattr(x, "shape", ()) for x in leaves]
    ours, theirs = Counter(x.shape for x in params), Counter(shapes)
    clear = [x for x in params if ours[x.shape] == theirs[x.shape] == 1]
    return clear, [leaves[shapes.index(x.shape)] for x in clear]


@stable
class Pairing:
    """An optimizer's parameters, which it calls with a tree of gradients to pair the two.

    Pickles hold the attributes' names.

    Attributes:
        trees: The parameters of each group, as the tree that the user gave.
        params: The arrays of all groups.
        holders: The modules that hold any of those arrays directly.
        _models: The model of each module of gradients, from the latest search for them.
    """

    def __init__(self) -> None:
        self.trees: list[Any] = []
        self.params: list[ndarray] = []
        self.holders: list[ModuleBase] = []
        self._models: list[ModuleBase | None] = []

    def add(self, given: object, params: list[ndarray]) -> None:
        """Add a group's tree and its arrays."""
        self.trees.append(given)
        self.params += params
        self.holders += holders(params)
        self._models = []

    def __call__(self, grads: object) -> GradientPairs:
        """Return pairs that account for every parameter, or raise ValueError."""
        faults = []
        for params, given in self._candidate_trees(grads):
            try:
                pairs = GradientPairs(params, given)
            except _StructureMismatch as fault:
                faults.append(str(fault))
                continue
            if not (lacking := [x.shape for x in self.params if id(x) not in pairs.gradients]):
                return pairs
            faults.append(f"none was found for {len(lacking)} of them, of shapes {lacking[:8]}")
        is_as_given = len(self.trees) == 1 and _container_kind(self.trees[0]) is _container_kind(
            grads
        )
        raise ValueError(
            f"the gradients do not fit the parameters: {faults[0 if is_as_given else -1]}. They "
            "must be those of a model that holds them all, or have the structure that the "
            "optimizer was given"
        )

    def _candidate_trees(self, grads: object) -> Iterator[tuple[object, object]]:
        """Yield trees of parameters and of gradients that may fit each other, the surest first."""
        if len(self.trees) == 1:
            yield self.trees[0], grads
        pieces = _modules_and_leaves(grads)
        leaves = [x for x in pieces if isinstance(x, _NUMERIC)]
        modules = [x for x in pieces if isinstance(x, ModuleBase)]
        if not modules and len(self.trees) > 1:
            if isinstance(grads, dict) and all(isinstance(x, dict) for x in self.trees):
                yield self.trees, [{k: grads.get(k, _ABSENT) for k in x} for x in self.trees]
            yield self.trees, grads
        yield [{"params": x} for x in self.trees], grads
        if modules:
            if len(self._models) == len(modules):
                yield self._with_models(modules, leaves)
            self._models = _models_of(modules, set(map(id, self.params)))
            yield self._with_models(modules, leaves)
        elif len(leaves) == len(self.params):
            yield _by_shape(self.params, leaves)

    def _with_models(
        self, modules: list[ModuleBase], leaves: Sequence[object]
    ) -> tuple[object, object]:
        """Return trees that pair modules with their known models, and other leaves by shape."""
        known = [(model, x) for model, x in zip(self._models, modules) if model is not None]
        params, grads = [x for x, _ in known], [x for _, x in known]
        if not leaves:
            return params, grads
        inside = {id(part.item) for model in params for part in walk(model)}
        rest, matched = _by_shape([x for x in self.params if id(x) not in inside], leaves)
        return params + rest, grads + matched
