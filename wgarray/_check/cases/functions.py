"""Transcendental, special and complex functions, which must be within some ulp."""

import math
from collections.abc import Callable, Iterator

import numpy

from wgarray import special
from wgarray._check import samples
from wgarray._check.case import Case, for_dtypes
from wgarray._check.comparison import Comparison
from wgarray._check.promises import COMPLEX_ULP, HALF_ULP, REAL_ULP, Results, within_ulp
from wgarray._dtypes import FLOAT16, FLOAT32, DType, is_complex
from wgarray._types import ArrayLike, HostArray


def _ufuncs(name: str, ufuncs: list[numpy.ufunc], dtypes: str) -> list[Case]:
    """Return cases for some ufuncs that all take the same number of arguments."""

    def formula(*inputs: HostArray) -> Results:
        return {ufunc.__name__: ufunc(*inputs) for ufunc in ufuncs}

    def run(dtype: DType) -> Iterator[Comparison]:
        count = ufuncs[0].nin
        if is_complex(dtype):
            inputs = [3 * samples.normal(dtype, samples.SWEEP, seed=n) for n in range(count)]
            return within_ulp(COMPLEX_ULP, formula, *inputs)
        inputs = [samples.floats(dtype)] if count == 1 else list(samples.float_pairs(dtype))
        return within_ulp(HALF_ULP if dtype == FLOAT16 else REAL_ULP, formula, *inputs)

    return for_dtypes(name, run, dtypes)


def _special(
    function: Callable[[ArrayLike], ArrayLike], ulp: int, truth: Callable[[float], float]
) -> Case:
    """Return a case for a special function in float32, for which `math` is precise enough."""
    name = function.__name__

    def run() -> Iterator[Comparison]:
        x = 3 * samples.normal(FLOAT32, samples.SWEEP)
        return within_ulp(
            ulp,
            lambda x: {name: function(x)},
            abs(x) if function is special.gammaln else x,
            reference=lambda x: {name: [truth(element) for element in x]},
        )

    return Case(f"{name}-float32", run)


_REAL, _COMPLEX = "float32 float64", "complex64 complex128"

CASES = [
    *_ufuncs("exp", [numpy.exp, numpy.exp2, numpy.expm1], "float16 float32 float64"),
    *_ufuncs("log", [numpy.log, numpy.log2, numpy.log1p], _REAL),
    *_ufuncs("sin", [numpy.sin, numpy.cos, numpy.tan], _REAL),
    *_ufuncs("arcsin", [numpy.arcsin, numpy.arccos, numpy.arctan], _REAL),
    *_ufuncs("sinh", [numpy.sinh, numpy.tanh, numpy.arcsinh, numpy.cbrt], _REAL),
    *_ufuncs("power", [numpy.power], _REAL),
    *_ufuncs("polar", [numpy.hypot, numpy.arctan2], _REAL),
    *_ufuncs("multiply", [numpy.multiply, numpy.divide], _COMPLEX),
    *_ufuncs("exp", [numpy.exp, numpy.log, numpy.sqrt], _COMPLEX),
    _special(special.erf, 2, math.erf),
    _special(special.erfc, 3, math.erfc),
    _special(special.gammaln, 4, math.lgamma),
]
