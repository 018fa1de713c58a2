"""A wrapper made by f2py overwrites just the arguments that it would if they were NumPy's."""

import functools
import operator
import types

import numpy
import pytest
import scipy.linalg
from scipy.linalg import blas, lapack

import wgarray as wg


class Slotted:
    __slots__ = ("solve",)

    @property
    def computed(self):
        return self.solve


def after(code, library):
    """Run some code in a function, and return its result and its arrays."""
    slotted = Slotted()
    slotted.solve = lapack.dgtsv
    names = {
        "numpy": numpy, "scipy": scipy, "lapack": lapack, "blas": blas, "functools": functools,
        "slotted": slotted, "holder": types.SimpleNamespace(solve=lapack.dgtsv, flag=True),
        "off": [1.0, 1.0], "operator": operator,
    }  # fmt: skip
    *first, last = code.split("; ")
    exec(f"def run(d, x, a, solve, yes): {''.join(f'{x}; ' for x in first)}return {last}", names)
    for _ in range(12):  # Python specialises the instructions of a call after a few runs
        arrays = [library.array(x) + 0 for x in ([4.0] * 3, [0.0, 1, 2], numpy.eye(3))]
        found = names["run"](*arrays[:2], arrays[2].T, lapack.dgtsv, True)
    return [numpy.array(x).tolist() for x in (found, *arrays)]


@pytest.mark.parametrize(
    "code",
    [
        "lapack.dgtsv(off, d, off, x)[3]",
        "scipy.linalg.lapack.dgtsv(off, d, off, b=x)[3]",
        "solve(off, d, off, x)[3]",
        "solve(off, d[:], off, x if yes else d)[3]",
        "solve(*[off, d, off, x])[3]",
        "solve(off, d, off, **{'b': x})[3]",
        "[solve][0](off, d, off, x)[3]",
        "(solve if yes else None)(off, d, off, x)[3]",
        "getattr(lapack, 'dg' + 'tsv')(off, d, off, x)[3]",
        "scipy.linalg.get_lapack_funcs('gtsv')(off, d, off, x)[3]",
        "holder.solve(off, d, off, x)[3]",
        "self = slotted; self.solve(off, d, off, x)[3]",
        "slotted.computed(off, d, off, x)[3]",
        "f = functools.partial(solve, off, d, off); f(x)[3]",
        "list(map(solve, [off], [d], [off], [x]))[0][3]",
        "found = map(solve, [off], [d], [off], [x]); [y[3] for y in found]",
        "(y,) = map(solve, [off], [d], [off], [x]); y[3]",
        "numpy.array(list(map(solve, [off], [d], [off], [x]))[0][3])",
        "numpy.asarray([y[3] for y in map(solve, [off], [d], [off], [x])])",
        "operator.call(solve, off, d, off, x)[3]",
        "solve.__call__(off, d, off, x)[3]",
        "solve(off, d, off, x, overwrite_b=True)[3]",
        "solve(off, d[:], off, x, overwrite_b=True)[3]",
        "solve(off, d, off, x, overwrite_b=False)[3]",
        "solve(off, d, off, x, overwrite_d=yes)[3]",
        "solve(off, d, off, b=x[:], overwrite_b=holder.flag)[3]",
        "solve(off, d, off, x, 0, 1, 0, 1)[3]",
        "blas.daxpy(d, x)",
        "blas.dger(2.0, d, x, a=a, overwrite_a=1)",
        "blas.dger(2.0, d, x, a=a)",
        "y, z = map(numpy.asarray, (d, x)); z[0] = 7; 0",
        "x.dtype.type(x)[0] = 7; 0",
        "convert = numpy.asarray; convert(x)[0] = 7; 0",
        "[numpy][0].asarray(x)[0] = 7; x[1:].__array__()[0] = 8; 0",
    ],
)
def test_a_call_leaves_what_it_does_with_numpy(code, either):
    assert after(code, wg) == after(code, numpy)


def test_a_write_through_a_conversion_that_cannot_be_seen_raises():
    x = wg.ones(3)
    with pytest.raises(ValueError, match="read-only"):
        [numpy.asarray][0](x)[0] = 7


def test_looking_at_a_call_leaves_the_caller_s_locals_alone():
    def run(convert, x):
        variables = locals()
        convert(x)
        return sorted(variables.keys() - {"variables"})

    assert run(numpy.asarray, wg.ones(3)) == ["convert", "x"]
