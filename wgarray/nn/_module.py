"""The base class of layers and models."""

import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy

from wgarray import tree
from wgarray._array import core
from wgarray._array.convert import device_dtype, stream_named
from wgarray._array.core import Array
from wgarray._core.trace import in_progress
from wgarray._dtypes import is_inexact, is_numeric
from wgarray._engine.capture import retire
from wgarray._errors import with_user_line
from wgarray._names import stable
from wgarray._numpy.creation.from_data import array, asarray
from wgarray._runtime.adapters import Device
from wgarray.nn._guards import guard_module, guarded, register_module
from wgarray.nn._traversal import ModuleBase, ModuleEntry, is_parameter, walk
from wgarray.nn._treedef import flatten_module, unflatten_module


@stable
class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


def Parameter(data: Any) -> Any:
    """A copy of `data` on the device. Any floating-point array attribute is a parameter, so this
    serves only to port code from PyTorch, and to upload host data.
    """
    found = array(data)
    if not is_parameter(found):
        raise TypeError(f"a parameter must be floating-point, not {found.dtype}")
    return found


def _is_dtype(x: Any) -> bool:
    if x is None or isinstance(x, Device | int):
        return False
    try:
        return bool(is_numeric(numpy.dtype(x)))
    except TypeError:
        return False


