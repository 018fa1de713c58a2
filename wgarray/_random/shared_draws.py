"""The methods that `Generator` and `RandomState` both have, with the same arguments."""

# `drawn` supplies the bodies. A Python number is also an ArrayLike, so the overloads overlap.
# mypy: disable-error-code="empty-body, overload-overlap"

from __future__ import annotations

import builtins
from typing import overload

from numpy.random import Generator as NumPyGenerator

from wgarray._array.ndarray import ndarray
from wgarray._random import distributions, rejection
from wgarray._random.arguments import Size
from wgarray._random.dispatch import GeneratorState, drawn
from wgarray._types import ArrayLike


class SharedDraws(GeneratorState):
    """The base class of both generators. A draw of a single number gives a Python number."""

    @overload
    def beta(self, a: float, b: float, size: None = None) -> float: ...
    @overload
    def beta(self, a: ArrayLike, b: ArrayLike, size: Size = None) -> ndarray: ...
    @drawn(NumPyGenerator.beta, rejection.beta)
    def beta(self, a: ArrayLike, b: ArrayLike, size: Size = None) -> float | ndarray:
        """Draw numbers in [0, 1] with density proportional to x**(a - 1) * (1 - x)**(b - 1)."""

    @overload
    def binomial(self, n: float, p: float, size: None = None) -> int: ...
    @overload
    def binomial(self, n: ArrayLike, p: ArrayLike, size: Size = None) -> ndarray: ...
    @drawn(NumPyGenerator.binomial, rejection.binomial)
    def binomial(self, n: ArrayLike, p: ArrayLike, size: Size = None) -> int | ndarray:
        """Draw the number of successes in `n` trials that each succeed with probability `p`."""

    @drawn(NumPyGenerator.bytes)
    def bytes(self, length: int) -> builtins.bytes:
        """Draw `length` random bytes, as a Python bytes object."""

    @overload
    def chisquare(self, df: float, size: None = None) -> float: ...
    @overload
    def chisquare(self, df: ArrayLike, size: Size = None) -> ndarray: ...
    @drawn(NumPyGenerator.chisquare, rejection.chisquare)
    def chisquare(self, df: ArrayLike, size: Size = None) -> float | ndarray:
        """Draw sums of `df` squared standard normal numbers."""

    @drawn(NumPyGenerator.dirichlet, rejection.dirichlet)
    def dirichlet(self, alpha: ArrayLike, size: Size = None) -> ndarray:
        """Draw vectors of shares that add up to 1, with concentrations `alpha`."""

    @overload
    def exponential(self, scale: float = 1.0, size: None = None) -> float: ...
    @overload
    def exponential(self, scale: ArrayLike = 1.0, size: Size = None) -> ndarray: ...
    @drawn(NumPyGenerator.exponential, distributions.exponential)
    def exponential(self, scale: ArrayLike = 1.0, size: Size = None) -> float | ndarray:
        """Draw exponentially distributed numbers whose mean is `scale`."""

    @overload
    def f(self, dfnum: float, dfden: float, size: None = None) -> float: ...
    @overload
    def f(self, dfnum: ArrayLike, dfden: ArrayLike, size: Size = None) -> ndarray: ...
    @drawn(NumPyGenerator.f, rejection.f)
    def f(self, dfnum: ArrayLike, dfden: ArrayLike, size: Size = None) -> float | ndarray:
        """Draw ratios of two chi-square numbers, each over its degrees of freedom."""

    @overload
    def gamma(self, shape: float, scale: float = 1.0, size: None = None) -> float: ...
    @overload
    def gamma(self, shape: ArrayLike, scale: ArrayLike = 1.0, size: Size = None) -> ndarray: ...
    @drawn(NumPyGenerator.gamma, rejection.gamma)
    def gamma(self, shape: ArrayLike, scale: ArrayLike = 1.0, size: Size = None) -> float | ndarray:
        """Draw positive numbers with density proportional to x**(shape - 1) * exp(-x / scale)."""

    @overload
    def geometric(self, p: float, size: None = None) -> int: ...
    @overload
    def geometric(self, p: ArrayLike, size: Size = None) -> ndarray: ...
    @drawn(NumPyGenerator.geometric, distributions.geometric)
    def geometric(self, p: ArrayLike, size: Size = None) -> int | ndarray:
        """Draw the number of the first trial to succeed, when each does with probability `p`."""

    @overload
    def gumbel(self, loc: float = 0.0, scale: float = 1.0, size: None = None) -> float: ...
    @overload
    def gumbel(
        self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None
    ) -> ndarray: ...
    @drawn(NumPyGenerator.gumbel, distributions.gumbel)
    def gumbel(
        self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None
    ) -> float | ndarray:
        """Draw numbers from Gumbel's distribution of maxima, whose mode is `loc`."""

    @overload
    def hypergeometric(
        self, ngood: float, nbad: float, nsample: float, size: None = None
    ) -> int: ...
    @overload
    def hypergeometric(
        self, ngood: ArrayLike, nbad: ArrayLike, nsample: ArrayLike, size: Size = None
    ) -> ndarray: ...
    @drawn(NumPyGenerator.hypergeometric)
    def hypergeometric(
        self, ngood: ArrayLike, nbad: ArrayLike, nsample: ArrayLike, size: Size = None
    ) -> int | ndarray:
        """Draw the number of good items among `nsample` taken without replacement."""

    @overload
    def laplace(self, loc: float = 0.0, scale: float = 1.0, size: None = None) -> float: ...
    @overload
    def laplace(
        self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None
    ) -> ndarray: ...
    @drawn(NumPyGenerator.laplace, distributions.laplace)
    def laplace(
        self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None
    ) -> float | ndarray:
        """Draw numbers whose density falls exponentially on both sides of `loc`."""

    @overload
    def logistic(self, loc: float = 0.0, scale: float = 1.0, size: None = None) -> float: ...
    @overload
    def logistic(
        self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None
    ) -> ndarray: ...
    @drawn(NumPyGenerator.logistic, distributions.logistic)
    def logistic(
        self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None
    ) -> float | ndarray:
        """Draw numbers whose distribution function is expit((x - loc) / scale)."""

    @overload
    def lognormal(self, mean: float = 0.0, sigma: float = 1.0, size: None = None) -> float: ...
    @overload
    def lognormal(
        self, mean: ArrayLike = 0.0, sigma: ArrayLike = 1.0, size: Size = None
    ) -> ndarray: ...
    @drawn(NumPyGenerator.lognormal, distributions.lognormal)
    def lognormal(
        self, mean: ArrayLike = 0.0, sigma: ArrayLike = 1.0, size: Size = None
    ) -> float | ndarray:
        """Draw numbers whose logarithm is normal, with mean `mean` and deviation `sigma`."""

    @overload
    def logseries(self, p: float, size: None = None) -> int: ...
    @overload
    def logseries(self, p: ArrayLike, size: Size = None) -> ndarray: ...
    @drawn(NumPyGenerator.logseries)
    def logseries(self, p: ArrayLike, size: Size = None) -> int | ndarray:
        """Draw integers k >= 1 with probability proportional to p**k / k."""

    @drawn(NumPyGenerator.multinomial)
    def multinomial(self, n: ArrayLike, pvals: ArrayLike, size: Size = None) -> ndarray:
        """Draw counts of the outcomes of `n` trials, given each outcome's probability."""

    @overload
    def negative_binomial(self, n: float, p: float, size: None = None) -> int: ...
    @overload
    def negative_binomial(self, n: ArrayLike, p: ArrayLike, size: Size = None) -> ndarray: ...
    @drawn(NumPyGenerator.negative_binomial, rejection.negative_binomial)
    def negative_binomial(self, n: ArrayLike, p: ArrayLike, size: Size = None) -> int | ndarray:
        """Draw the number of failures before `n` successes of probability `p`."""

    @overload
    def noncentral_chisquare(self, df: float, nonc: float, size: None = None) -> float: ...
    @overload
    def noncentral_chisquare(
        self, df: ArrayLike, nonc: ArrayLike, size: Size = None
    ) -> ndarray: ...
    @drawn(NumPyGenerator.noncentral_chisquare, rejection.noncentral_chisquare)
    def noncentral_chisquare(
        self, df: ArrayLike, nonc: ArrayLike, size: Size = None
    ) -> float | ndarray:
        """Draw sums of `df` squared normal numbers whose squared means add up to `nonc`."""

    @overload
    def noncentral_f(self, dfnum: float, dfden: float, nonc: float, size: None = None) -> float: ...
    @overload
    def noncentral_f(
        self, dfnum: ArrayLike, dfden: ArrayLike, nonc: ArrayLike, size: Size = None
    ) -> ndarray: ...
    @drawn(NumPyGenerator.noncentral_f, rejection.noncentral_f)
    def noncentral_f(
        self, dfnum: ArrayLike, dfden: ArrayLike, nonc: ArrayLike, size: Size = None
    ) -> float | ndarray:
        """Draw as `f` does, but with noncentrality `nonc` in the numerator."""

    @overload
    def normal(self, loc: float = 0.0, scale: float = 1.0, size: None = None) -> float: ...
    @overload
    def normal(
        self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None
    ) -> ndarray: ...
    @drawn(NumPyGenerator.normal, distributions.normal)
    def normal(
        self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None
    ) -> float | ndarray:
        """Draw normal numbers with mean `loc` and standard deviation `scale`."""

    @overload
    def pareto(self, a: float, size: None = None) -> float: ...
    @overload
    def pareto(self, a: ArrayLike, size: Size = None) -> ndarray: ...
    @drawn(NumPyGenerator.pareto, distributions.pareto)
    def pareto(self, a: ArrayLike, size: Size = None) -> float | ndarray:
        """Draw positive numbers whose density is proportional to (1 + x)**-(a + 1)."""

    @overload
    def poisson(self, lam: float = 1.0, size: None = None) -> int: ...
    @overload
    def poisson(self, lam: ArrayLike = 1.0, size: Size = None) -> ndarray: ...
    @drawn(NumPyGenerator.poisson, rejection.poisson)
    def poisson(self, lam: ArrayLike = 1.0, size: Size = None) -> int | ndarray:
        """Draw counts of independent events, of which `lam` are expected."""

    @overload
    def power(self, a: float, size: None = None) -> float: ...
    @overload
    def power(self, a: ArrayLike, size: Size = None) -> ndarray: ...
    @drawn(NumPyGenerator.power, distributions.power)
    def power(self, a: ArrayLike, size: Size = None) -> float | ndarray:
        """Draw numbers in [0, 1] whose density is proportional to x**(a - 1)."""

    @overload
    def rayleigh(self, scale: float = 1.0, size: None = None) -> float: ...
    @overload
    def rayleigh(self, scale: ArrayLike = 1.0, size: Size = None) -> ndarray: ...
    @drawn(NumPyGenerator.rayleigh, distributions.rayleigh)
    def rayleigh(self, scale: ArrayLike = 1.0, size: Size = None) -> float | ndarray:
        """Draw lengths of plane vectors whose components are normal, with deviation `scale`."""

    @overload
    def standard_cauchy(self, size: None = None) -> float: ...
    @overload
    def standard_cauchy(self, size: Size = None) -> ndarray: ...
    @drawn(NumPyGenerator.standard_cauchy, distributions.standard_cauchy)
    def standard_cauchy(self, size: Size = None) -> float | ndarray:
        """Draw numbers whose density is proportional to 1 / (1 + x**2)."""

    @overload
    def standard_t(self, df: float, size: None = None) -> float: ...
    @overload
    def standard_t(self, df: ArrayLike, size: Size = None) -> ndarray: ...
    @drawn(NumPyGenerator.standard_t, rejection.standard_t)
    def standard_t(self, df: ArrayLike, size: Size = None) -> float | ndarray:
        """Draw numbers from Student's distribution with `df` degrees of freedom."""

    @overload
    def triangular(self, left: float, mode: float, right: float, size: None = None) -> float: ...
    @overload
    def triangular(
        self, left: ArrayLike, mode: ArrayLike, right: ArrayLike, size: Size = None
    ) -> ndarray: ...
    @drawn(NumPyGenerator.triangular, distributions.triangular)
    def triangular(
        self, left: ArrayLike, mode: ArrayLike, right: ArrayLike, size: Size = None
    ) -> float | ndarray:
        """Draw numbers whose density rises straight from `left` to `mode`, and falls to `right`."""

    @overload
    def uniform(self, low: float = 0.0, high: float = 1.0, size: None = None) -> float: ...
    @overload
    def uniform(
        self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Size = None
    ) -> ndarray: ...
    @drawn(NumPyGenerator.uniform, distributions.uniform)
    def uniform(
        self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Size = None
    ) -> float | ndarray:
        """Draw numbers spread evenly from `low` up to `high`."""

    @overload
    def vonmises(self, mu: float, kappa: float, size: None = None) -> float: ...
    @overload
    def vonmises(self, mu: ArrayLike, kappa: ArrayLike, size: Size = None) -> ndarray: ...
    @drawn(NumPyGenerator.vonmises)
    def vonmises(self, mu: ArrayLike, kappa: ArrayLike, size: Size = None) -> float | ndarray:
        """Draw angles in [-pi, pi] that gather round `mu`, more tightly as `kappa` grows."""

    @overload
    def wald(self, mean: float, scale: float, size: None = None) -> float: ...
    @overload
    def wald(self, mean: ArrayLike, scale: ArrayLike, size: Size = None) -> ndarray: ...
    @drawn(NumPyGenerator.wald)
    def wald(self, mean: ArrayLike, scale: ArrayLike, size: Size = None) -> float | ndarray:
        """Draw positive numbers from the inverse Gaussian distribution."""

    @overload
    def weibull(self, a: float, size: None = None) -> float: ...
    @overload
    def weibull(self, a: ArrayLike, size: Size = None) -> ndarray: ...
    @drawn(NumPyGenerator.weibull, distributions.weibull)
    def weibull(self, a: ArrayLike, size: Size = None) -> float | ndarray:
        """Draw standard exponential numbers raised to the power 1 / a."""

    @overload
    def zipf(self, a: float, size: None = None) -> int: ...
    @overload
    def zipf(self, a: ArrayLike, size: Size = None) -> ndarray: ...
    @drawn(NumPyGenerator.zipf)
    def zipf(self, a: ArrayLike, size: Size = None) -> int | ndarray:
        """Draw integers k >= 1 with probability proportional to k**-a."""
