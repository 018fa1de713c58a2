"""Lists what wgarray promises, for the tests and for the API reference."""

import ast
import functools
import importlib
import importlib.util
import inspect
import pathlib
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

import wgarray

PACKAGE = pathlib.Path(wgarray.__file__).parent
OPTIONAL = {"wgarray.dask": "distributed"}  # modules, and the packages that they need


class Entry(NamedTuple):
    module: str
    name: str  # dotted, for a member of a class
    value: Any
    doc: str | None  # as an editor finds it, without running anything


def absent_modules() -> set[str]:
    return {name for name, needed in OPTIONAL.items() if importlib.util.find_spec(needed) is None}


def modules() -> list[str]:
    """Those with no private part in their name, unless they need a package that is absent."""
    paths = (path.relative_to(PACKAGE.parent).with_suffix("") for path in PACKAGE.rglob("*.py"))
    names = (".".join(path.parts).removesuffix(".__init__") for path in paths)
    absent = absent_modules()
    return sorted(name for name in names if "._" not in name and name not in absent)


@functools.cache
def _source(module: str) -> list[ast.stmt]:
    path = PACKAGE.parent / module.replace(".", "/")
    path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return ast.parse(path.read_text(encoding="utf-8")).body


def _bindings(body: list[ast.stmt]) -> dict[str, tuple[Any, str | None]]:
    """For each name, what binds it and the docstring written there."""
    found: dict[str, tuple[Any, str | None]] = {}
    for statement, following in zip(body, [*body[1:], None]):
        match statement:
            case ast.If():
                found |= _bindings(statement.body) | _bindings(statement.orelse)
            case ast.ImportFrom():
                for alias in statement.names:
                    found[alias.asname or alias.name] = f"{statement.module}:{alias.name}", None
            case ast.FunctionDef() | ast.ClassDef():
                earlier = found.get(statement.name, (None, None))[1]  # a property, or an overload
                found[statement.name] = statement, ast.get_docstring(statement) or earlier
            case ast.Assign() | ast.AnnAssign():
                text = getattr(following, "value", None) if type(following) is ast.Expr else None
                doc = inspect.cleandoc(text.value) if isinstance(text, ast.Constant) else None
                for node in ast.walk(statement):
                    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                        found[node.id] = statement.value, doc
    return found


@functools.cache
def _module_bindings(module: str) -> dict[str, tuple[Any, str | None]]:
    return _bindings(_source(module))


def static_names(module: str) -> set[str]:
    """The names that an editor sees in a module."""
    return set(_module_bindings(module))


def _definition(module: str, name: str) -> tuple[Any, str | None] | None:
    """Follows imports and aliases. None if they lead out of the package."""
    binding, doc = _module_bindings(module)[name]
    if isinstance(binding, str):
        origin, _, original = binding.partition(":")
        return _definition(origin, original) if origin.startswith("wgarray") else None
    if isinstance(binding, ast.Name) and doc is None:
        return _definition(module, binding.id)
    return binding, doc


def _member_doc(kind: type, name: str) -> str | None:
    """A method that overrides another has its docstring, unless it has its own."""
    found = (getattr(vars(base).get(name), "__doc__", None) for base in kind.__mro__[:-1])
    return next((inspect.cleandoc(doc) for doc in found if doc), None)


def _members(module: str, owner: str, kind: type) -> Iterator[Entry]:
    """What comes from a public base class is listed there."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("wgarray")]
    listed = [base for base in ours[1:] if "._" not in base.__module__]
    for name in sorted({name for base in ours for name in vars(base) if name[0] != "_"}):
        value = inspect.getattr_static(kind, name)
        if any(inspect.getattr_static(base, name, None) is value for base in listed):
            continue
        is_data = not (inspect.isroutine(value) or isinstance(value, property))
        yield Entry(module, f"{owner}.{name}", value, None if is_data else _member_doc(kind, name))


def entries(module: str) -> Iterator[Entry]:
    """A module's own public names and their members. NumPy's objects are left out."""
    namespace = importlib.import_module(module)
    for name in sorted(static_names(module) & set(vars(namespace))):
        value = vars(namespace)[name]
        if name.startswith("_") or isinstance(value, types.ModuleType):
            continue
        definition = _definition(module, name)
        if definition is None:
            continue
        # An editor follows `normal = generator.normal` to the method.
        doc = inspect.getdoc(value) if inspect.ismethod(value) else definition[1]
        yield Entry(module, name, value, doc)
        if isinstance(value, type):
            yield from _members(module, name, value)


class _Text(str):
    __repr__ = str.__str__


def _plain(default: Any) -> Any:
    is_literal = isinstance(default, bool | int | float | str | tuple | None)
    return default if is_literal or default is inspect.Parameter.empty else _Text("...")


def signature(value: Any) -> str:
    """Without annotations, and with `...` for a default that is no literal; or else empty."""
    is_error = isinstance(value, type) and issubclass(value, BaseException)
    if is_error or isinstance(value, wgarray.ufunc) or not callable(value):
        return ""
    parameters = inspect.signature(value).parameters.values()
    plain = [p.replace(annotation=p.empty, default=_plain(p.default)) for p in parameters]
    return str(inspect.Signature(plain))
