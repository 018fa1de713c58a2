"""Finds each parameter's gradient in a tree, which may be that of a larger model."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy

from wgarray._array.core import Array
from wgarray._names import stable
from wgarray.nn._traversal import ModuleBase, all_modules, is_parameter, members, walk

_ABSENT = object()
_NUMERIC = (Array, numpy.ndarray, numpy.generic, float, int)


class _StructureMismatch(ValueError):
    """A tree of gradients is not that of some parameters."""


def _children(x: Any) -> dict[Any, Any]:
    if isinstance(x, ModuleBase):
        return {name: part for name, part in vars(x).items() if name not in x._buffers}
    return x if isinstance(x, dict) else dict(members(x))


def _container_kind(x: Any) -> type:
    return dict if isinstance(x, dict) else list if type(x) is tuple else type(x)


def _modules_and_leaves(x: Any) -> list[Any]:
    """The outermost modules of a tree, and the leaves and Nones outside them."""
    if x is None or isinstance(x, (ModuleBase, *_NUMERIC)):
        return [x]
    return [piece for part in _children(x).values() for piece in _modules_and_leaves(part)]


def holders(params: Iterable[Any]) -> list[Any]:
    """The modules that hold any of some arrays directly, and so may freeze them."""
    ids = set(map(id, params))
    return [
        module
        for module in list(all_modules.values())
        if any(id(part.item) in ids for part in walk(module, recurse=False))
    ]


def frozen_in(modules: Iterable[Any]) -> set[int]:
    """The ids of the parameters that some modules hold directly, and have frozen."""
    return {
        id(part.item)
        for module in modules
        if module._frozen
        for part in walk(module, recurse=False, ties=True)
        if part.attribute in module._frozen
    }


class GradientPairs:
    """The result of walking a tree of parameters beside a tree of gradients, or else Misfit.

    Attributes:
        shares: By the id of a parameter, its gradients. An array has one for each module that it
            is in and each place outside them, unless that one is None or was frozen.
        modules: Those that were met among the parameters.
    """

    def __init__(self, params: Any, grads: Any) -> None:
        self.gradients: dict[int, list[Any]] = {}
        self.modules: list[Any] = []
        self._visit(params, grads, "grads", None)

    def _visit(self, own: Any, given: Any, path: str, seen: set[int] | None) -> None:
        """`seen` is None outside modules. Inside one, what is tied counts once."""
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

    def _pair(self, x: Any, gradient: Any, path: str) -> None:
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


def _has_parameters(piece: Any) -> bool:
    parts = walk(piece) if isinstance(piece, ModuleBase) else ()
    return is_parameter(piece) or any(part.is_parameter for part in parts)


def _candidate_models(grads: Any, held: set[int]) -> list[Any]:
    """The living modules that hold any of some arrays, and of which one could be the gradient."""
    candidates = {}
    for module in list(all_modules.values()):
        if type(module) is type(grads):
            places = frozenset((x.name, id(x.item)) for x in walk(module) if id(x.item) in held)
            if places and places not in candidates:
                with contextlib.suppress(_StructureMismatch):
                    GradientPairs(module, grads)
                    candidates[places] = module
    # A model that shares only a part with the one being trained is no rival.
    return [x for places, x in candidates.items() if not any(places < y for y in candidates)]


def _models_of(modules: list[Any], held: set[int]) -> list[Any]:
    """For each module of gradients, its model; or None, if that holds none of some arrays."""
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


def _by_shape(params: list[Any], leaves: list[Any]) -> tuple[list[Any], list[Any]]:
    """The parameters whose shape alone tells which gradient is theirs, and those gradients."""
    shapes = [getattr(x, "shape", ()) for x in leaves]
    ours, theirs = Counter(x.shape for x in params), Counter(shapes)
    clear = [x for x in params if ours[x.shape] == theirs[x.shape] == 1]
    return clear, [leaves[shapes.index(x.shape)] for x in clear]


@stable
class Pairing:
    """`trees` are an optimizer's groups as they were given, and `params` are all their arrays."""

    def __init__(self) -> None:
        self.trees: list[Any] = []
        self.params: list[Any] = []
        self.holders: list[Any] = []
        self._models: list[Any] = []  # for each module in the latest tree that needed a search

    def add(self, given: Any, params: list[Any]) -> None:
        self.trees.append(given)
        self.params += params
        self.holders += holders(params)
        self._models = []

    def __call__(self, grads: Any) -> GradientPairs:
        """Pairs that account for every parameter. Otherwise this raises ValueError."""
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

    def _candidate_trees(self, grads: Any) -> Iterator[tuple[Any, Any]]:
        """Trees of parameters and of gradients that may fit each other, the surest first."""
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

    def _with_models(self, modules: list[Any], leaves: list[Any]) -> tuple[Any, Any]:
        known = [pair for pair in zip(self._models, modules) if pair[0] is not None]
        params, grads = [x for x, _ in known], [x for _, x in known]
        if not leaves:
            return params, grads
        inside = {id(part.item) for model in params for part in walk(model)}
        rest, leaves = _by_shape([x for x in self.params if id(x) not in inside], leaves)
        return params + rest, grads + leaves
