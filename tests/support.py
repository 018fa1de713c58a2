"""Helpers for comparing with NumPy and for counting work."""

import contextlib
import gc
import os
import pathlib
import re
import subprocess
import sys
import warnings

import numpy
import pytest

import wgarray as wg
from wgarray import _dtypes
from wgarray._engine.plan_cache import PlanCache

ROOT = pathlib.Path(__file__).parents[1]
DTYPES = [dtype.name for dtype in _dtypes.ALL]
STEP = 1e-6  # of finite differences


def sample(shape, dtype="float32", seed=0):
    """Return a host array of floats near 1 in size, or of integers over their whole range."""
    rng, dtype = numpy.random.default_rng(seed), numpy.dtype(dtype)
    if dtype.kind == "b":
        return numpy.asarray(rng.random(shape) < 0.5)
    if dtype.kind in "iu":
        info = numpy.iinfo(dtype)
        return rng.integers(info.min, info.max, shape, dtype, endpoint=True)
    values = rng.normal(size=shape) + (1j * rng.normal(size=shape) if dtype.kind == "c" else 0)
    return numpy.asarray(values, dtype)


def thorough_except(values, *quick):
    """Return a test's parameters, with all but the `quick` ones marked as thorough."""
    return [pytest.param(x, marks=[pytest.mark.thorough] * (x not in quick)) for x in values]


def assert_same(got, want, rtol=0.0, *, scaled_atol=0.0):
    """Assert that a result has the kind, shape, dtype and values of NumPy's.

    Inexact values may differ by `rtol` times their own size, plus `scaled_atol` times the size of
    the largest. The second is for sums that may cancel, and hardly checks the small elements.
    """
    if isinstance(want, tuple | list):
        assert isinstance(got, type(want)) and len(got) == len(want)
        for pair in zip(got, want):
            assert_same(*pair, rtol, scaled_atol=scaled_atol)
        return
    assert wg.is_wgarray(got) == isinstance(want, numpy.ndarray), (type(got), type(want))
    got, want = numpy.array(got), numpy.asarray(want)
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    if (rtol or scaled_atol) and want.dtype.kind in "fc":
        scale = float(abs(want[numpy.isfinite(want)]).max(initial=0))
        numpy.testing.assert_allclose(got, want, rtol, scaled_atol * scale)
    else:
        numpy.testing.assert_array_equal(got, want)


def check(function, *arrays, rtol=0.0, scaled_atol=0.0):
    """Assert that `function(np, *arrays)` gives, or raises, the same on wgarray as on NumPy."""
    with warnings.catch_warnings(), numpy.errstate(all="ignore"):
        warnings.simplefilter("ignore", RuntimeWarning)
        try:
            want = function(numpy, *(x.copy() for x in arrays))
        except (TypeError, ValueError, IndexError, OverflowError, ZeroDivisionError) as error:
            kind = next(c for c in type(error).__mro__ if not c.__name__.startswith(("_", "UFunc")))
            with pytest.raises(kind):
                function(wg, *map(wg.array, arrays))
        else:
            assert_same(function(wg, *map(wg.array, arrays)), want, rtol, scaled_atol=scaled_atol)


def difference(f, x, direction):
    """Return the central finite difference of `f` at `x` along a direction."""
    ends = [numpy.asarray(f(x + sign * STEP * direction)) for sign in (1, -1)]
    return (ends[0] - ends[1]) / (2 * STEP)


def _dot(a, b):
    return numpy.vdot(numpy.asarray(a), numpy.asarray(b)).real


def check_derivatives(function, x, v):
    """Check forward mode against finite differences on NumPy, and reverse mode against forward."""
    _, tangent = wg.jvp(lambda x: function(wg, x), (x,), (v,))
    assert_same(tangent, difference(lambda x: function(numpy, x), x, v), scaled_atol=1e-6)
    y, pullback = wg.vjp(lambda x: function(wg, x), x)
    assert_same(y, function(numpy, x.copy()), scaled_atol=1e-13)
    weights = sample(y.shape, y.dtype, 5)
    assert _dot(pullback(weights)[0], v) == pytest.approx(_dot(weights, tangent), 1e-11)


def tolerance(dtype):
    """Return the tolerance for sums and products of many terms, whose order is not NumPy's."""
    return 16 * float(numpy.finfo(dtype).eps) if numpy.dtype(dtype).kind in "fc" else 1e-14


@contextlib.contextmanager
def counted():
    """Count the work of a block. `extra_bytes` is its peak memory beyond what was in use before."""
    wg.synchronize()
    gc.collect()
    wg.reset_stats()
    before, counts = wg.stats()["bytes_in_use"], {}
    yield counts
    wg.synchronize()
    counts.update(wg.stats())
    counts["extra_bytes"] = counts["peak_bytes"] - before


def use_own_plans(stream, monkeypatch):
    """Give one test an empty plan cache, so that a patched planner's plans do not outlive it."""
    monkeypatch.setattr(stream, "plans", PlanCache(stream.target, stream.runtime))


def layer_names():
    """Return the names of the layers that PyTorch has too."""
    kinds = [x for x in vars(wg.nn).values() if isinstance(x, type)]
    found = {x.__name__ for x in kinds if issubclass(x, wg.nn.Module)}
    assert len(found) > 40
    return sorted(found - {"Module", "QuantizedLinear"})


def run_python(*arguments, cwd=None, **environment):
    """Run a fresh interpreter. A variable set to None is removed."""
    variables = {k: v for k, v in (os.environ | environment).items() if v is not None}
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, cwd=cwd, env=variables, capture_output=True, text=True, timeout=300
    )


def run_page(page, folder):
    """Run the Python blocks of a Markdown file as one script."""
    blocks = re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S)
    (folder / "page.py").write_text("\n".join(blocks), "utf-8")
    return run_python("page.py", cwd=folder)


def _load_program(path, library):
    program = {}
    source = re.sub(r"^(import|from) numpy\b", rf"\1 {library}", path.read_text(), flags=re.M)
    exec(compile(source, str(path), "exec"), program)
    return program


def run_program(path, library):
    """Run a NumPy program at its small sizes on a library, and return its results on the host."""
    program = _load_program(path, library)
    results = program["run"](*program["setup"](**program["SMALL"]))
    return {name: numpy.asarray(value) for name, value in results.items()}


def assert_program_agrees(path, results):
    """Assert that a program's results are those that it gives on NumPy."""
    rtol = _load_program(path, "numpy")["RTOL"]
    for name, want in run_program(path, "numpy").items():
        if want.dtype.kind in "fc":
            # A program's RTOL is a share of the largest element, since most results are long sums.
            atol = rtol * abs(want[numpy.isfinite(want)]).max(initial=0)
            numpy.testing.assert_allclose(results[name], want, 0, atol, err_msg=name, strict=True)
        else:
            numpy.testing.assert_array_equal(results[name], want, err_msg=name, strict=True)
