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
_LINKS = "NumPy's reference explains the arguments:"
_NO_WARNINGS = " Unlike NumPy's, it gives no floating-point warnings."
# An assignment, and the docstring under it that only editors would see.
_DOCUMENTED_ASSIGNMENT = re.compile(r'^(\w+) = .*\n"""(.+)"""$', re.MULTILINE)


def _waiting(name: str, function: object) -> str:
    if name in ALWAYS:
        return "It waits for the device, to read values back."
    if name in SOMETIMES:
        return "With some arguments it waits for the device, to read values back."
    if isinstance(function, types.FunctionType | staticmethod):
        return "It does not wait for the device, unless an option such as a size is a device array."
    return "It does not wait for the device, unless `errstate` asks for checks."


def _complete(function: object, name: str, waiting: str | None) -> None:
    """Add to a docstring. A function that has several names gets a link for each."""
    text = function.__doc__
    if not text:  # `python -OO` drops docstrings
        return
    if _LINKS not in text:
        # What the source says about waiting is more exact than a measurement on a few cases.
        notes = [waiting] if waiting and "wait" not in text else []
        text = "\n\n".join([inspect.cleandoc(text), *notes, _LINKS])
    folder = "random/generated" if name.startswith("random.") else "generated"
    function.__doc__ = f"{text}\n{_REFERENCE}{folder}/numpy.{name}.html"


def document_ufuncs(module: types.ModuleType) -> None:
    """Give each ufunc of a module the docstring that stands under its assignment."""
    source = "".join(linecache.getlines(str(module.__file__), vars(module)))
    for name, text in _DOCUMENTED_ASSIGNMENT.findall(source):
        ufunc = getattr(module, name)
        gives_floats = any(loop.endswith("d") for loop in ufunc.types)
        ufunc.__doc__ = text + _NO_WARNINGS * gives_floats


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
            _complete(function, name, _waiting(name, function))


def document_methods(kind: type, prefix: str) -> None:
    """Complete the docstrings of a class's methods. `prefix` names NumPy's class.

    A method of arrays waits for the device if the function of the same name does.
    """
    for name in dir(operator.attrgetter(prefix)(numpy)):
        method = None if name.startswith("_") else getattr(kind, name, None)
        if isinstance(method, types.FunctionType):
            is_function = prefix == "ndarray" and name in vars(numpy)
            _complete(method, f"{prefix}.{name}", _waiting(name, method) if is_function else None)
