"""Runs the calls in the `cases_*` files on NumPy and on wgarray, and compares all that they do.

Each of those files has a dict, CASES, from a name to expressions in `np` and these inputs:

    a, b   (3, 4), with both signs, zeros and ties     v, w   (5,), likewise
    t      (2, 3, 4), likewise                         z      no axes
    p      (3, 4), positive                            r      (5,), positive and rising
    n      (3, 4), with NaN in float dtypes            s      (4, 4), well conditioned
    h      (4, 4), Hermitian and positive definite
    m      (3, 4), always bool                         i      (5,), always int64, from 0 to 2

Every expression runs in each Variant. NumPy decides what is right, so one that makes no sense in
some variant tests that wgarray raises the same error.
"""

import functools
import importlib
import pathlib
import re
import types
import warnings
from typing import NamedTuple

import numpy
import pytest
from subclasses import subclassed
from support import assert_same, tolerance

import wgarray as wg

HERE = pathlib.Path(__file__).parent
LISTED = (HERE / "numpy_names.txt").read_text().split()
SLACK = 8  # times the tolerance of one sum, since a call may chain several
# The calls whose small results are what is left of a cancellation. Their error is measured against
# their largest result, and that of all others against each element.
CANCELLING = re.compile("fft|linalg|gradient|polyfit")
# The calls whose results need not lie in memory as NumPy's do; see docs/differences.md.
OWN_ORDER = re.compile(
    r"cross\(.*axis|quantile|percentile|qr\(|einsum|hermitian|logspace.*base=.*axis|fft.*out=|meshgrid.*copy="
)


def load_cases():
    found = {}
    for path in sorted(HERE.glob("cases_*.py")):
        for name, calls in importlib.import_module(path.stem).CASES.items():
            found.setdefault(name, []).extend(calls)
    return found


class Variant(NamedTuple):
    dtype: str
    form: str  # dense, strided, empty, list, one of ORDERS, or dispatch: NumPy's on device arrays

    def __str__(self):
        return "-".join(self)


def _numbers(rng, shape, dtype, low=-20):
    def real():
        found = rng.integers(low if dtype.kind != "u" else max(low, 0), 21, shape)
        if found.size > 4:
            found.flat[3], found.flat[4] = found.flat[0], max(low, 0)
        return found if dtype.kind in "iu" else found > 0 if dtype.kind == "b" else found / 8

    return numpy.asarray(real() + 1j * real() if dtype.kind == "c" else real()).astype(dtype)


@functools.cache
def samples(dtype):
    rng, dtype = numpy.random.default_rng(7), numpy.dtype(dtype)
    shapes = {"a": (3, 4), "b": (3, 4), "n": (3, 4), "v": 5, "w": 5, "t": (2, 3, 4), "z": ()}
    found = {name: _numbers(rng, shape, dtype) for name, shape in shapes.items()}
    if dtype.kind in "fc":
        found["n"].flat[[1, 6, 7]] = numpy.nan
    square = _numbers(rng, (4, 4), dtype)
    diagonal = numpy.diag([70, 80, 95, 115]) / (1 if dtype.kind in "biu" else 8)
    return found | {
        "p": _numbers(rng, (3, 4), dtype, low=1),
        "r": numpy.array([1, 2, 4, 7, 11]).astype(dtype),
        "s": (square + diagonal).astype(dtype),
        "h": (numpy.tril(square, -1) + numpy.tril(square, -1).conj().T + diagonal).astype(dtype),
        "m": rng.random((3, 4)) < 0.5,
        "i": numpy.array([2, 0, 1, 2, 0]),
    }


def _lay(host, axes):
    """Return a copy whose axes lie in memory in an order, from the longest steps down."""
    return host.transpose(axes).copy().transpose(numpy.argsort(axes))


def _stack(host):
    return numpy.stack([host, host[::-1, ::-1], host]) if host.ndim == 2 else host


# These forms lay out the inputs that have several axes. Some make each matrix a stack.
ORDERS = {
    "transposed": lambda xp, x: xp.array(x, order="F"),
    "rotated": lambda xp, x: xp.array(_lay(_stack(x), (1, 2, 0))),
    "swapped": lambda xp, x: xp.array(_lay(_stack(x), (0, 2, 1))),
    "reversed": lambda xp, x: xp.array(_stack(x).repeat(2, 0), order="F")[::-2],
    "thin": lambda xp, x: xp.array(_stack(x), order="F")[:, :1],
    "mixed": lambda xp, x: xp.array(x, order="F" if x.flat[0] > x.flat[1] else "C"),
    "broadcast": lambda xp, x: xp.broadcast_to(xp.array(_stack(x)[:1]), _stack(x).shape),
}


