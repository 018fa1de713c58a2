"""Random numbers, beside NumPy's own generators and a Philox that is written in NumPy."""

import copy
import math
from collections.abc import Iterator

import numpy

import wgarray
from wgarray._array.convert import download
from wgarray._check.case import Case, for_dtypes
from wgarray._check.comparison import Comparison
from wgarray._check.promises import REAL_ULP, exactly, on_device, within_ulp
from wgarray._dtypes import FLOAT32, FLOAT64, UINT64, DType, is_float
from wgarray._engine.open_devices import stream_of
from wgarray._random.seeded import samplers
from wgarray._random.seeded.samplers import SeededSampler
from wgarray._random.seeded.sequences import SEGMENT, HostGenerator
from wgarray._types import HostArray

SEED = 7
COUNT = 3001
_WORD = 0xFFFFFFFF


def _pcg64(dtype: DType) -> Iterator[Comparison]:
    label, count = "default_rng(7).random", 70_001
    return exactly(
        lambda: {label: wgarray.random.default_rng(SEED).random(count, dtype)},
        reference=lambda: {label: numpy.random.default_rng(SEED).random(count, dtype)},
    )


def _seeded(generator: HostGenerator, count: int, *chosen: SeededSampler) -> Iterator[Comparison]:
    """Compare samplers with NumPy's. A user's draw would fall back to the host if they differed."""
    twin = copy.deepcopy(generator)
    for sampler in chosen:
        got = download(samplers.draw(generator, sampler, count, stream_of()))
        want = sampler.on_host(twin, count)
        allowed = 2 * numpy.spacing(abs(want)) if is_float(want.dtype) else None
        yield Comparison(sampler.form.rule.__name__, (), got, want, allowed)


def _ziggurats(dtype: DType) -> Iterator[Comparison]:
    chosen = [samplers.ziggurat(f"standard_{name}", dtype) for name in ("normal", "exponential")]
    return _seeded(numpy.random.default_rng(SEED), samplers.TRIAL_SIZE, *chosen)


def _twister() -> Iterator[Comparison]:
    generator = numpy.random.RandomState(SEED)
    integers = [samplers.bounded(most, UINT64, True) for most in (600, 10**18)]
    yield from _seeded(generator, samplers.TRIAL_SIZE, samplers.POLAR, *integers)
    yield from _seeded(generator, SEGMENT, samplers.uniform(FLOAT64))  # this takes one jump


def _first_blocks() -> list[HostArray]:
    """Return the four words of Philox4x32-10 for each element of a `device_rng`'s first draw."""
    key, draws = wgarray.random.device_rng(SEED).bit_generator.state["philox"]
    a, b, c, d = (numpy.full(COUNT, x, UINT64) for x in (0, 0, draws & _WORD, draws >> 32))
    a += numpy.arange(COUNT, dtype=UINT64)
    for n in range(10):
        low_key, high_key = key + n * 0x9E3779B9 & _WORD, (key >> 32) + n * 0xBB67AE85 & _WORD
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = second >> 32 ^ b ^ low_key, second & _WORD, first >> 32 ^ d ^ high_key, first
        d &= _WORD
    return [a, b, c, d]


def _philox() -> Iterator[Comparison]:
    words, span = _first_blocks(), 10**18
    blocks = sum(word.astype(object) << 32 * n for n, word in enumerate(words))
    yield from exactly(
        lambda: {"integers": wgarray.random.device_rng(SEED).integers(span, size=COUNT)},
        reference=lambda: {"integers": numpy.asarray(blocks * span >> 128, numpy.int64)},
    )
    units = (words[0] | 1).astype(FLOAT32).astype(float) * 2.0**-32
    yield from within_ulp(
        REAL_ULP,
        lambda: {"exponential": wgarray.random.device_rng(SEED).standard_exponential(COUNT, "f")},
        reference=lambda: {"exponential": 0 - numpy.log(units)},
    )


def _rejection() -> Iterator[Comparison]:
    """Compare the shares of draws up to some points with the exact distribution functions."""
    points, rng = numpy.arange(40.0), wgarray.random.device_rng(SEED)
    laws = {
        "gamma(0.5, 20)": [math.erf(math.sqrt(x / 20)) for x in points],
        "gamma(2, 5)": 1 - (1 + points / 5) * numpy.exp(-points / 5),
        "poisson(3)": numpy.cumsum([3**k / math.factorial(k) / math.exp(3) for k in range(40)]),
        "binomial(40, 0.5)": numpy.cumsum([math.comb(40, k) / 2**40 for k in range(40)]),
    }

    def draws() -> dict[str, wgarray.ndarray]:
        gammas = rng.gamma(0.5, 20, COUNT), rng.gamma(2, 5, COUNT)
        return dict(zip(laws, (*gammas, rng.poisson(3, COUNT), rng.binomial(40, 0.5, COUNT))))

    allowed = numpy.asarray(2.5 / math.sqrt(COUNT))  # one seed in 100,000 would exceed this
    for label, found in on_device(draws).items():
        shares = (found[:, None] <= points).mean(0)
        yield Comparison(label, (points,), shares, numpy.asarray(laws[label]), allowed)


CASES = [
    *for_dtypes("random-pcg64", _pcg64, "float32 float64"),
    *for_dtypes("random-ziggurats", _ziggurats, "float32 float64"),
    Case("random-twister", _twister),
    Case("random-philox", _philox),
    Case("random-rejection", _rejection),
]
