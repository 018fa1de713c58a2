"""What `help` and `inspect` show of public names."""

import inspect
import pickle
import pydoc
import re
import traceback
import typing

import public_api
import pytest

import wgarray as wg

NUMPY_MODULES = ["wgarray", "wgarray.linalg", "wgarray.fft", "wgarray.emath"]
CLASSES = {
    f"{x.module}.{x.name}": x.value
    for module in public_api.modules()
    for x in public_api.entries(module)
    if isinstance(x.value, type) and x.value.__module__.startswith("wgarray")
}


def help_of(thing):
    return " ".join(pydoc.render_doc(thing, renderer=pydoc.plaintext).split())


@pytest.mark.parametrize(
    "function, page, waiting",
    [
        (wg.unique, "generated/numpy.unique", "waits for the device"),
        (wg.where, "generated/numpy.where", "waits"),
        (wg.matmul, "generated/numpy.matmul", "It does not wait"),
        (wg.amax, "generated/numpy.max", "It does not wait"),
        (wg.exp, "generated/numpy.exp", "It does not wait"),
        (wg.linalg.solve, "generated/numpy.linalg.solve", "waits"),
        (wg.ndarray.sum, "generated/numpy.ndarray.sum", "It does not wait"),
        (wg.ndarray.nonzero, "generated/numpy.ndarray.nonzero", "waits"),
        (wg.random.RandomState.normal, "random/generated/numpy.random.RandomState.normal", ""),
        (wg.random.Generator.normal, "random/generated/numpy.random.Generator.normal", ""),
    ],
)
def test_help_has_a_link_and_says_whether_the_function_waits(function, page, waiting):
    text = help_of(function)
    assert text.count("explains the arguments") == 1 and waiting in text
    assert f"https://numpy.org/doc/stable/reference/{page}.html" in text


@pytest.mark.parametrize("module", NUMPY_MODULES)
def test_each_numpy_function_has_its_written_docstring_and_then_the_notes(module):
    original = pydoc.locate(module.replace("wgarray", "numpy"))
    entries = [x for x in public_api.entries(module) if x.name in vars(original)]
    functions = [x for x in entries if inspect.isfunction(x.value) or type(x.value) is wg.ufunc]
    functions = [x for x in functions if x.value.__name__ == x.name]  # leaves out other names
    assert functions
    for x in functions:
        assert x.value.__doc__.startswith(x.doc), x.name
        assert re.search(r"wait.*numpy\.org", x.value.__doc__, re.S), x.name
        assert len(re.findall("It does not wait for the device, unless", x.value.__doc__)) <= 1


def test_help_says_that_a_fallback_runs_on_the_host():
    assert "runs it on the host" in help_of(wg.busday_count)
    assert "weekmask" in help_of(wg.busday_count)


def test_getsource_finds_each_public_class():
    assert len(CLASSES) > 80
    for name, kind in CLASSES.items():
        source = inspect.getsource(kind)
        assert re.match(rf"(@.*\n)*class {kind.__name__}\b", source), name
        assert (kind.__doc__ or "").partition("\n")[0] in source, name


def test_the_annotations_of_each_public_name_resolve():
    entries = [x for module in public_api.modules() for x in public_api.entries(module)]
    values = [x.value.fget if isinstance(x.value, property) else x.value for x in entries]
    annotated = [x for x in values if inspect.isroutine(x) or inspect.isclass(x)]
    assert sum(bool(typing.get_type_hints(x)) for x in annotated) > 700
    assert typing.get_type_hints(wg.ndarray.reshape)["return"] is wg.ndarray


def test_pickles_name_a_public_class_by_a_module_that_never_moves():
    for name, kind in CLASSES.items():
        assert "._" not in kind.__module__ or kind.__module__ == "wgarray._pickles", name
        assert pickle.loads(pickle.dumps(kind)) is kind


def test_a_traceback_shows_the_right_line_of_a_public_module():
    with pytest.raises(AttributeError) as caught:
        wg.no_such_name  # noqa: B018
    frames = traceback.extract_tb(caught.tb)
    assert "_from_numpy(name)" in next(x.line for x in frames if x.filename == wg.__file__)
