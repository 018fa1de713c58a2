"""The methods of seeded generators that the device can follow.

Each public function takes a `SeededSource`, and then the arguments of the method of the same name.
A formula does NumPy's arithmetic in NumPy's order, and is compared with NumPy before its first use.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from wgarray._array import core
from wgarray._array.convert import as_dtype, to_device
from wgarray._array.core import Array
from wgarray._array.hosted import is_newborn_size
from wgarray._array.ndarray import ndarray
from wgarray._core.node import IndexFacts
from wgarray._core.value import Value
from wgarray._dtypes import FLOAT64, INT64, ON_DEVICE, UINT32, UINT64, is_bool, is_exact
from wgarray._layouts import Shape
from wgarray._primitives.assign import upload
from wgarray._primitives.elementwise import MathValue
from wgarray._primitives.search import insertion_points
from wgarray._random import distributions, host, legacy
from wgarray._random.arguments import (
    Size,
    as_array,
    as_floats,
    finish,
    require,
    shape_for,
    standard,
    transformed,
)
from wgarray._random.sampling import items_at
from wgarray._random.seeded.variates import Formula, SeededSource, agree, is_numpys
from wgarray._types import ArrayLike, DTypeLike, HostArray

# The host adds up a choice's probabilities, as the order matters. That takes a tenth as long for
# each as its search for one draw, so the device does not take on more than this many for each.
MOST_CHANCES_PER_DRAW = 4

# In each, `v` gives the variates and functions, on the device or the host, and `n` is the shape.
_FORMULAS: dict[str, Formula] = {
    "uniform": lambda v, n, low, high: low + (high - low) * v.unit(n),
    "normal": lambda v, n, loc, scale: loc + scale * v.normal(n),
    "lognormal": lambda v, n, mean, sigma: v.exp(mean + sigma * v.normal(n)),
    "standard_cauchy": lambda v, n: v.quotient_of_normals(n),
    "standard_exponential": lambda v, n: v.exponential(n),
    "exponential": lambda v, n, scale: scale * v.exponential(n),
    "rayleigh": lambda v, n, scale: scale * v.sqrt(2 * v.exponential(n)),
    "weibull": lambda v, n, a: v.power(v.exponential(n), 1 / a),
    "gumbel": lambda v, n, loc, scale: loc - scale * v.log(-v.log(1 - v.positive_unit(n))),
    "logistic": lambda v, n, loc, scale: loc + scale * _logit(v, v.positive_unit(n)),
    "laplace": lambda v, n, loc, scale: loc + scale * _two_sided(v, v.positive_unit(n)),
    "triangular": lambda v, n, *corners: _under_triangle(v, v.unit(n), *corners),
}


def _logit(v: Any, u: Any) -> Any:
    return v.log(u / (1 - u))


def _two_sided(v: Any, u: Any) -> Any:
    is_left = v.less(u, 0.5)
    log = v.log(v.where(is_left, u + u, 2 - u - u))
    return v.where(is_left, log, -log)


def _under_triangle(v: Any, u: Any, left: Any, mode: Any, right: Any) -> Any:
    width = right - left
    is_rising = v.less_equal(u, (mode - left) / width)  # an infinite corner may make this NaN
    areas = u * ((mode - left) * width), (1 - u) * ((right - mode) * width)
    reach = v.sqrt(v.where(is_rising, *areas))
    return v.where(is_rising, left + reach, right - reach)


def _has_scale(*parameters: Any) -> Any:
    """Return where the last parameter's sign bit is clear."""
    return ~numpy.signbit(parameters[-1])


def _formula(source: SeededSource, name: str, parameters: int) -> Callable[..., MathValue]:
    """Return a method's formula as a function of a shape and the parameters, if it is NumPy's."""
    require(is_numpys(source.is_legacy, name, _FORMULAS[name], parameters))
    return functools.partial(_FORMULAS[name], source)


def _derived(
    source: SeededSource,
    name: str,
    size: Size,
    *parameters: ArrayLike,
    is_valid: Callable[..., object] = _has_scale,
) -> ndarray:
    formula = _formula(source, name, len(parameters))
    if not all(isinstance(x, int | float) for x in parameters):
        arrays = [as_array(x, "biuf") for x in parameters]
        source.require_gain(math.prod(shape_for(size, arrays)), FLOAT64)  # before any is uploaded
        return transformed(source, size, arrays, is_valid, formula)
    # As arrays, the numbers would be stored while the draw waits, at a dispatch for each.
    numbers = [float(as_floats(x)) for x in parameters]
    require(is_valid(*numbers))
    return finish(formula(shape_for(size, ()), *numbers), size)


