"""Each of NumPy's functions on numbers, compared with NumPy and with no host fallback."""

import ast
import functools
import inspect

import numpy
import pytest
from names_table import LISTED, Variant, compare, load_cases

import wgarray as wg

pytestmark = pytest.mark.native_only

CASES = load_cases()
ON_HOST = ("linalg.eig", "linalg.eigvals", "roots")  # all need non-symmetric eigenvalues

QUICK = [Variant("float64", form) for form in ("dense", "dispatch", "list", "empty")]
THOROUGH = [
    *(Variant(dtype, "strided") for dtype in ("int32", "float32")),
    *(Variant(dtype, "dense") for dtype in ("bool", "uint8", "complex64")),
]


def find(library, name):
    return functools.reduce(lambda x, part: getattr(x, part, None), name.split("."), library)


# NumPy drops a name now and then, and wgarray keeps it.
NAMES = [name for name in CASES if find(numpy, name) is not None]


def run(name, variants):
    for call in CASES[name]:
        for variant in variants:
            try:
                compare(call, variant)
            except BaseException as error:
                error.add_note(f"in {call} with {variant} inputs")
                raise


@pytest.fixture
def name(request):
    if request.param in ON_HOST:
        request.getfixturevalue("allow_fallback")
    return request.param


@pytest.mark.parametrize("name", NAMES, indirect=True)
def test_name(name):
    run(name, QUICK)
    assert any(compare(call, variant) for call in CASES[name] for variant in QUICK + THOROUGH)


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES, indirect=True)
def test_name_in_other_dtypes(name):
    run(name, THOROUGH)


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES, indirect=True)
def test_name_in_other_orders(name):
    run(name, [Variant("float64", form) for form in ("transposed", "rotated")])


def test_every_listed_name_has_cases():
    assert not [name for name in LISTED if name not in CASES]


def signature(function):
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):
        return inspect.Signature()


def named(function):
    loose = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    return [p for p in signature(function).parameters.values() if p.kind not in loose]


FUNCTIONS = [
    name
    for name in NAMES
    if inspect.isroutine(inspect.unwrap(find(numpy, name))) and not name.startswith("ndarray.")
]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_numpy_keywords_are_accepted(name):
    for parameter in named(find(numpy, name)):
        if parameter.kind is not parameter.POSITIONAL_ONLY:
            signature(find(wg, name)).bind_partial(**{parameter.name: None})


@pytest.mark.parametrize("name", FUNCTIONS)
def test_cases_use_every_parameter(name):
    original, used = find(numpy, name), {"like", "device", "subok"}
    parameters = [parameter.name for parameter in named(original)]
    for call in (call for key in NAMES if find(numpy, key) is original for call in CASES[key]):
        for node in ast.walk(ast.parse(call)):
            if isinstance(node, ast.Call) and find(numpy, ast.unparse(node.func)[3:]) is original:
                used.update(parameters[: len(node.args)], (word.arg for word in node.keywords))
    assert not set(parameters) - used
