"""Every derivative rule beside mpmath, at first and second order, near its special points.

The suite takes each function in the dtypes in which it has code of its own, and a few in every
mode. After changing a rule, run this file as a script, with the names of some cases or with none.
That takes each in every dtype and in every mode.
"""

import importlib
import inspect
import pkgutil
import sys

import mpmath
import numpy
import pytest
from derivative_composites import COMPOSITES
from derivative_rows import ROWS
from derivative_sweep import Case, faults

import wgarray as wg
from wgarray import special
from wgarray._array.dispatch import registry
from wgarray._primitives import scalar
from wgarray._primitives.scalar.function import ScalarFunction
from wgarray.nn import functional as F

pytestmark = pytest.mark.native_only

CASES = ROWS | COMPOSITES
QUICK = {
    *("tanh", "arcsin", "log", "absolute", "hypot", "power", "gelu", "sinc", "softplus", "det 2"),
    *("norm 2", "nn.log_softmax", "nn.cross_entropy", "nn.binary_cross_entropy_with_logits"),
}
# These only put together rules that other cases check, and compile many shaders.
ONLY_AS_SCRIPT = {
    *("polyfit", "lstsq", "pinv", "qr", "eigh", "cholesky", "solve", "slogdet sign", "cond"),
    *("matrix_norm 2", "matrix_norm -2", "matrix_norm 1", "matrix_norm -inf", "matrix_power -2"),
    *("geomspace", "vander", "poly", "cumprod", "nanstd", "average", "interp by samples"),
    *("norm 0.5", "norm 1.5", "norm -inf", "logaddexp2.reduce", "nn.lstm_cell", "nn.group_norm"),
    *("nn.cross_entropy with weights", "nn.cross_entropy with smoothing", "special.log_softmax"),
    *(name for name in CASES if name.startswith("emath.") and name != "emath.sqrt"),
}
IN_DOUBLE = {"tanh", "gelu", "sinc", "i0", "polygamma1", "erfinv"}  # these have a series for each
IN_COMPLEX = {
    *("multiply", "divide", "conjugate", "times_i", "absolute", "sign", "log", "power", "angle"),
    *("tanh", "tan", "arcsin", "arcsinh", "arccosh", "arctan", "arctanh", "det 2"),
}


def dtypes_of(name):
    return [dtype for dtype in map(numpy.dtype, "fdFD") if dtype.kind in CASES[name].kinds]


def in_suite():
    for name in filter(lambda x: x not in ONLY_AS_SCRIPT, CASES):
        first, *_ = dtypes = dtypes_of(name)
        for dtype in dtypes:
            if dtype == first or name in {"d": IN_DOUBLE, "F": IN_COMPLEX}.get(dtype.char, ()):
                marks = [] if name in QUICK and dtype == first else [pytest.mark.slow]
                yield pytest.param(name, dtype, marks=marks, id=f"{name}-{dtype}")


@pytest.mark.parametrize("name, dtype", list(in_suite()))
def test_derivatives(name, dtype):
    assert faults(CASES[name], dtype, every_mode=name in QUICK and name in ROWS) == []


def test_the_sweep_finds_a_slope_that_cancels_and_one_that_a_guard_hides():
    cancelling = Case(lambda x: wg.sin(x) - x, lambda x: mpmath.sin(x) - x, lambda _: [(1e-4,)])
    assert len(faults(cancelling, "float32", False)) == 2  # only the second derivative is right
    guarded = Case(lambda x: wg.where(x == 0, 0, x * x), lambda x: x * x, lambda _: [(0,), (1,)])
    assert faults(guarded, "float32", False) == [
        "at [0.0], forward of reverse of 0 by [0, 0] is 0.0, not 2.0"
    ]


def test_every_row_is_swept():
    names = {x.name for x in pkgutil.iter_modules(scalar.__path__)}
    names.remove("chain_rule")  # every second derivative goes through its rows
    modules = [importlib.import_module(f"{scalar.__name__}.{name}") for name in names]
    values = [x for module in modules for x in vars(module).values()]
    values += [y for x in values if isinstance(x, dict) for y in x.values()]
    rows = {x.name for x in values if isinstance(x, ScalarFunction) and x.partials}
    assert rows | {"polygamma1"} == set(ROWS)


# These functions have no special points. They are linear in each argument, pick or count elements,
# or only call functions that are swept.
PLAIN_IN_NUMPY = """
    einsum einsum_path matmul vecdot matvec vecmat dot vdot outer vector_outer tensordot inner kron
    multi_dot cross vector_cross trace matrix_trace matrix_diagonal real imag real_if_close
    correlate convolve cumsum cumulative_sum trapezoid ediff1d unwrap diff sum nansum nancumsum
    mean nanmean cov polyadd polysub polymul polyder polyint
    min nanmax nanmin round fix matrix_rank bincount digitize histogram_bin_edges histogram
    histogramdd histogram2d median nanmedian quantile percentile nanquantile nanpercentile ptp
    svdvals vector_norm tensorinv tensorsolve cumulative_prod nanprod nancumprod nanvar polydiv
"""
PLAIN_IN_NN = """
    linear quantized_linear conv1d conv2d conv_transpose1d conv_transpose2d avg_pool1d avg_pool2d
    adaptive_avg_pool1d adaptive_avg_pool2d interpolate pad flatten dropout embedding
    max_pool1d max_pool2d topk one_hot
    sigmoid lstm gru multi_head_attention_forward
"""


def test_every_function_is_swept():
    swept = {name.split()[0] for name in CASES}
    chapters = "maths", "linalg", "statistics", "polynomials"
    functions = [inspect.unwrap(x) for x in registry.values() if inspect.isfunction(x)]
    in_numpy = {
        x.__name__
        for x in functions
        if x.__code__.co_filename.replace("\\", "/").split("/_numpy/")[-1].startswith(chapters)
    }
    assert len(in_numpy) > 100
    assert in_numpy - {x.removeprefix("emath.") for x in swept} == set(PLAIN_IN_NUMPY.split())
    assert {x for x in special.__all__ if x not in ROWS and f"special.{x}" not in swept} == {"psi"}
    in_nn = {x for x in F.__all__ if x not in ROWS and f"nn.{x}" not in swept}
    assert in_nn == set(PLAIN_IN_NN.split())


if __name__ == "__main__":
    found = [
        f"{name} in {dtype} {fault}"
        for name in sys.argv[1:] or CASES
        for dtype in dtypes_of(name)
        for fault in faults(CASES[name], dtype)
    ]
    sys.exit("\n".join(found) or None)