def uniform(
    source: SeededSource, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Size = None
) -> ndarray:
    def is_valid(low: Any, high: Any) -> object:
        return numpy.isfinite(high - low) & _has_scale(high - low)

    return _derived(source, "uniform", size, low, high, is_valid=is_valid)


def normal(
    source: SeededSource, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None
) -> ndarray:
    return _derived(source, "normal", size, loc, scale)


def lognormal(
    source: SeededSource, mean: ArrayLike = 0.0, sigma: ArrayLike = 1.0, size: Size = None
) -> ndarray:
    return _derived(source, "lognormal", size, mean, sigma)


def gumbel(
    source: SeededSource, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None
) -> ndarray:
    return _derived(source, "gumbel", size, loc, scale)


def logistic(
    source: SeededSource, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None
) -> ndarray:
    return _derived(source, "logistic", size, loc, scale)


def laplace(
    source: SeededSource, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None
) -> ndarray:
    return _derived(source, "laplace", size, loc, scale)


def exponential(source: SeededSource, scale: ArrayLike = 1.0, size: Size = None) -> ndarray:
    return _derived(source, "exponential", size, scale)


def rayleigh(source: SeededSource, scale: ArrayLike = 1.0, size: Size = None) -> ndarray:
    return _derived(source, "rayleigh", size, scale)


def weibull(source: SeededSource, a: ArrayLike, size: Size = None) -> ndarray:
    """Draw for positive `a`. NumPy uses no variate for a zero."""
    return _derived(source, "weibull", size, a, is_valid=lambda a: a > 0)


def triangular(
    source: SeededSource, left: ArrayLike, mode: ArrayLike, right: ArrayLike, size: Size = None
) -> ndarray:
    def is_valid(left: Any, mode: Any, right: Any) -> object:
        return (left <= mode) & (mode <= right) & (left < right)

    return _derived(source, "triangular", size, left, mode, right, is_valid=is_valid)


def standard_cauchy(source: SeededSource, size: Size = None) -> ndarray:
    return finish(_formula(source, "standard_cauchy", 0)(shape_for(size, ())), size)


def standard_exponential(
    source: SeededSource,
    size: Size = None,
    dtype: DTypeLike = numpy.float64,
    method: str = "zig",
    out: ndarray | None = None,
) -> ndarray:
    require(isinstance(method, str) and method == "zig")
    return standard(source.exponential, size, dtype, out)


def _legacy_standard_exponential(source: SeededSource, size: Size = None) -> ndarray:
    return finish(_formula(source, "standard_exponential", 0)(shape_for(size, ())), size)


def _whole_number(x: Any) -> int:
    """Return a host or device integer that has no axes. Leave anything else to NumPy."""
    if not isinstance(x, int):
        require(isinstance(x, Array | numpy.integer) and not x.ndim and is_exact(x.dtype))
    return int(x)


def integers(
    source: SeededSource,
    low: Any,
    high: Any = None,
    size: Size = None,
    dtype: DTypeLike = numpy.int64,
    endpoint: bool = False,
) -> ndarray:
    """Draw between single bounds. With arrays, where a draw starts would depend on its place."""
    shape, dtype = shape_for(size, ()), as_dtype(dtype)
    require(dtype.isnative and dtype in ON_DEVICE and is_exact(dtype))
    source.require_gain(math.prod(shape), dtype)
    bounds = [int(x) if isinstance(x, float) and x.is_integer() else x for x in (low, high)]
    first, last = map(_whole_number, (0, bounds[0]) if high is None else bounds)
    dtype, last = ON_DEVICE[dtype], last - (not endpoint)
    least, most = distributions.range_of(dtype)
    require(bool(least <= first < last <= most))
    found = MathValue.of(source.offsets(shape, last - first, dtype))
    if first:
        wide = UINT64 if dtype.itemsize == 8 else UINT32
        found = found.astype(wide) + first % 256**wide.itemsize
    found = found.astype(dtype)
    if not is_bool(dtype):
        found._storage.node.facts = IndexFacts(first, last, False)
    return finish(found, size)


