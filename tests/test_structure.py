"""The package's layout: its layers, the size of its folders, and the names of its classes."""

import ast
import collections
import graphlib
import pathlib
import re

import pytest

import wgarray

ROOT = pathlib.Path(wgarray.__file__).parent
SOURCES = sorted(ROOT.rglob("*.py"))
MOST_FILES_IN_A_FOLDER = 30

# A module imports only from its own layer and earlier ones. Each file of `_interop` has its own.
LAYERS = [
    {"_interop.__init__", "_interop.array_api_compat", "_interop.cffi", "_interop.host_libraries"},
    {"_interop.bytecode", "_interop.stepping"},
    {"_interop.numpy", "_interop.pandas", "_interop.python", "_interop.wgpu"},
    {"_interop.calls"},
    {"_interop.f2py"},
    {"_drafts", "_help", "_locks", "_sizes"},
    {"_config", "_dtypes", "_errors", "_layouts", "_lru", "_names", "_report", "_script", "_types"},
    {"_orders", "_shader_source", "tree"},
    {"_runtime", "_codegen"},
    {"_kernels"},
    {"_core"},
    {"_engine"},
    {"_primitives"},
    {"_placement"},
    {"_array"},
    {"_numpy", "_modules"},
    {"_random", "_custom", "_profile", "_verdict"},
    {"testing", "lib", "linalg", "fft", "emath", "random", "special", "_transforms", "_devices"},
    {"_onnx"},
    {"nn"},
    {"_interop.hooks"},
    {"_interop.dask_values"},
    {"_interop.dask_backend", "_interop.dask_networks", "_interop.dask_transfer"},
    {"_interop.numba", "_interop.pandas_scalars", "_interop.scipy", "_interop.sqlite3"},
    {"_interop.dask_worker", "_interop.einops", "_interop.registration"},
    {"dask"},
    {"_pickles"},
    {"__init__", "__version__", "__main__", "_check"},
]


def layer(name):
    return next(number for number, names in enumerate(LAYERS) if name in names)


def part_named(words):
    """The entry of LAYERS for a dotted name within the package."""
    return ".".join(words[:2]) if words[0] == "_interop" else words[0]


def part_of(path):
    return part_named(path.relative_to(ROOT).with_suffix("").parts)


def imports(path):
    """The dotted names that a file imports at run time, each as a list of its words."""
    pending = [ast.parse(path.read_text("utf-8"))]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)
        elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
            pending += ast.iter_child_nodes(node)


def wgarray_imports(path):
    return [rest for package, *rest in imports(path) if package == "wgarray" and rest]


def test_imports_point_down():
    upward = [
        f"{path.relative_to(ROOT)} imports {'.'.join(names)}"
        for path in SOURCES
        for names in wgarray_imports(path)
        if layer(part_named(names)) > layer(part_of(path))
    ]
    assert upward == []


def test_only_the_runtime_imports_wgpu():
    users = {part_of(path) for path in SOURCES if any(x[0] == "wgpu" for x in imports(path))}
    assert users == {"_runtime", "_interop.wgpu"}


# The standard library documents these, despite their underscores.
DOCUMENTED = {"_asdict", "_fields", "_getframe", "_make", "_replace"}


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in DOCUMENTED


def names_defined(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(getattr(node, "ctx", None), ast.Store):
            yield getattr(node, "id", None) or getattr(node, "attr", None)


def foreign_private_names(tree, our_names):
    """Private names that are imported or read from another library, or that we never define."""
    found, foreign = set(), set()
    for node in ast.walk(tree):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            words = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
            if words[0] != "wgarray":
                found.update(filter(is_private, words))
                foreign.add(alias.asname or alias.name.partition(".")[0])
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(owner, name) | ast.Call(
                ast.Name("getattr" | "hasattr" | "setattr"),
                [owner, ast.Constant(str(name)), *_],
            ) if is_private(name):
                if name not in our_names or ast.unparse(owner).partition(".")[0] in foreign:
                    found.add(name)
    return found


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("import numpy._core", {"_core"}),
        ("from numpy._core import umath", {"_core"}),
        ("from numpy import _NoValue", {"_NoValue"}),
        ("import numpy as _np; _np.lib._ours", {"_ours"}),
        ("buffer._internal", {"_internal"}),
        ("getattr(frame, '_typ', None)", {"_typ"}),
        ("from wgarray._core import node; node._ours, node.__doc__, node._replace()", set()),
    ],
)
def test_private_names_are_noticed(code, expected):
    assert foreign_private_names(ast.parse(code), {"_ours"}) == expected


def test_only_interop_knows_the_private_names_of_other_libraries():
    paths = [path for path in SOURCES if not part_of(path).startswith("_interop")]
    trees = {str(path.relative_to(ROOT)): ast.parse(path.read_text("utf-8")) for path in paths}
    ours = {name for tree in trees.values() for name in names_defined(tree)}
    found = {name: foreign_private_names(tree, ours) for name, tree in trees.items()}
    assert {name: private for name, private in found.items() if private} == {}


def test_the_files_of_interop_import_one_another_in_no_cycle():
    graph = {
        part_of(path): {part_named(names) for names in wgarray_imports(path)}
        for path in SOURCES
        if part_of(path).startswith("_interop")
    }
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) > len(graph)


@pytest.mark.parametrize(
    ("part", "other"),
    [("_codegen", "_runtime"), ("_kernels", "_runtime"), ("_runtime", "_codegen")],
)
def test_shaders_are_generated_apart_from_the_runtime(part, other):
    paths = [path for path in SOURCES if part_of(path) == part]
    assert paths
    assert [path for path in paths if any(x[0] == other for x in wgarray_imports(path))] == []


@pytest.mark.parametrize("top", [ROOT, pathlib.Path(__file__).parent], ids=["wgarray", "tests"])
def test_no_folder_is_crowded(top):
    counts = collections.Counter(p.parent for p in top.rglob("*.py") if p.name != "__init__.py")
    assert {folder: n for folder, n in counts.items() if n > MOST_FILES_IN_A_FOLDER} == {}


def test_no_two_classes_share_a_name():
    names = collections.Counter(
        node.name.lstrip("_")
        for path in SOURCES
        for node in ast.parse(path.read_text("utf-8")).body
        if isinstance(node, ast.ClassDef)
    )
    assert len(names) > 300 and [name for name, count in names.items() if count > 1] == []


def test_only_dtypes_reads_the_kind_of_a_dtype():
    reads = re.compile(r"(dtype|dtypes\[.*\]|DTYPE)\.kind\b")
    readers = [path.name for path in SOURCES if reads.search(path.read_text("utf-8"))]
    assert readers == ["_dtypes.py"]


def test_every_exported_name_exists():
    assert all(hasattr(wgarray, name) for name in wgarray.__all__)