def _present(host, form, library):
    if form in ORDERS and host.ndim > 1:
        return ORDERS[form](library, host)
    if form == "list":
        return host.tolist()
    if form == "strided" and host.ndim:
        wide = numpy.repeat(numpy.flip(host, 0)[..., None], 2, -1)
        return library.array(wide)[::-1, ..., 1]
    if form == "empty" and host.ndim:
        host = host[:0, :0] if host.shape == (4, 4) else host[:0]
    return library.array(host)


def names_in(code):
    """The global names of an expression, with those inside its comprehensions and lambdas."""
    inner = [names_in(x) for x in code.co_consts if isinstance(x, types.CodeType)]
    return set(code.co_names).union(*inner)


def evaluate(call, variant, library, given=None):
    """Return the result of a call, and its inputs. They are put in `given` before the call."""
    code, given = compile(call, call, "eval"), {} if given is None else given
    names = names_in(code)
    for name, x in samples(variant.dtype).items():
        if name in names:
            given[name] = _present(x, variant.form, library)
    np = numpy if variant.form == "dispatch" else library
    return eval(code, {"np": np, "numpy": numpy, "subclassed": subclassed, **given}), given


def leaves_of(found):
    return [x for part in found for x in leaves_of(part)] if _is_group(found) else [found]


def public_type(error):
    return next(c for c in type(error).__mro__ if not c.__name__.startswith(("_", "UFunc")))


def _is_group(x):
    return isinstance(x, tuple | list)


def assert_alike(got, want, variant, cancels=False):
    if _is_group(want):
        assert _is_group(got) and len(got) == len(want)
        assert type(got).__name__ == type(want).__name__
        for pair in zip(got, want):
            assert_alike(*pair, variant, cancels)
    elif isinstance(want, numpy.ndarray | numpy.generic):
        if isinstance(got, numpy.ndarray) and variant.form == "dispatch":
            got = wg.array(got)  # NumPy made it without meeting a device array
        inexact = [x for x in (want.dtype, numpy.dtype(variant.dtype)) if x.kind in "fc"]
        allowed = SLACK * max(map(tolerance, inexact), default=0)
        assert_same(got, want, **{"scaled_atol" if cancels else "rtol": allowed})
    elif isinstance(want, float | complex):
        assert complex(got) == pytest.approx(want, SLACK * tolerance(variant.dtype), nan_ok=True)
    else:
        assert got == want and (type(got) is type(want) or wg.isscalar(got))


def _aliases(library, found, given):
    """Return, for each result, the inputs that it is a view of."""
    arrays = [x for x in leaves_of(found) if isinstance(x, numpy.ndarray | wg.ndarray) and x.size]
    inputs = {name: x for name, x in given.items() if isinstance(x, library.ndarray)}
    return [[name for name, y in inputs.items() if library.shares_memory(x, y)] for x in arrays]


def orders(found):
    """Return, for each result, its axes that are longer than 1, from the longest steps down."""
    arrays = [x for x in leaves_of(found) if hasattr(x, "strides") and x.size and x.ndim > 1]
    moving = [[axis for axis, size in enumerate(x.shape) if size > 1] for x in arrays]
    return [sorted(axes, key=lambda n: -abs(x.strides[n])) for x, axes in zip(arrays, moving)]


def compare(call, variant):
    """Compare values, dtypes, shapes, orders, views and writes to the inputs, or the errors' types.

    Return whether NumPy accepted the call.
    """
    with warnings.catch_warnings(), numpy.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            want, host_inputs = evaluate(call, variant, numpy)
        except NameError:  # the case is at fault, and would fail alike on both libraries
            raise
        except Exception as error:
            with pytest.raises(public_type(error)):
                str(evaluate(call, variant, wg)[0])
            return False
        got, inputs = evaluate(call, variant, wg)
        assert_alike(got, want, variant, bool(CANCELLING.search(call)))
        assert OWN_ORDER.search(call) or orders(got) == orders(want)
        if variant.form != "list":
            assert_alike(list(inputs.values()), list(host_inputs.values()), variant)
            assert _aliases(wg, got, inputs) == _aliases(numpy, want, host_inputs)
    return True
