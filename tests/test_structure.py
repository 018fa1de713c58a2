"""The package's layers: a module imports only from its own and lower ones."""

import ast
import pathlib

import pytest

import wgarray

ROOT = pathlib.Path(wgarray.__file__).parent
LEVELS = [
    {"_config", "_costs", "_script", "_dtypes", "_errors", "_view", "tree", "_names", "_pickles"},
    {"_runtime", "_kernels"},
    {"_graph", "_levels"},
    {"_engine"},
    {"_primitives"},
    {"_array"},
    {"_numpy"},
    {"_random", "_custom", "_profile"},
    {"testing", "lib", "linalg", "fft", "emath", "random", "special", "_transforms", "_control"},
    {"nn", "_interop", "dask"},
    {"__init__", "__version__", "__main__"},
]


def level(name):
    return next(number for number, names in enumerate(LEVELS) if name in names)


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("path", sorted(ROOT.rglob("*.py")), ids=lambda p: str(p.relative_to(ROOT)))
def test_imports_point_down(path):
    own = path.relative_to(ROOT).parts[0].removesuffix(".py")
    for package, *rest in imports(path):
        assert package != "wgpu" or own == "_runtime"
        if package == "wgarray":
            assert level(rest[0]) <= level(own)
            assert {own, rest[0]} != {"_runtime", "_kernels"}


def test_every_exported_name_exists():
    assert all(hasattr(wgarray, name) for name in wgarray.__all__)
