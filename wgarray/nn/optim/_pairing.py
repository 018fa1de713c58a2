"""The matching of parameters with their gradients, by path or by identity and never by shape."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy

from wgarray import tree
from wgarray._array.core import Array
from wgarray._array.ndarray import ndarray
from wgarray._modules.base import ModuleBase, holders, is_parameter
from wgarray._modules.traversal import dotted, members, name_in, walk
from wgarray._modules.treedef import origins_in
from wgarray._modules.wrapped import is_part
from wgarray._names import stable

_ABSENT = object()  # stands for a gradient whose key is missing
_NUMERIC = (Array, numpy.ndarray, numpy.generic, float, int)
_PLAIN = frozenset((bool, int, float, str, frozenset, type(None)))
MOST_FAULTS = 8  # how many an error lists


def _children(x: object) -> dict[Any, object]:
    """Return the children of a tree's branch by key, leaving out a module's buffers."""
    if isinstance(x, ModuleBase):
        return {name: part for name, part in vars(x).items() if name not in x._buffers}
    return x if isinstance(x, dict) else dict(members(x))


def _container_kind(x: object) -> type:
    """Return the type of `x`, counting all dicts as one type, and a plain tuple as a list."""
    return dict if isinstance(x, dict) else list if type(x) is tuple else type(x)


def _has_parameters(x: object) -> bool:
    return any(map(is_parameter, tree.leaves(x)))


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
    """The result of one attempt to match some parameters with a tree of gradients.

    Attributes:
        gradients: The gradients of each parameter, by its id. An array has one for each outermost
            module that holds it and each place outside modules, unless that one is None or frozen.
        modules: The modules that were matched with a gradient.
        faults: What did not match. The attempt has failed unless this is empty.
    """

    def __init__(self, params: list[ndarray]) -> None:
        self.gradients: dict[int, list[object]] = {}
        self.modules: list[ModuleBase] = []
        self.faults: list[str] = []
        self._params = params
        self._models: dict[int, list[ModuleBase]] | None = None  # the holders, by their origins
        self._outermost: list[ModuleBase] = []  # the gradients that identity has matched

    def by_path(self, own: Any, given: object, path: str, seen: set[int] | None = None) -> None:
        """Pair the parameters under `own` with the gradients at the same paths under `given`.

        `seen` is None outside modules. Inside one it holds ids, so that a tied object counts once.
        """
        if seen is not None and id(own) in seen:
            return
        if is_parameter(own):
            self._pair(own, given, path)
            if seen is not None:
                seen.add(id(own))
            return
        if seen is None and isinstance(given, ModuleBase) and not isinstance(own, ModuleBase):
            self.by_identity(given, path)
            return
        ours = _children(own)
        if not ours and seen is not None and not isinstance(given, ModuleBase | dict | list):
            return
        theirs = _children(given) if _container_kind(given) is _container_kind(own) else {}
        if isinstance(own, ModuleBase):
            if seen is None and isinstance(given, dict):
                self._by_name(own, given, path)
                return
            self.modules.append(own)
            seen = set() if seen is None else seen
            seen.add(id(own))
            self._check_origin(own, given, path)
        frozen = given._frozen if isinstance(given, ModuleBase) else ()
        for key, part in ours.items():
            if type(part) not in _PLAIN:
                found = None if given is None or key in frozen else theirs.get(key, _ABSENT)
                self.by_path(part, found, dotted(path, str(key)), seen)
        for key, part in theirs.items():
            is_extra = part is not None and type(ours.get(key)) in _PLAIN
            if is_extra and (seen is None or (type(part) not in _PLAIN and _has_parameters(part))):
                self.faults.append(f"{path}.{key} has no parameter")

    def _by_name(self, own: ModuleBase, given: dict[Any, object], path: str) -> None:
        """Pair a module's parameters with a dict that has their dotted names."""
        parts = list(walk(own))
        self.modules += [x.item for x in parts if isinstance(x.item, ModuleBase)]
        self.by_path({x.name: x.item for x in parts if x.is_parameter}, given, path)

    def _check_origin(self, own: ModuleBase, given: object, path: str) -> None:
        """Note a fault if `given` was made from another module, and `own` has parameters.

        A module that only holds others, such as a slice of a `Sequential`, need not be the same.
        """
        if isinstance(given, ModuleBase) and own._origin.number != given._origin.number:
            is_known = own._origin.number and given._origin.number
            if is_known and any(x.is_parameter for x in walk(own, recurse=False)):
                self.faults.append(f"{path} is the gradient of another {type(given).__name__}")

    def _pair(self, x: ndarray, gradient: object, path: str) -> None:
        gradients = self.gradients.setdefault(id(x), [])
        if gradient is None:
            return
        if not isinstance(gradient, _NUMERIC):
            self.faults.append(f"{path} is {'missing' if gradient is _ABSENT else 'no array'}")
        elif (shape := getattr(gradient, "shape", ())) != x.shape:
            self.faults.append(f"{path} has shape {shape}, but its parameter has shape {x.shape}")
        else:
            gradients.append(gradient)

    def by_identity(self, given: object, path: str) -> None:
        """Pair each module of gradients under `given` with the module that it was made from."""
        if not isinstance(given, ModuleBase):
            for key, part in _children(given).items():
                self.by_identity(part, dotted(path, str(key)))
            return
        found = list(self._with_models(given, path, set()))
        origins = [x._origin.number for _, x, _ in found]
        if len(set(origins)) < len(origins):
            self.faults.append(f"cannot tell which of several gradients is meant, at {path}")
        self._outermost += [given] if found else []
        seen: set[int] = set()
        for models, part, name in found:
            self._pair_with_any(models, part, name, seen)

    def _is_repeated(self) -> bool:
        """Return whether two outermost gradients are for one module, or for it and its part."""
        if len(self._outermost) < 2:
            return False
        counts = Counter(n for x in self._outermost for n in set(origins_in(tree.flatten(x)[1])))
        return any(counts[x._origin.number] > 1 for x in self._outermost)

    def finish(self) -> bool:
        """Return whether the attempt has matched every parameter, and with no fault."""
        if self._is_repeated():
            self.faults.append("cannot tell which of several gradients of one module is meant")
        return not self.faults and all(id(x) in self.gradients for x in self._params)

    def _with_models(
        self, given: object, path: str, seen: set[int]
    ) -> Iterator[tuple[list[ModuleBase], ModuleBase, str]]:
        """Yield the outermost modules of gradients whose origins have any of the parameters.

        Each comes after the modules of that origin that hold parameters, and before its path.
        """
        if self._models is None:
            self._models = {}
            for model in holders(self._params):
                self._models.setdefault(model._origin.number, []).append(model)
        if id(given) in seen:
            return
        seen.add(id(given))
        if isinstance(given, ModuleBase) and given._origin.number in self._models:
            yield self._models[given._origin.number], given, path
            return
        for key, part in _children(given).items():
            if is_part(part) or tree._rules(type(part)):
                yield from self._with_models(part, dotted(path, str(key)), seen)

    def _pair_with_any(
        self, models: list[ModuleBase], given: ModuleBase, path: str, seen: set[int]
    ) -> None:
        """Pair a gradient with its model, among modules that were made from one another."""
        held = set(map(id, self._params))
        if len(models) > 1:
            places = [{(x.name, id(x.item)) for x in walk(y) if id(x.item) in held} for y in models]
            most = max(places, key=len)
            if not all(x <= most for x in places):
                name = type(given).__name__
                self.faults.append(f"cannot tell which copy of one {name} {path} is for")
            models = [models[places.index(most)]]
        self.by_path(models[0], given, path, seen)