def randint(
    source: SeededSource, low: Any, high: Any = None, size: Size = None, dtype: DTypeLike = int
) -> ndarray:
    return integers(source, low, high, size, "long" if dtype is int else dtype)


def _edges(p: ArrayLike) -> HostArray:
    """Return the upper ends of the shares of [0, 1) that some probabilities have."""
    totals = numpy.cumsum(numpy.asarray(p, FLOAT64))
    return totals / totals[-1]


@functools.cache
def _chooses_as_numpy(is_legacy: bool) -> bool:
    """Return whether NumPy chooses by one integer, or else by one float, for each position."""
    p, count = [0.25, 0, 0.6, 0.15], 100

    def ours(generator: Any) -> Sequence[HostArray]:
        draw = generator.randint if is_legacy else generator.integers
        return draw(0, 5, count), _edges(p).searchsorted(generator.random(count), "right")

    return agree(is_legacy, ours, lambda g: (g.choice(5, count), g.choice(len(p), count, p=p)))


def _positions(source: SeededSource, population: int, shape: Shape, p: object) -> Value:
    dtype = as_dtype("long") if source.is_legacy else INT64
    if p is None:
        return integers(source, population, None, shape, dtype)
    require(population <= MOST_CHANCES_PER_DRAW * math.prod(shape))
    p = host.stand_in(p)
    require(type(p) is numpy.ndarray or not isinstance(p, numpy.ndarray))  # NumPy heeds a mask
    source.generator.choice(population, 0, p=p)  # this checks them, and draws nothing
    edges = upload(_edges(p)[:-1], source.stream)
    found = insertion_points(edges, source.costly_unit(shape), right=True).astype(ON_DEVICE[dtype])
    found._storage.node.facts = IndexFacts(0, population - 1, False)
    return found


def choice(
    source: SeededSource,
    a: Any,
    size: Size = None,
    replace: bool = True,
    p: ArrayLike | None = None,
    axis: int = 0,
    shuffle: bool = True,
) -> ndarray:
    shape = shape_for(size, ())
    count = math.prod(shape)
    require(bool(replace) and type(shuffle) is bool and _chooses_as_numpy(source.is_legacy))
    if isinstance(a, Array | list | tuple | range) or type(a) is numpy.ndarray:
        a = as_array(a, "biufc")
    if has_items := getattr(a, "ndim", 0):
        require(isinstance(a, Array) or type(a) is numpy.ndarray)
        require(type(axis) is int and -a.ndim <= axis < a.ndim and a.size > 0)
        require(not is_newborn_size(count * a.nbytes // a.shape[axis]))
    source.require_gain(count, INT64 if p is None else FLOAT64)
    items = to_device(a, None, source.stream) if has_items else None
    population = _whole_number(a) if items is None else items.shape[axis]
    require(1 < population < 2**63)
    found = core.wrap(_positions(source, population, shape, p))
    return found if items is None else items_at(items, found, axis % items.ndim)


def _legacy_choice(
    source: SeededSource,
    a: Any,
    size: Size = None,
    replace: bool = True,
    p: ArrayLike | None = None,
) -> ndarray:
    require(numpy.ndim(a) <= 1)
    return choice(source, a, size, replace, p)


_SHARED: list[Callable[..., ndarray]] = [
    uniform, normal, lognormal, gumbel, logistic, laplace, exponential, rayleigh, weibull,
    triangular, standard_cauchy,
]  # fmt: skip

# The function for each of NumPy's methods. Those of `Generator` also stand for the ones that
# `RandomState` has with the same arguments.
BY_METHOD: dict[object, Callable[..., ndarray]] = {
    **{getattr(numpy.random.Generator, x.__name__): x for x in _SHARED},
    numpy.random.Generator.random: distributions.random,
    numpy.random.Generator.standard_normal: distributions.standard_normal,
    numpy.random.Generator.standard_exponential: standard_exponential,
    numpy.random.Generator.integers: integers,
    numpy.random.Generator.choice: choice,
    numpy.random.RandomState.random: legacy.random_sample,
    numpy.random.RandomState.random_sample: legacy.random_sample,
    numpy.random.RandomState.rand: legacy.rand,
    numpy.random.RandomState.standard_normal: legacy.standard_normal,
    numpy.random.RandomState.randn: legacy.randn,
    numpy.random.RandomState.standard_exponential: _legacy_standard_exponential,
    numpy.random.RandomState.randint: randint,
    numpy.random.RandomState.choice: _legacy_choice,
}
