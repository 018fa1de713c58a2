"""Completes the docstrings of NumPy's functions with what can be generated.

A docstring in the source says what a function does, and how it differs from NumPy's. This module
adds whether it waits for the device, and a link to the page that explains its arguments.
"""

import inspect
import linecache
import operator
import re
import types

import numpy

from wgarray._help.waits import ALWAYS, SOMETIMES

_REFERENCE = "https://numpy.org/doc/stable/reference/"
_NO_WARNINGS = "Unlike NumPy's, it gives no floating-point warnings."
# An assignment, and the docstring under it that only editors would see.
_DOCUMENTED_ASSIGNMENT = re.compile(r'^(\w+) = .*\n"""(.+)"""$', re.MULTILINE)


def _waiting(name: str, function: object) -> str:
    if name in ALWAYS:
        return "It waits for the device, to read values back."
    if name in SOMETIMES:
        return "With some arguments it waits for the device, to read values back."
    if isinstance(function, types.FunctionType):
        return "It does not wait for the device, except to read a size or an axis that is there."
    return "It does not wait for the device."


def _link(name: str) -> str:
    folder = "random/generated" if name.startswith("random.") else "generated"
    return f"NumPy's page explains the arguments:\n{_REFERENCE}{folder}/numpy.{name}.html"


def _append(documented: object, *paragraphs: str) -> None:
    if documented.__doc__:  # `python -OO` drops docstrings
        documented.__doc__ = "\n\n".join([inspect.cleandoc(documented.__doc__), *paragraphs])


def document_ufuncs(module: types.ModuleType) -> None:
    """Give each ufunc of a module the docstring that stands under its assignment."""
    source = "".join(linecache.getlines(str(module.__file__), vars(module)))
    for name, text in _DOCUMENTED_ASSIGNMENT.findall(source):
        getattr(module, name).__doc__ = f"{text} {_NO_WARNINGS}"


def numpy_functions(module: types.ModuleType) -> dict[str, object]:
    """Return a module's own versions of NumPy's functions, by names such as `linalg.solve`."""
    path = module.__name__.partition(".")[2]
    original = vars(operator.attrgetter(path)(numpy) if path else numpy)
    return {
        f"{path}.{name}".lstrip("."): x
        for name, x in vars(module).items()
        if name in original and x is not original[name] and not name.startswith("_")
        if callable(x) and not isinstance(x, type) and getattr(x, "__name__", None) == name
    }


def document_functions(*modules: types.ModuleType) -> None:
    """Complete the docstrings of the modules' NumPy functions."""
    for module in modules:
        for name, function in numpy_functions(module).items():
            _append(function, _waiting(name, function), _link(name))


def document_methods(kind: type, prefix: str) -> None:
    """Link each method of a class to NumPy's page. `prefix` names NumPy's class."""
    for name in dir(operator.attrgetter(prefix)(numpy)):
        method = getattr(kind, name, None)
        is_own = isinstance(method, types.FunctionType) and _REFERENCE not in str(method.__doc__)
        if is_own and not name.startswith("_"):
            _append(method, _link(f"{prefix}.{name}"))
