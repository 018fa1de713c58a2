"""The distributions that are made from gamma, binomial and Poisson variates.

Each public function takes the device's source of variates, and then the arguments of the
`Generator` method of the same name. A bad parameter that only the device has gives a late error. A
derivative passes through a scale, but one by a shape or by degrees of freedom raises TypeError.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy

from wgarray._array import core
from wgarray._array.core import Array
from wgarray._array.ndarray import ndarray
from wgarray._core.value import Value
from wgarray._dtypes import FLOAT64, INT64, UINT64, DType
from wgarray._kernels import variates
from wgarray._kernels.variates import DECAY_UNIT
from wgarray._layouts import Shape
from wgarray._primitives import views
from wgarray._primitives.elementwise import MathValue, as_stored, evaluate, fill, stopped
from wgarray._primitives.reduce import MIN, SUM, Reduction, reduce
from wgarray._primitives.scalar import table
from wgarray._primitives.scalar.function import ScalarFunction
from wgarray._primitives.scalar.transcendental import exp, log
from wgarray._random.arguments import (
    Parameter,
    Size,
    as_counts,
    as_floats,
    finish,
    require,
    shape_for,
    standard,
    terms_of,
)
from wgarray._random.sources import DeviceSource
from wgarray._random.state import Blocks
from wgarray._types import ArrayLike, DTypeLike

# NumPy's limit on a Poisson mean, which is ten deviations below the largest int64.
MAX_MEAN = 2.0**63 - 10 * math.sqrt(2.0**63)

# These costs leave room in a kernel for only one loop of attempts.
_GAMMA_BODY = ScalarFunction("gamma_draw", {"f": variates.gamma_body}, closed=True, cost=1000)
_GAMMA_DECAY = ScalarFunction("gamma_decay", {"f": variates.gamma_decay}, closed=True, cost=130)
_COUNTS = (
    ScalarFunction("small_count_draw", {"f": variates.searched_count}, closed=True, cost=400),
    ScalarFunction("large_count_draw", {"f": variates.rejected_count}, closed=True, cost=1000),
)


def _positive(name: str, x: ArrayLike) -> Parameter:
    return Parameter(x, lambda x: x <= 0, f"{name} <= 0")


def _not_negative(name: str, x: ArrayLike) -> Parameter:
    """Return a parameter that may be NaN, but not -0.0, as in NumPy."""
    return Parameter(x, lambda x: numpy.signbit(x) & ~numpy.isnan(x), f"{name} < 0")


def _variate(function: ScalarFunction, blocks: Blocks, *parameters: Value) -> MathValue:
    dtypes = (FLOAT64,) * len(parameters) + (UINT64,) * len(blocks)
    return MathValue.of(evaluate(function, (*parameters, *blocks), dtypes, FLOAT64))


def _by_loops(
    functions: Sequence[ScalarFunction], blocks: Blocks, *parameters: Value
) -> list[MathValue]:
    """Return variates from kernels that do little else, so that all draws share their shaders."""
    key, counter = (as_stored(x) if isinstance(x, Value) else x for x in blocks[::2])
    blocks, stored = Blocks(key, blocks.positions, counter), [*map(as_stored, parameters)]
    return [MathValue.of(as_stored(_variate(x, blocks, *stored))) for x in functions]


class _Gamma(NamedTuple):
    """Standard gamma variates, as `body * exp(-decay * DECAY_UNIT)`.

    Those of a small shape underflow, but their ratios can still be found from these parts.
    """

    body: MathValue
    decay: MathValue

    @staticmethod
    def drawn(source: DeviceSource, shape: Shape, a: MathValue) -> "_Gamma":
        require(not source.spares_the_compiler())
        blocks = source.blocks(shape)
        (body,) = _by_loops([_GAMMA_BODY], blocks, a)
        return _Gamma(body, _variate(_GAMMA_DECAY, blocks, a))

    def times(self, decay: MathValue | float = 0) -> MathValue:
        """Return the variates, multiplied by `exp(decay * DECAY_UNIT)`."""
        return self.body * exp((decay - self.decay) * DECAY_UNIT)

    def over(self, divisor: MathValue) -> "_Gamma":
        """Divide the variates by about their shape, which may be too small to have a reciprocal."""
        lost = log(table.minimum(divisor, 1)) * (1 / DECAY_UNIT)
        return _Gamma(self.body / table.maximum(divisor, 1), self.decay + lost)


def _count(
    source: DeviceSource, shape: Shape, trials: Value | None, mean: MathValue, dtype: DType
) -> MathValue:
    """Draw binomial variates, or Poisson ones if there is no number of trials."""
    require(not source.spares_the_compiler())
    if trials is None:
        trials = fill(mean.shape, math.inf, FLOAT64, source.stream)
    small, large = _by_loops(_COUNTS, source.blocks(shape), trials, mean)
    return table.floor(mean).astype(dtype) + (small + large).astype(dtype)


def _draw(
    source: DeviceSource, size: Size, transform: Callable[..., MathValue], *parameters: Parameter
) -> ndarray:
    """Return `transform(shape, *parameters)`, for parameters that are converted to float64."""
    shape, terms = terms_of(source, size, parameters)
    return finish(transform(shape, *terms), size)


def standard_gamma(
    source: DeviceSource,
    shape: ArrayLike,
    size: Size = None,
    dtype: DTypeLike = numpy.float64,
    out: ndarray | None = None,
) -> ndarray:
    if out is not None:
        require(isinstance(out, Array) and out.flags.c_contiguous)
        require(size is None or shape_for(size, ()) == out.shape)
    wanted = size if out is None else out.shape
    lengths, (a,) = terms_of(source, wanted, [_not_negative("shape", shape)])

    def draw(lengths: Shape, dtype: DType) -> MathValue:
        return _Gamma.drawn(source, lengths, a).times().astype(dtype)

    found = standard(draw, lengths, dtype, out)
    return finish(found, size) if out is None else out


def legacy_standard_gamma(source: DeviceSource, shape: ArrayLike, size: Size = None) -> ndarray:
    return standard_gamma(source, shape, size)


def gamma(
    source: DeviceSource, shape: ArrayLike, scale: ArrayLike = 1.0, size: Size = None
) -> ndarray:
    def transform(lengths: Shape, a: MathValue, scale: MathValue) -> MathValue:
        return scale * _Gamma.drawn(source, lengths, a).times()

    parameters = _not_negative("shape", shape), _not_negative("scale", scale)
    return _draw(source, size, transform, *parameters)


def chisquare(source: DeviceSource, df: ArrayLike, size: Size = None) -> ndarray:
    def transform(shape: Shape, df: MathValue) -> MathValue:
        return 2 * _Gamma.drawn(source, shape, df * 0.5).times()

    return _draw(source, size, transform, _positive("df", df))


def _noncentral(source: DeviceSource, shape: Shape, df: MathValue, nonc: MathValue) -> _Gamma:
    """Draw halves of noncentral chi-square variates, which are a Poisson mixture of gamma ones."""
    extra = _count(source, shape, None, nonc * 0.5, FLOAT64)
    return _Gamma.drawn(source, shape, df * 0.5 + extra)


def noncentral_chisquare(
    source: DeviceSource, df: ArrayLike, nonc: ArrayLike, size: Size = None
) -> ndarray:
    def transform(shape: Shape, df: MathValue, nonc: MathValue) -> MathValue:
        return 2 * _noncentral(source, shape, df, nonc).times()

    return _draw(source, size, transform, _positive("df", df), _not_negative("nonc", nonc))


def _mean_square(source: DeviceSource, shape: Shape, df: MathValue) -> _Gamma:
    """Draw chi-square variates over their degrees of freedom."""
    half = df * 0.5
    return _Gamma.drawn(source, shape, half).over(half)


def f(source: DeviceSource, dfnum: ArrayLike, dfden: ArrayLike, size: Size = None) -> ndarray:
    def transform(shape: Shape, dfnum: MathValue, dfden: MathValue) -> MathValue:
        above, below = _mean_square(source, shape, dfnum), _mean_square(source, shape, dfden)
        return above.times(below.decay) / below.body

    return _draw(source, size, transform, _positive("dfnum", dfnum), _positive("dfden", dfden))


def noncentral_f(
    source: DeviceSource, dfnum: ArrayLike, dfden: ArrayLike, nonc: ArrayLike, size: Size = None
) -> ndarray:
    def transform(shape: Shape, dfnum: MathValue, dfden: MathValue, nonc: MathValue) -> MathValue:
        above = _noncentral(source, shape, dfnum, nonc).over(dfnum * 0.5)
        below = _mean_square(source, shape, dfden)
        return above.times(below.decay) / below.body

    freedoms = _positive("dfnum", dfnum), _positive("dfden", dfden)
    return _draw(source, size, transform, *freedoms, _not_negative("nonc", nonc))


def standard_t(source: DeviceSource, df: ArrayLike, size: Size = None) -> ndarray:
    def transform(shape: Shape, df: MathValue) -> MathValue:
        body, decay = _mean_square(source, shape, df)
        return source.normal(shape) / table.sqrt(body) * exp(decay * (DECAY_UNIT / 2))

    return _draw(source, size, transform, _positive("df", df))


def beta(source: DeviceSource, a: ArrayLike, b: ArrayLike, size: Size = None) -> ndarray:
    def transform(shape: Shape, a: MathValue, b: MathValue) -> MathValue:
        parts = _Gamma.drawn(source, shape, a), _Gamma.drawn(source, shape, b)
        least = table.minimum(*(part.decay for part in parts))
        x, y = (0.5 * part.times(least) for part in parts)  # the sum of halves cannot overflow
        return x / (x + y)

    return _draw(source, size, transform, _positive("a", a), _positive("b", b))


def _along_rows(kind: Reduction, x: MathValue) -> MathValue:
    """Reduce the last axis to a length of one."""
    last = (x.ndim - 1,)
    return MathValue.of(views.unsqueeze(reduce(kind, x, last), last))


def dirichlet(source: DeviceSource, alpha: ArrayLike, size: Size = None) -> ndarray:
    concentrations = as_floats(alpha)
    require(concentrations.ndim == 1 and concentrations.size > 0)
    shape = (*shape_for(() if size is None else size, ()), concentrations.size)
    given = alpha if isinstance(alpha, Array) else concentrations
    if isinstance(source.generator, numpy.random.RandomState):
        parameter = _positive("alpha", given)
    else:
        parameter = Parameter(given, lambda x: x < 0, "alpha < 0")
    _, (a,) = terms_of(source, shape, [parameter])
    parts = _Gamma.drawn(source, shape, table.absolute(a))
    least = _along_rows(MIN, parts.decay)
    # Concentrations that are all zero have infinite decays, and give zeros.
    shares = parts.times(table.minimum(least, 1e300)) * 0.5 ** shape[-1].bit_length()
    total = _along_rows(SUM, shares)
    return core.wrap(shares / table.where(table.equal(total, 0), 1, total))


def _is_no_mean(x: Any) -> Any:
    return ~((x >= 0) & (x <= MAX_MEAN))


def poisson(source: DeviceSource, lam: ArrayLike = 1.0, size: Size = None) -> ndarray:
    def transform(shape: Shape, lam: MathValue) -> MathValue:
        return _count(source, shape, None, MathValue.of(stopped(lam)), INT64)

    problem = "lam < 0, lam is NaN or lam value too large"
    return _draw(source, size, transform, Parameter(lam, _is_no_mean, problem))


def negative_binomial(
    source: DeviceSource, n: ArrayLike, p: ArrayLike, size: Size = None
) -> ndarray:
    def transform(shape: Shape, n: MathValue, p: MathValue) -> MathValue:
        n, p = MathValue.of(stopped(n)), MathValue.of(stopped(p))
        mean = _Gamma.drawn(source, shape, n).times() * ((1 - p) / p)
        return _count(source, shape, None, table.minimum(mean, MAX_MEAN), INT64)

    def is_bad_pair(n: Any, p: Any) -> Any:
        reach = (1 - p) / p * (n + 10 * numpy.sqrt(n))
        return (n > 0) & (p > 0) & (p <= 1) & _is_no_mean(reach)

    parameters = (
        Parameter(n, lambda n: ~(n > 0), "n <= 0 or n is NaN"),
        Parameter(p, lambda p: ~((p > 0) & (p <= 1)), "p <= 0, p > 1 or p is NaN"),
    )
    shape, terms = terms_of(source, size, parameters, (is_bad_pair, "n too large or p too small"))
    return finish(transform(shape, *terms), size)


def binomial(source: DeviceSource, n: ArrayLike, p: ArrayLike, size: Size = None) -> ndarray:
    def transform(shape: Shape, trials: MathValue, p: MathValue) -> MathValue:
        if isinstance(n, int | numpy.integer) and n == 1:  # as for a dropout mask, which fuses
            return table.less(source.unit(shape), p).astype(INT64)
        p, as_float = MathValue.of(stopped(p)), trials.astype(FLOAT64)
        rarer = _count(source, shape, as_float, as_float * table.minimum(p, 1 - p), INT64)
        return table.where(table.greater(p, 0.5), trials - rarer, rarer)

    parameters = (
        Parameter(n, lambda n: n < 0, "n < 0", as_counts),
        Parameter(p, lambda p: ~((p >= 0) & (p <= 1)), "p < 0, p > 1 or p is NaN"),
    )
    return _draw(source, size, transform, *parameters)
