"""The base class of layers and models."""

from __future__ import annotations

import reprlib
from collections.abc import (
    Callable,
    Iterator,
    Mapping,
)
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self, TypeVar

import numpy

from wgarray import tree
from wgarray._array import core
from wgarray._array.convert import device_dtype, stream_named
from wgarray._array.core import Array
from wgarray._array.ndarray import ndarray
from wgarray._core.device_only import device_only
from wgarray._core.trace import in_progress
from wgarray._dtypes import is_inexact, is_numeric, kind_of
from wgarray._errors import with_user_line
from wgarray._modules.base import (
    ModuleBase,
    ModuleOrigin,
    is_known_parameter,
    is_parameter,
    note_holder,
)
from wgarray._modules.copies import current_copies
from wgarray._modules.ensembles import mapped_recipe
from wgarray._modules.hidden import host_array_error, require_no_hidden_parts, without_closures
from wgarray._modules.switches import note_switch
from wgarray._modules.traversal import ModuleEntry, walk
from wgarray._modules.treedef import flatten_module, parameters_like, unflatten_module
from wgarray._modules.wrapped import is_part
from wgarray._names import stable
from wgarray._numpy.creation.from_data import array, asarray
from wgarray._runtime.adapters import Device, DeviceLike
from wgarray._types import ArrayLike, DTypeLike

_Result = TypeVar("_Result", covariant=True)

# The ids of the modules that `train` or `apply` is inside. A part may hold its owner's method.
_entered: ContextVar[tuple[int, ...]] = ContextVar("modules", default=())


class _HasForward(Protocol[_Result]):
    """Tells a type checker that calling a module returns what its `forward` does."""

    def forward(self, *args: Any, **kwargs: Any) -> _Result: ...


@stable
class IncompatibleKeys(NamedTuple):
    """The result of `load_state_dict`: the names that only the module, or only the dict, has."""

    missing_keys: list[str]
    unexpected_keys: list[str]


def Parameter(data: ArrayLike) -> ndarray:
    """Return a copy of floating-point `data` on the device.

    Any floating-point array attribute of a module is a parameter, so this serves only to port code
    from PyTorch, and to upload host data.
    """
    found = array(data)
    if not is_parameter(found):
        raise TypeError(f"a parameter must be floating-point, not {found.dtype}")
    note_holder(found, None)
    return found


_TREE_RULES = tree._ModuleRules(
    parameters_like, lambda recipe, *rest: without_closures(mapped_recipe(recipe, *rest))
)


def _register(kind: type[Module]) -> None:
    """Make the instances of a class of modules branches of trees."""
    tree.register(kind, flatten_module, unflatten_module)
    tree._module_rules[kind] = _TREE_RULES


def _is_dtype(x: Any) -> bool:
    """Return whether a positional argument of `Module.to` names a dtype rather than a device."""
    if x is None or isinstance(x, Device | int):
        return False
    try:
        return bool(is_numeric(numpy.dtype(x)))
    except TypeError:
        return False


