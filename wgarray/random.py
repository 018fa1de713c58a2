"""`numpy.random` for device arrays.

A seeded generator gives exactly NumPy's numbers. Unseeded ones and `device_rng` draw on the device.
"""

import numpy as _numpy
from numpy.random import MT19937, PCG64, PCG64DXSM, SFC64, BitGenerator, Philox, SeedSequence

from wgarray._interop.numpy import bit_generator_of as _bit_generator_of
from wgarray._numpy.mirror import mirror as _mirror
from wgarray._random import generators as _generators
from wgarray._random import host as _host
from wgarray._random.generators import Generator, RandomState, default_rng
from wgarray._random.generators import device_rng as device_rng
from wgarray._types import ArrayLike as _ArrayLike

__all__ = [
    "MT19937",
    "PCG64",
    "PCG64DXSM",
    "SFC64",
    "BitGenerator",
    "Generator",
    "Philox",
    "RandomState",
    "SeedSequence",
    "beta",
    "binomial",
    "bytes",
    "chisquare",
    "choice",
    "default_rng",
    "dirichlet",
    "exponential",
    "f",
    "gamma",
    "geometric",
    "get_state",
    "gumbel",
    "hypergeometric",
    "laplace",
    "logistic",
    "lognormal",
    "logseries",
    "multinomial",
    "multivariate_normal",
    "negative_binomial",
    "noncentral_chisquare",
    "noncentral_f",
    "normal",
    "pareto",
    "permutation",
    "poisson",
    "power",
    "rand",
    "randint",
    "randn",
    "random",
    "random_integers",
    "random_sample",
    "ranf",
    "rayleigh",
    "sample",
    "seed",
    "set_state",
    "shuffle",
    "standard_cauchy",
    "standard_exponential",
    "standard_gamma",
    "standard_normal",
    "standard_t",
    "triangular",
    "uniform",
    "vonmises",
    "wald",
    "weibull",
    "zipf",
]  # fmt: skip
__path__: list[str] = []  # lets NumPy's submodules, such as `mtrand`, be imported from here

_global = _generators.global_state()


def seed(seed: _ArrayLike | None = None) -> None:
    """Seed the functions of this module and of NumPy's. With no seed, draw on the device again."""
    if isinstance(_bit_generator_of(_global._host), _numpy.random.MT19937):
        _global.seed(seed)
    else:
        _host.draw(_numpy.random.seed, _host.stand_in(seed))


def get_bit_generator() -> BitGenerator:
    """Return the source of bits of this module's functions, which from now on draw as if seeded."""
    return _global._expose()


def set_bit_generator(bitgen: BitGenerator) -> None:
    """Replace the source of bits of this module's functions and of NumPy's."""
    _numpy.random.mtrand.set_bit_generator(bitgen)


beta = _global.beta
binomial = _global.binomial
bytes = _global.bytes
chisquare = _global.chisquare
choice = _global.choice
dirichlet = _global.dirichlet
exponential = _global.exponential
f = _global.f
gamma = _global.gamma
geometric = _global.geometric
get_state = _global.get_state
gumbel = _global.gumbel
hypergeometric = _global.hypergeometric
laplace = _global.laplace
logistic = _global.logistic
lognormal = _global.lognormal
logseries = _global.logseries
multinomial = _global.multinomial
multivariate_normal = _global.multivariate_normal
negative_binomial = _global.negative_binomial
noncentral_chisquare = _global.noncentral_chisquare
noncentral_f = _global.noncentral_f
normal = _global.normal
pareto = _global.pareto
permutation = _global.permutation
poisson = _global.poisson
power = _global.power
rand = _global.rand
randint = _global.randint
randn = _global.randn
random = _global.random
random_integers = _global.random_integers
random_sample = _global.random_sample
rayleigh = _global.rayleigh
set_state = _global.set_state
shuffle = _global.shuffle
standard_cauchy = _global.standard_cauchy
standard_exponential = _global.standard_exponential
standard_gamma = _global.standard_gamma
standard_normal = _global.standard_normal
standard_t = _global.standard_t
triangular = _global.triangular
uniform = _global.uniform
vonmises = _global.vonmises
wald = _global.wald
weibull = _global.weibull
zipf = _global.zipf
ranf = sample = random_sample

__getattr__ = _mirror("numpy.random", globals())
