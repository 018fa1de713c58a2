"""Every NumPy ufunc with every dtype, sorted by what is promised of the result."""

from typing import NamedTuple

import numpy

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "float32", "float64"]
COMPLEXES = ["complex64", "complex128"]
DTYPES = ["bool", *INTEGERS, *FLOATS, *COMPLEXES]

UFUNCS = sorted(
    {value.__name__ for value in vars(numpy).values() if isinstance(value, numpy.ufunc)}
    - {"matmul", "matvec", "vecmat", "vecdot", "isnat"}
)
COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]

# Whatever is not named here must give NumPy's bits.
INEXACT = {
    "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "logaddexp", "logaddexp2",
    "sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2",
    "sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh",
    "power", "float_power", "cbrt", "hypot", "deg2rad", "radians", "rad2deg", "degrees",
}  # fmt: skip
ARITHMETIC = {"multiply", "divide", "square", "reciprocal"}
INEXACT_IF_COMPLEX = ARITHMETIC | {"absolute", "sign", "sqrt"}


class Case(NamedTuple):
    """A ufunc's name and the dtypes of its operands."""

    name: str
    dtypes: tuple[str, ...]

    def __str__(self):
        return "-".join((self.name, *dict.fromkeys(self.dtypes)))

    @property
    def ufunc(self):
        return getattr(numpy, self.name)

    @property
    def loop(self):
        """The dtypes that NumPy computes in: those of the operands, then of the results."""
        given = (*map(numpy.dtype, self.dtypes), *[None] * self.ufunc.nout)
        return self.ufunc.resolve_dtypes(given)

    @property
    def promise(self):
        """What is promised of the result: "refused", "exact", "real" or "complex"."""
        try:
            kind = self.loop[0].kind
        except TypeError:
            return "refused"
        if kind == "c" and self.name in INEXACT | INEXACT_IF_COMPLEX:
            return "complex"
        return "real" if kind == "f" and self.name in INEXACT else "exact"


def case_of(name, dtype):
    return Case(name, (dtype,) * getattr(numpy, name).nin)


_UNLIKE_SIGNS = [("int64", "uint64"), ("uint64", "int64"), ("int8", "uint64"), ("uint32", "int32")]
_PROMOTED = [
    ("int8", "uint8"), ("uint32", "int32"), ("uint64", "int64"), ("bool", "int16"),
    ("int8", "float16"), ("float16", "int16"), ("int64", "float32"), ("float32", "float64"),
]  # fmt: skip
_MIXED = [
    *(Case(name, pair) for name in COMPARISONS for pair in _UNLIKE_SIGNS),
    *(Case(name, pair) for name in ("add", "floor_divide", "less") for pair in _PROMOTED),
    *(Case("ldexp", (x, n)) for x in FLOATS for n in ("int8", "int32", "int64", "uint64")),
    *(Case(name, ("uint64", "int64")) for name in ("left_shift", "bitwise_and", "gcd")),
    Case("right_shift", ("int32", "uint8")),
    Case("power", ("float32", "int8")),
    Case("power", ("float64", "int64")),
    Case("add", ("complex64", "float64")),
]
CASES = list(dict.fromkeys([case_of(name, dtype) for name in UFUNCS for dtype in DTYPES] + _MIXED))


def cases(promise):
    return [case for case in CASES if case.promise == promise]