class Module(ModuleBase):
    """A plain class whose floating-point arrays, and those of the modules in it, are parameters.

    Define `forward`. A module is a tree whose leaves are its parameters, so it can be passed to
    `wgarray.grad`, and its gradient is a module of the same class. An array that is used in two
    places is one parameter. Buffers are state: they have no gradient, are written in place, and
    are shared with the copies that transforms and `tree.map` make.
    """

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        module = super().__new__(cls)
        vars(module)["training"] = True
        register_module(module)
        return module

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        tree.register(cls, flatten_module, unflatten_module)
        for name, x in list(vars(cls).items()):
            if isinstance(x, types.FunctionType) and not name.startswith("__"):
                setattr(cls, name, guarded(x))

    @property
    def training(self) -> bool:
        """Whether the module is in training mode."""
        guard_module(self)
        return bool(vars(self)["training"])

    @training.setter
    def training(self, mode: bool) -> None:
        vars(self)["training"] = mode

    def __setattr__(self, name: str, value: Any) -> None:
        old = vars(self).get(name)
        if isinstance(old, Array) and value is not old and in_progress():
            problem = f"inside {in_progress()[-1].name}, the array {name!r} of a module is rebound"
            remedy = (
                f"write it in place, as self.{name}[...] = value, or if it is no state, return it"
            )
            raise TypeError(with_user_line(problem, remedy))
        if isinstance(value, numpy.ndarray) and (isinstance(old, Array) or name in self._buffers):
            value = asarray(value)  # or else it would silently stop being trained and saved
        elif is_parameter(value) and core.is_scalar(value):
            value = array(value)  # a scalar cannot be written
        if name in self._frozen and value is not old:
            self._frozen -= {name}
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        for flags in ("_buffers", "_unsaved", "_frozen"):
            if name in getattr(self, flags):
                setattr(self, flags, getattr(self, flags) - {name})

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the module's result, as its class describes. Call the module, not this."""
        raise NotImplementedError(f"{type(self).__name__} does not define forward")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        guard_module(self)
        return self.forward(*args, **kwargs)

    def _check_name(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a name must be a string, not {type(name).__name__}")
        if not name or "." in name:
            raise KeyError(f"a name must be neither empty nor dotted, but is {name!r}")
        if hasattr(type(self), name):
            raise KeyError(f"{type(self).__name__} already has an attribute {name!r}")

    def register_buffer(self, name: str, tensor: Any, persistent: bool = True) -> None:
        """Add an array, or None, as state. A state dict holds it if it is `persistent`."""
        self._check_name(name)
        if name in vars(self) and name not in self._buffers:
            raise KeyError(f"{type(self).__name__} already has an attribute {name!r}")
        found = None if tensor is None else asarray(tensor)
        if found is not None and not isinstance(found, Array):
            raise TypeError(f"a buffer must be an array of numbers, not of {found.dtype}")
        setattr(self, name, found)
        self._buffers |= {name}
        self._unsaved = self._unsaved - {name} if persistent else self._unsaved | {name}

    def register_parameter(self, name: str, param: Any) -> None:
        """The same as assigning a floating-point array, or None, to an attribute."""
        self._check_name(name)
        is_ready = param is None or is_parameter(param)
        setattr(self, name, param if is_ready else Parameter(param))

    def add_module(self, name: str, module: "Module | None") -> None:
        """The same as assigning a module to an attribute."""
        self._check_name(name)
        if module is not None and not isinstance(module, Module):
            raise TypeError(f"{type(self).__name__} takes modules, not {type(module).__name__}")
        setattr(self, name, module)

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Any]]:
        """Each parameter with its dotted name, such as `0.weight`."""
        return (x[:2] for x in walk(self, prefix, recurse, not remove_duplicate) if x.is_parameter)

    def parameters(self, recurse: bool = True) -> Iterator[Any]:
        """Each parameter once, in the order of assignment. Frozen ones are among them."""
        return (x for _, x in self.named_parameters("", recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Any]]:
        """Each buffer with its dotted name."""
        return (x[:2] for x in walk(self, prefix, recurse, not remove_duplicate) if x.is_buffer)

    def buffers(self, recurse: bool = True) -> Iterator[Any]:
        """Each buffer once."""
        return (x for _, x in self.named_buffers("", recurse))

    def named_modules(self, *, prefix: str = "") -> Iterator[tuple[str, "Module"]]:
        """This module and all those inside it, with their dotted names."""
        return (x[:2] for x in walk(self, prefix) if isinstance(x.item, Module))

    def modules(self) -> Iterator["Module"]:
        """This module and all those inside it."""
        return (x for _, x in self.named_modules())

    def named_children(self) -> Iterator[tuple[str, "Module"]]:
        """The modules directly inside this one, with their names."""
        inside = walk(self, recurse=False)
        return (x[:2] for x in inside if isinstance(x.item, Module) and x.item is not self)

    def children(self) -> Iterator["Module"]:
        """The modules directly inside this one."""
        return (x for _, x in self.named_children())

    def get_submodule(self, target: str) -> "Module":
        """The module with a dotted name."""
        for name, x, _, _ in walk(self, ties=True):
            if name == target and isinstance(x, Module):
                return x
        raise AttributeError(f"{type(self).__name__} has no module {target!r}")

    def apply(self, fn: Callable[["Module"], Any]) -> Self:
        """Call `fn` on each module inside, and then on this one."""
        for child in list(self.children()):
            child.apply(fn)
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        """Set `training` here and in every module inside."""
        if not isinstance(mode, bool):
            raise ValueError(f"the mode must be True or False, not {mode!r}")
        self.training = mode
        for child in list(self.children()):
            child.train(mode)  # a subclass may override it, to keep a part in one mode
        return self

    def eval(self) -> Self:
        """The same as `train(False)`."""
        return self.train(False)

    def _set_frozen(self, names: tuple[str, ...], frozen: bool) -> Self:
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
        for _, _, owner, attribute in parts:
            if (id(owner), attribute) in changed and frozen != (attribute in owner._frozen):
                owner._frozen ^= {attribute}
        return self

    def freeze(self, *names: str) -> Self:
        """Give some parameters, or else all, a gradient of zero; optimizers then leave them alone.

        Each name is that of a parameter, such as `fc.weight`, or of a module that holds some.
        """
        return self._set_frozen(names, True)

    def unfreeze(self, *names: str) -> Self:
        """Undo `freeze`."""
        return self._set_frozen(names, False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """PyTorch's spelling of `unfreeze()` and `freeze()`."""
        return self._set_frozen((), not requires_grad)

    def state_dict(self, *, prefix: str = "") -> dict[str, Any]:
        """The parameters and persistent buffers by name. They are the arrays themselves, so copy
        them to keep their present values. A tied array comes under each of its names.
        """
        return {
            prefix + x.name: x.item
            for x in walk(self, ties=True)
            if x.is_parameter or (x.is_buffer and x.attribute not in x.owner._unsaved)
        }

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True
    ) -> IncompatibleKeys:
        """Copy values into the module's arrays, which keep their dtype and device.

        A tied array needs just one of its names. If any shape is wrong, or with `strict` any key,
        RuntimeError lists all the faults and nothing is changed.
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
            elif core.is_scalar(own[name]) or not own[name]._writeable:
                faults.append(f"the module's {name!r} is read-only")
        if faults:
            heading = f"the state dict does not fit this {type(self).__name__}:"
            raise RuntimeError("\n  ".join([heading, *faults]))
        # All are converted first, since that may fail, and a value may be another of our arrays.
        ready = {
            name: asarray(x, own[name].dtype, device=own[name].device, copy=True)
            for name, x in values.items()
        }
        for name, x in ready.items():
            own[name][...] = x
        return keys

    def to(self, *args: Any, device: Any = None, dtype: Any = None) -> Self:
        """Move all arrays to a device, or cast the floating-point ones, or both.

        The arrays stay the same objects, so ties hold; earlier views of them are left behind.
        """
        for x in args:
            device, dtype = (device, x) if _is_dtype(x) else (x, dtype)
        if dtype is not None and not is_inexact(dtype := device_dtype(dtype)):
            raise TypeError(f"a module can be cast only to a floating-point dtype, not {dtype}")
        if in_progress():
            problem = f"inside {in_progress()[-1].name}, a module is moved or cast"
            raise TypeError(with_user_line(problem, "do that beforehand, or use wgarray.tree.map"))
        device = None if device is None else stream_named(device).device
        moves = []
        for _, x, owner, attribute in (part for part in walk(self) if isinstance(part.item, Array)):
            is_cast = dtype is not None and x.dtype.kind in ("f", dtype.kind)
            is_cast = is_cast and attribute not in owner._uncast
            new = asarray(x, dtype if is_cast else None, device=device)
            if new._storage is not x._storage:
                moves.append((x, new))
        for x, new in moves:
            retire(x._storage)
            x._storage, x._layout, x._offset, x._base = new._storage, new._layout, new._offset, None
        return self

    def half(self) -> Self:
        """Cast to float16."""
        return self.to(dtype="float16")

    def float(self) -> Self:
        """Cast to float32."""
        return self.to(dtype="float32")

    def double(self) -> Self:
        """Cast to float64."""
        return self.to(dtype="float64")

    def extra_repr(self) -> str:
        """The settings to show when the module is printed."""
        return ""

    def __repr__(self) -> str:
        inside = [x for x in walk(self, recurse=False, ties=True) if x.item is not self]
        inner = [f"({x.name}): {x.item!r}" for x in inside if isinstance(x.item, Module)]
        if not inner:
            return f"{type(self).__name__}({self.extra_repr()})"
        lines = "\n".join(filter(None, [self.extra_repr(), *inner])).replace("\n", "\n  ")
        return f"{type(self).__name__}(\n  {lines}\n)"


tree.register(Module, flatten_module, unflatten_module)