@stable
class Pairing:
    """An optimizer's parameters, which it calls with a tree of gradients to pair the two.

    Pickles hold the attributes' names.

    Attributes:
        trees: The parameters of each group, as the tree that the user gave.
        params: The arrays of all groups.
        holders: The modules that hold any of those arrays directly, and so may freeze them.
    """

    def __init__(self) -> None:
        self.trees: list[Any] = []
        self.params: list[ndarray] = []
        self.holders: list[ModuleBase] = []

    def add(self, given: object, params: list[ndarray]) -> None:
        """Add a group's tree and its arrays."""
        self.trees.append(given)
        self.params += params
        ids = set(map(id, params))
        for module in holders(params):
            if any(id(part.item) in ids for part in walk(module, recurse=False)):
                self.holders.append(module)

    def __call__(self, grads: object) -> GradientPairs:
        """Return pairs that account for every parameter, or raise ValueError."""
        attempts = []
        for params, given in self._readings(grads):
            attempts.append(pairs := GradientPairs(self.params))
            if params is None:
                pairs.by_identity(given, "grads")
            else:
                pairs.by_path(params, given, "grads")
            if pairs.finish():
                return pairs
        faults = self._faults(attempts[0])
        more = f" and {len(faults) - MOST_FAULTS} more" if len(faults) > MOST_FAULTS else ""
        raise ValueError(
            f"the gradients do not fit the parameters: {'; '.join(faults[:MOST_FAULTS])}{more}. "
            "They must be those of the model that holds them, or have the structure that the "
            "optimizer was given. To apply another model's on purpose, pass "
            "tree.map(lambda _, g: g, model, grads)"
        )

    def _readings(self, grads: object) -> Iterator[tuple[object, object]]:
        """Yield each tree of parameters whose paths the gradients may have, with the gradients.

        None stands for matching by identity. The first is the one whose faults an error lists.
        """
        given = self.trees[0] if len(self.trees) == 1 else self.trees
        has_modules = bool(tree._modules_in(grads))
        is_alike = _container_kind(given) is _container_kind(grads)
        if has_modules and not (is_alike and tree._modules_in(given)):
            yield None, grads
        elif isinstance(grads, list | tuple) and all(_is_group(x) for x in grads) and grads:
            yield [{"params": x} for x in self.trees], grads
        elif isinstance(grads, dict) and all(isinstance(x, dict) for x in self.trees):
            merged = {key: x for group in self.trees for key, x in group.items()}
            yield merged if len(merged) == sum(map(len, self.trees)) else given, grads
        yield given, grads
        if has_modules:
            yield None, grads

    def _faults(self, pairs: GradientPairs) -> list[str]:
        """Return the faults of an attempt, or else the parameters for which it found nothing."""
        if pairs.faults:
            return pairs.faults
        lacking = [(n, x) for n, x in enumerate(self.params) if id(x) not in pairs.gradients]
        names = [name_in(holders([x]), x) or f"parameter {n}" for n, x in lacking[:MOST_FAULTS]]
        return [f"none was found for {len(lacking)} of them, such as {', '.join(names)}"]


def _is_group(x: object) -> bool:
    return isinstance(x, dict) and "params" in x
