"""Runs the calls of `tests/names`, and every operator, on other libraries' arrays beside NumPy.

Each call runs with all its inputs converted, and with each input in turn converted while the rest
are the library's own arrays. The results must have NumPy's type, labels, units, mask and values,
the same inputs must be written, and the same results must be views of them.
"""

import operator
import pathlib
import sys
import warnings

import numpy

import wgarray as wg

sys.path.insert(0, str(pathlib.Path(__file__).parent / "names"))
from names_table import load_cases, names_in, samples

BINARY = ["+", "-", "*", "/", "//", "%", "**", "@", "<", "<=", ">", ">=", "==", "!="]
BITWISE = ["&", "|", "^", "<<", ">>"]
IN_PLACE = ["iadd", "isub", "imul", "itruediv", "ifloordiv", "imod", "ipow", "imatmul"]
OPERATORS = {
    "binary": [f"{x} {op} {y}" for op in BINARY for x, y in ("sh", "vr", "sz")],
    "bitwise": [f"i {op} i[::-1]" for op in BITWISE] + [f"m {op} (a > 0)" for op in "&|^"],
    "with a scalar": [f"r.sum() {op} s" for op in BINARY] + [f"s {op} r[1]" for op in BINARY],
    "in place": [f"operator.{op}({x}, {y})" for op in IN_PLACE for x, y in ("sh", "vr")],
    "divmod": ["divmod(s, h)", "divmod(v, r)"],
    "subscripts": ["a[m]", "v[i]", "operator.setitem(a, ..., b)", "operator.setitem(v, i, w)"],
}
CALLS = {
    name: [call for call in calls if "np." in call or name.startswith("ndarray.")]
    for name, calls in load_cases().items()
    if name.startswith("ndarray.") or hasattr(numpy, name.partition(".")[0])
} | OPERATORS
# NumPy's `view` takes wgarray's class for a dtype, and raises.
CALLS["ndarray.view"].remove("a.view(np.ndarray)")
# For some arguments these return an input, where wgarray returns a copy as `asarray` does.
MAY_RETURN_AN_INPUT = {
    "apply_over_axes", "diff", "histogram", "histogram2d", "ix_", "linalg.matrix_power", "polyder",
    "nan_to_num", "tile",
}  # fmt: skip


def described(x, describe):
    """Return a result as plain data. `describe` gives the labels and the values of another type."""
    if isinstance(x, tuple | list):
        return [type(x).__name__, *(described(item, describe) for item in x)]
    if wg.is_wgarray(x) or type(x) in (numpy.ndarray, numpy.memmap):
        return ["ndarray", numpy.array(x)]
    if wg.isscalar(x) and not isinstance(x, str | bytes):
        return ["scalar", numpy.array(x)]
    found = describe(x)
    return [type(x).__name__, repr(x)] if found is None else [type(x).__name__, *found]


def agree(got, want):
    if isinstance(want, list):
        return isinstance(got, list) and len(got) == len(want) and all(map(agree, got, want))
    if not isinstance(want, numpy.ndarray):
        return not isinstance(got, numpy.ndarray) and got == want
    if not isinstance(got, numpy.ndarray) or (got.shape, got.dtype) != (want.shape, want.dtype):
        return False
    if want.dtype.kind not in "fc":
        return repr(got.tolist()) == repr(want.tolist())
    scale = abs(want[numpy.isfinite(want)]).max(initial=1)
    return numpy.allclose(got, want, 0, 1e3 * numpy.finfo(want.dtype).eps * scale, equal_nan=True)


def _arrays_in(x):
    if isinstance(x, tuple | list):
        return [array for item in x for array in _arrays_in(item)]
    return [x] if isinstance(x, wg.ndarray) and x.size else []


def outcome(code, library, inputs, converted, convert, describe):
    """Return all that a call does, or None if an input cannot be converted."""
    hosts = {name: x.copy() for name, x in inputs.items()}
    given = {
        name: (convert if name in converted else library.array)(x) for name, x in hosts.items()
    }
    if any(x is None for x in given.values()):
        return None
    try:
        found = eval(code, {"np": library, "numpy": numpy, "operator": operator, **given})
        result = described(found, describe)
    except Exception as error:
        return error
    views = [
        [name for name in converted if wg.shares_memory(x, hosts[name])] for x in _arrays_in(found)
    ]
    return [result, [described(x, describe) for x in given.values()], repr(views)]


def _differences(name, convert, describe):
    for call in CALLS[name]:
        code = compile(call, call, "eval")
        inputs = {key: x for key, x in samples("float64").items() if key in names_in(code)}
        choices = [tuple(inputs), *((key,) for key in inputs if len(inputs) > 1)]
        for converted in choices if inputs else ():
            want = outcome(code, numpy, inputs, converted, convert, describe)
            if want is None:
                continue
            got = outcome(code, wg, inputs, converted, convert, describe)
            if isinstance(want, Exception) or isinstance(got, Exception):
                is_same = isinstance(want, Exception) and isinstance(got, Exception)
            else:
                parts = slice(-1 if name in MAY_RETURN_AN_INPUT else None)
                is_same = agree(got[parts], want[parts])
            if not is_same:
                yield call, converted, got, want


def assert_like_numpy(convert, describe, refused=(), accepted=(), skipped=()):
    """Check every call on the arrays that `convert` makes. It may give None for some.

    `refused` are the calls that may raise with wgarray alone, and `accepted` are those that may
    raise with NumPy alone. The functions named in `skipped` are not called.
    """
    faults = []
    with warnings.catch_warnings(), numpy.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        for name in [name for name in CALLS if name not in skipped]:
            for call, converted, got, want in _differences(name, convert, describe):
                allowed = refused if isinstance(got, Exception) else ()
                if call not in (accepted if isinstance(want, Exception) else allowed):
                    faults.append(f"{call} with {converted}: {got!r}, not {want!r}")
    assert not faults, "\n\n".join(faults)
