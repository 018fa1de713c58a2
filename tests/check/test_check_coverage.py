"""The cases of `--check` pass, and reach every kernel and each variant that a size chooses."""

import inspect
import json
import pathlib
import re
import types

import numpy
import pytest
from support import run_python

from wgarray import _kernels
from wgarray._check.cases import CASES
from wgarray._check.cases.products import SHAPES
from wgarray._check.cases.sorting import RADIX_SHAPES
from wgarray._codegen.target import Target
from wgarray._kernels.products import matmul
from wgarray._kernels.sorting.bitonic import RowSort
from wgarray._kernels.sorting.keys import SortOrder
from wgarray._kernels.sorting.merge import merge_sort

FOLDER = pathlib.Path(_kernels.__file__).parent
MOST_SHADERS = 400  # a GPU's driver should compile them in about a minute
# These take a software driver seconds each. They repeat kernels with wider keys or other tiles.
LONG = re.compile("sort-radix-(float|few)|select-int64|matmul-(medium|wide|large)")


def functions_in(code):
    for x in code.co_consts:
        if isinstance(x, types.CodeType):
            if x.co_flags & inspect.CO_OPTIMIZED and not x.co_name.startswith("<"):
                yield x.co_qualname
            yield from functions_in(x)


def traced(arguments, features):
    """Return the report of a check in a new process, and what it reached."""
    script = pathlib.Path(__file__).with_name("traced_check.py")
    done = run_python(script, *arguments, WGARRAY_FEATURES=features, WGARRAY_PLACEMENT="auto")
    assert done.returncode == 0, done.stdout + done.stderr
    report, reached = done.stdout.rstrip().rsplit("\n", 1)
    return report, json.loads(reached)


@pytest.mark.slow
def test_the_cases_pass_and_call_every_function_of_the_kernel_library():
    names = [x.name for x in CASES if not LONG.match(x.name)]
    report, native = traced([name for name in names if "sliced" not in name], "native")
    assert "\nPASSED: " in report, report
    assert int(re.search(r"(\d+) shaders", report)[1]) <= MOST_SHADERS
    # Emulation would take a minute. The radix sort has other code where there are no subgroups.
    _, emulated = traced(["--plan", "sliced", "aligned", "sort-radix-int16"], "baseline")
    functions = {
        f"{path.relative_to(FOLDER).as_posix()}:{name}"
        for path in FOLDER.rglob("*.py")
        for name in functions_in(compile(path.read_text("utf-8"), path, "exec"))
    }
    assert len(functions) > 300
    unreached = sorted(functions - {*native["called"], *emulated["called"]})
    assert not unreached, f"add cases to wgarray/_check/cases that reach {', '.join(unreached)}"
    sorts = {
        name: {file for file in files if file.startswith("sorting/")}
        for name, files in native["launched"].items()
    }
    assert sorts["sort-bitonic-float32"] == {"sorting/bitonic.py"}
    assert sorts["sort-merge-float32"] == {"sorting/bitonic.py", "sorting/merge.py"}
    assert sorts["sort-radix-int16"] == {"sorting/counts.py"}  # which launches its steps


@pytest.mark.parametrize("kib", [16, 32, 48, 64])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_products_choose_every_tile_that_fits(dtype, kib):
    target, dtype = Target(float64=True, workgroup_bytes=kib << 10), numpy.dtype(dtype)
    chosen = {
        matmul.choose_tiling(target, dtype, b, m, n, k, b * (m + n) * k * dtype.itemsize)[0]
        for (b, m, n, k), dtypes in SHAPES.values()
        if dtype.name in dtypes.split()
    }
    tiles = matmul.TILES if dtype.itemsize == 4 else matmul.LONG_TILES
    assert chosen == {None, *(x for x in tiles if x.shared_bytes(dtype) <= kib << 10)}


@pytest.mark.parametrize("dtype", RADIX_SHAPES)
def test_the_long_sorts_are_radix_sorts(dtype):
    order = SortOrder(numpy.dtype(dtype), descending=False)
    assert merge_sort(Target(), RowSort(None, *RADIX_SHAPES[dtype], order, False), None) is None


def test_no_two_cases_share_a_name():
    assert len({x.name for x in CASES}) == len(CASES)