class Module(ModuleBase):
    """The base class of layers and models.

    A subclass assigns arrays and other modules to its attributes, and defines `forward`. Its
    floating-point arrays, and those of the modules inside it, are its parameters. An array that is
    used in two places is one parameter. A module inside a list, a dict, a bound method, a
    `functools.partial` or a transform such as `checkpoint` is a part like any other.

    A module is a tree whose leaves are its parameters, so it can be passed to `wgarray.grad`, and
    its gradient is a module of the same class. Buffers (see `register_buffer`) are state: they have
    no gradient, are written in place, and are shared with the copies that transforms and `tree.map`
    make. An ensemble that `tree.map` stacks has the buffers of each member.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> class Residual(nn.Module):
    ...     def __init__(self, size):
    ...         self.inner = nn.Linear(size, size)
    ...         self.gain = np.ones(size, "float32")
    ...
    ...     def forward(self, x):
    ...         return x + self.gain * self.inner(x)
    >>> model, x = Residual(4), np.ones((2, 4), "float32")
    >>> [name for name, _ in model.named_parameters()]
    ['inner.weight', 'inner.bias', 'gain']
    >>> grads = np.grad(lambda model: model(x).sum())(model)
    >>> grads.inner.weight.shape
    (4, 4)
    """

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        module = super().__new__(cls)
        vars(module).update(training=True, _origin=ModuleOrigin())
        return module

    def __init_subclass__(cls, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)
        if set(vars(cls).get("__slots__", ())) - {"__dict__", "__weakref__"}:
            raise TypeError(
                f"{cls.__name__} has __slots__, whose values would not be trained, copied or "
                "saved; give a Module ordinary attributes"
            )
        _register(cls)
        cls._class_parts += tuple(
            (x, f"the class attribute {cls.__name__}.{name}")
            for name, x in vars(cls).items()
            if isinstance(x, ModuleBase) or is_known_parameter(x)
        )

    @property
    def training(self) -> bool:
        """Whether the module is in training mode."""
        return bool(vars(self)["training"])

    @training.setter
    def training(self, mode: bool) -> None:
        vars(self)["training"] = mode

    if TYPE_CHECKING:  # `register_buffer` and the like add attributes that a checker cannot see

        def __getattr__(self, name: str) -> Any: ...

    def __setattr__(self, name: str, value: Any) -> None:
        old = vars(self).get(name)
        if isinstance(old, Array) and value is not old and in_progress():
            problem = f"inside {in_progress()[-1].name}, the array {name!r} of a module is rebound"
            remedy = (
                f"write it in place, as self.{name}[...] = value, or if it is no state, return it"
            )
            raise TypeError(with_user_line(problem, remedy))
        if isinstance(value, numpy.ndarray) and (isinstance(old, Array) or name in self._buffers):
            value = asarray(value)  # it takes the role of the array that it replaces
        elif isinstance(value, Array) and is_parameter(value) and core.is_scalar(value):
            value = array(value)  # a parameter must be writeable, and a scalar is not
        if isinstance(value, Array) and is_parameter(value) and name not in self._buffers:
            note_holder(value, self)
        if name in self._frozen and value is not old:
            self._frozen -= {name}
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        for flags in ("_buffers", "_unsaved", "_frozen"):
            if name in getattr(self, flags):
                setattr(self, flags, getattr(self, flags) - {name})

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the module's result, as its class describes. Call the module rather than this."""
        raise NotImplementedError(f"{type(self).__name__} does not define forward")

    # The `Any` in the result lets a subclass override this with another type of result.
    @device_only
    def __call__(self: _HasForward[_Result], *args: Any, **kwargs: Any) -> _Result | Any:
        if (copies := current_copies.get()) is None:
            return self.forward(*args, **kwargs)
        return copies.call_forward(self.forward, args, kwargs)

    def _check_name(self, name: str) -> None:
        """Raise unless `name` can be that of a new parameter, buffer or submodule."""
        if not isinstance(name, str):
            raise TypeError(f"a name must be a string, not {type(name).__name__}")
        if not name or "." in name:
            raise KeyError(f"a name must be neither empty nor dotted, but is {name!r}")
        if hasattr(type(self), name):
            raise KeyError(f"{type(self).__name__} already has an attribute {name!r}")

    def register_buffer(self, name: str, tensor: ArrayLike | None, persistent: bool = True) -> None:
        """Set an attribute to an array, or None, and mark it as state rather than as a parameter.

        A state dict holds the buffer only if it is `persistent`.
        """
        self._check_name(name)
        if name in vars(self) and name not in self._buffers:
            raise KeyError(f"{type(self).__name__} already has an attribute {name!r}")
        found = None if tensor is None else asarray(tensor)
        if found is not None and not isinstance(found, Array):
            raise TypeError(f"a buffer must be an array of numbers, not of {found.dtype}")
        self._buffers |= {name}
        setattr(self, name, found)
        self._unsaved = self._unsaved - {name} if persistent else self._unsaved | {name}

    def register_parameter(self, name: str, param: ArrayLike | None) -> None:
        """Set an attribute to a floating-point array, or None. Host data is uploaded."""
        self._check_name(name)
        is_ready = param is None or (isinstance(param, Array) and is_parameter(param))
        setattr(self, name, param if is_ready else Parameter(param))  # type: ignore[arg-type]

    def add_module(self, name: str, module: Callable[..., object] | None) -> None:
        """Set an attribute to a module, a wrapper of one such as `checkpoint(module)`, or None."""
        self._check_name(name)
        if module is not None and not is_part(module):
            raise TypeError(f"{type(self).__name__} takes modules, not {type(module).__name__}")
        setattr(self, name, module)

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, ndarray]]:
        """Iterate over the parameters with their dotted names, such as `0.weight`.

        Args:
            prefix: A name to put before all the names.
            recurse: Whether to include the parameters of submodules.
            remove_duplicate: Whether a tied parameter comes only under its first name.
        """
        for part in walk(self, prefix, recurse, not remove_duplicate):
            if part.is_parameter:
                note_holder(part.item, part.owner)
                note_holder(part.item, self)
                yield part[:2]

    def parameters(self, recurse: bool = True) -> Iterator[ndarray]:
        """Iterate over the distinct parameters, frozen ones too, in the order of assignment."""
        return (x for _, x in self.named_parameters("", recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, ndarray]]:
        """Iterate over the buffers with their dotted names, as `named_parameters` does."""
        return (x[:2] for x in walk(self, prefix, recurse, not remove_duplicate) if x.is_buffer)

    def buffers(self, recurse: bool = True) -> Iterator[ndarray]:
        """Iterate over the distinct buffers."""
        return (x for _, x in self.named_buffers("", recurse))

    def named_modules(self, *, prefix: str = "") -> Iterator[tuple[str, Module]]:
        """Iterate over this module and all those inside it, with their dotted names."""
        return (x[:2] for x in walk(self, prefix) if isinstance(x.item, Module))

    def modules(self) -> Iterator[Module]:
        """Iterate over this module and all those inside it."""
        return (x for _, x in self.named_modules())

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """Iterate over the modules directly inside this one, with their names."""
        inside = walk(self, recurse=False)
        return (x[:2] for x in inside if isinstance(x.item, Module) and x.item is not self)

    def children(self) -> Iterator[Module]:
        """Iterate over the modules directly inside this one."""
        return (x for _, x in self.named_children())

    def get_submodule(self, target: str) -> Module:
        """Return the module that has a dotted name, such as `layers.0`."""
        for name, x, _, _ in walk(self, ties=True):
            if name == target and isinstance(x, Module):
                return x
        raise AttributeError(f"{type(self).__name__} has no module {target!r}")

    def _for_each_child(self, act: Callable[[Module], object]) -> None:
        """Call a function on each module directly inside, unless it is one around this one."""
        outer = _entered.get()
        try:
            _entered.set(entered := (*outer, id(self)))
            for child in [x for x in self.children() if id(x) not in entered]:
                act(child)
        finally:
            _entered.set(outer)

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call `fn` on each module inside and then on this one, and return this one."""
        self._for_each_child(lambda child: child.apply(fn))
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        """Set `training` to `mode` here and in every module inside, and return this one."""
        if not isinstance(mode, bool):
            raise ValueError(f"the mode must be True or False, not {mode!r}")
        if not _entered.get():
            self._require_no_hidden_parts(for_mode=True)
        self._switch("training", mode)
        # A subclass may override `train`, to keep a part in one mode.
        self._for_each_child(lambda child: child.train(mode))
        return self

    def _switch(self, name: str, value: object) -> None:
        """Set a flag. In the copy that a derivative or `vmap` made, the original keeps its own."""
        note_switch(self, name)
        setattr(self, name, value)
        if (copies := current_copies.get()) is not None:
            copies.keep_private(self, name)

    def _require_no_hidden_parts(self, for_mode: bool = False) -> None:
        try:
            recipe = flatten_module(self)[1]
        except ValueError:  # a list that contains itself, which only a tree must not have
            return
        require_no_hidden_parts(recipe, for_mode)

    def eval(self) -> Self:
        """Switch to evaluation mode, as `train(False)` does, and return the module."""
        return self.train(False)

    def _set_frozen(self, names: tuple[str, ...], frozen: bool) -> Self:
        """Freeze or unfreeze the parameters under `names`, or all if there are no names.

        The flag belongs to an attribute, so the arrays of one list or dict change only together.
        """
        parts = [x for x in walk(self, ties=True) if x.is_parameter]

        def is_under(part: ModuleEntry, name: str) -> bool:
            return part.name == name or part.name.startswith(f"{name}.")

        if unknown := [name for name in names if not any(is_under(x, name) for x in parts)]:
            raise KeyError(f"{type(self).__name__} has no parameters under {unknown}")
        chosen = {id(x.item) for x in parts if not names or any(is_under(x, n) for n in names)}
        changed = {(id(x.owner), x.attribute) for x in parts if id(x.item) in chosen}
        for name, x, owner, attribute in parts:
            if id(x) not in chosen and (id(owner), attribute) in changed:
                raise ValueError(f"{name} can be frozen only with all of {attribute!r}")
        for _, x, owner, attribute in parts:
            note_holder(x, owner)
            if (id(owner), attribute) in changed and frozen != (attribute in owner._frozen):
                owner._switch("_frozen", owner._frozen ^ {attribute})  # type: ignore[attr-defined]
        return self

    def freeze(self, *names: str) -> Self:
        """Freeze the named parameters, or all if none is named, and return the module.

        A frozen parameter has a gradient of zero, and optimizers leave it alone. Each name is that
        of a parameter, such as `fc.weight`, or of a module that holds some.
        """
        return self._set_frozen(names, True)

    def unfreeze(self, *names: str) -> Self:
        """Undo `freeze` for the named parameters, or for all, and return the module."""
        return self._set_frozen(names, False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Unfreeze all parameters, or with False freeze them. This is PyTorch's spelling."""
        return self._set_frozen((), not requires_grad)

    def state_dict(self, *, prefix: str = "") -> dict[str, ndarray]:
        """Return the parameters and the persistent buffers by dotted name, each after `prefix`.

        They are the arrays themselves, so copy them to keep their present values. A tied array
        comes under each of its names.
        """
        self._require_no_hidden_parts()
        return {
            prefix + x.name: x.item
            for x in walk(self, ties=True)
            if x.is_parameter or (x.is_buffer and x.attribute not in x.owner._unsaved)
        }

    def load_state_dict(
        self, state_dict: Mapping[str, ArrayLike], strict: bool = True
    ) -> IncompatibleKeys:
        """Copy values into the module's arrays, which keep their dtype and device.

        A tied array needs just one of its names. If any shape is wrong, or with `strict` any key,
        RuntimeError lists all the faults and nothing is changed. The result lists the keys that are
        missing and those that are unexpected.
        """
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"a state dict is a mapping, not a {type(state_dict).__name__}")
        own = self.state_dict()
        given = {id(x) for name, x in own.items() if name in state_dict}
        keys = IncompatibleKeys(
            [name for name, x in own.items() if id(x) not in given],
            [name for name in state_dict if name not in own],
        )
        faults = [
            f"{kind} keys: {', '.join(map(repr, names))}"
            for kind, names in zip(("missing", "unexpected"), keys)
            if names and strict
        ]
        values = {
            name: x if isinstance(x, Array) else numpy.asarray(x)
            for name, x in state_dict.items()
            if name in own
        }
        for name, x in values.items():
            if x.shape != own[name].shape:
                faults.append(f"{name!r} has shape {x.shape}, but needs {own[name].shape}")
            elif not numpy.can_cast(x.dtype, own[name].dtype, "same_kind"):
                faults.append(f"{name!r} has dtype {x.dtype}, but needs {own[name].dtype}")
            elif isinstance(own[name], numpy.ndarray):
                raise host_array_error(name)
            elif core.is_scalar(own[name]) or not own[name]._writeable:
                faults.append(f"the module's {name!r} is read-only")
        if faults:
            heading = f"the state dict does not fit this {type(self).__name__}:"
            raise RuntimeError("\n  ".join([heading, *faults]))
        # All the values are copied before any is written, since converting may fail, and since a
        # value may be another of the module's own arrays.
        ready = {
            name: asarray(x, own[name].dtype, device=own[name].device, copy=True)
            for name, x in values.items()
        }
        for name, value in ready.items():
            own[name][...] = value
        return keys

    def to(
        self,
        *args: Any,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> Self:
        """Move all arrays to a device, or cast the floating-point ones, and return the module.

        A positional argument may be a device or a dtype. The arrays stay the same objects, so ties
        hold, but earlier views of them keep the old storage.
        """
        for x in args:
            device, dtype = (device, x) if _is_dtype(x) else (x, dtype)
        dtype = None if dtype is None else device_dtype(dtype)
        if dtype is not None and not is_inexact(dtype):
            raise TypeError(f"a module can be cast only to a floating-point dtype, not {dtype}")
        if in_progress():
            problem = f"inside {in_progress()[-1].name}, a module is moved or cast"
            raise TypeError(with_user_line(problem, "do that beforehand, or use wgarray.tree.map"))
        device = None if device is None else stream_named(device).device
        moves = []
        for name, x, owner, attribute in walk(self):
            if not isinstance(x, Array):
                if is_parameter(x):
                    raise host_array_error(name)
                continue
            is_cast = dtype is not None and kind_of(x.dtype) in ("f", kind_of(dtype))
            is_cast = is_cast and attribute not in owner._uncast
            new = asarray(x, dtype if is_cast else None, device=device)
            if new._storage is not x._storage:
                moves.append((x, new))
        for x, new in moves:
            x._point_at(new)
            x._base = None
        return self

    def half(self) -> Self:
        """Cast the floating-point arrays to float16, and return the module."""
        return self.to(dtype="float16")

    def float(self) -> Self:
        """Cast the floating-point arrays to float32, and return the module."""
        return self.to(dtype="float32")

    def double(self) -> Self:
        """Cast the floating-point arrays to float64, and return the module."""
        return self.to(dtype="float64")

    def extra_repr(self) -> str:
        """Return the settings to show when the module is printed. Subclasses may override it."""
        return ""

    @reprlib.recursive_repr()
    def __repr__(self) -> str:
        inside = [x for x in walk(self, recurse=False, ties=True) if x.item is not self]
        inner = [f"({x.name}): {x.item!r}" for x in inside if isinstance(x.item, Module)]
        if not inner:
            return f"{type(self).__name__}({self.extra_repr()})"
        lines = "\n".join(filter(None, [self.extra_repr(), *inner])).replace("\n", "\n  ")
        return f"{type(self).__name__}(\n  {lines}\n)"


_register(Module)
