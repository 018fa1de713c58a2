"""The steps of a discrete Fourier transform along the middle axis of (outer, n, inner).

`n` is factored into as few lengths as fit in workgroup memory. Each length is one pass over the
data, in Stockham's arrangement, which leaves the result in order. A pass does many short transforms
of its length, called lines. A workgroup takes a tile of adjacent lines, so it touches runs of
addresses even when the points of one line lie far apart. `tile` has the shader.

A length with a large prime factor takes Bluestein's algorithm, which is three such transforms. Its
multiplications are done by their first and last passes.
"""

from functools import lru_cache
from typing import NamedTuple

from wgarray._codegen.shader import THREADS
from wgarray._codegen.step import Binder, Block, Launch, Place, Step, Word, ceil_div
from wgarray._codegen.target import Target
from wgarray._dtypes import COMPLEX64, DType, is_complex
from wgarray._kernels.fft.roots import ChirpStep, RootsStep, set_period, set_real
from wgarray._kernels.fft.tile import MIN_RUN_BYTES, NO_FACTORS, PassConfig, pass_source
from wgarray._layouts import CACHE_SIZE, Shape

# The size of the largest tile. It must be a power of two, and at most 8192 points, so that the
# radices of a line fit in two words.
TILE_BYTES = 32 << 10
# A tile is narrowed to this if its runs allow. More workgroups then overlap their waits: 2 ** 24
# points take 15% less time on an H100.
NARROW_TILE_BYTES = 16 << 10
MAX_RADIX = 61  # A larger prime costs more as a stage than by Bluestein's method.
# From this many points on, a pass has a shader for its own length, with butterflies written out.
# All smaller work shares a few shaders that read their radices at run time.
SPECIALISED_POINTS = 1 << 17
FEW_THREADS = 128  # the invocations of a workgroup whose tile has no more butterflies than this
ENOUGH_GROUPS = 128  # Small work gets narrower tiles until it has this many workgroups.


class Transform(NamedTuple):
    """What to compute: pad with zeros to `n` points, transform, scale, and keep `keep` of them."""

    n: int
    keep: int
    inverse: bool = False  # whether the exponent is positive
    scale: float = 1.0
    real: bool = False  # whether to keep only the real part
    hermitian: bool = False  # whether the input stands also for its conjugate mirror image


class Factors(NamedTuple):
    """The vectors by which a transform multiplies each line, as part of Bluestein's algorithm."""

    before: Place | None = None  # for the input
    after: Place | None = None  # for the result
    whole: int = 0  # the length of the transform that this serves
    is_real: bool = False  # whether that has real input, and so is real at 0 and at its middle


@lru_cache(CACHE_SIZE)
def _small_factors(n: int) -> Shape | None:
    """Return the prime factors in rising order, or None if one is too large to be a radix."""
    found = []
    for prime in range(2, MAX_RADIX + 1):
        while n % prime == 0:
            found.append(prime)
            n //= prime
    return tuple(found) if n == 1 else None


def working_length(transform: Transform, have: int) -> int:
    """Return the length of the lines that the passes work on, for an input of `have` points."""
    if _small_factors(transform.n) is not None:
        return transform.n
    return min(odd << ((have + transform.keep - 2) // odd).bit_length() for odd in (1, 3, 5))


def _capacity(target: Target, dtype: DType) -> int:
    """Return the most points that a tile can hold."""
    return min(TILE_BYTES, 1 << target.workgroup_bytes.bit_length() - 1) // dtype.itemsize


def _pass_lengths(target: Target, dtype: DType, n: int, inner: int) -> list[int]:
    """Factor `n` into as few lengths as leave a tile enough lines to touch memory in runs."""
    capacity, run = _capacity(target, dtype), max(1, MIN_RUN_BYTES // dtype.itemsize)
    if n * min(inner, run) <= capacity:
        return [n]
    lengths = [n]
    while max(lengths) > max(capacity // run, MAX_RADIX):
        lengths = [1] * (len(lengths) + 1)
        for prime in reversed(_small_factors(n) or ()):
            lengths[lengths.index(min(lengths))] *= prime
    return lengths


def _radices(length: int, most_bits: int) -> Shape:
    """Return the radix of each stage of a pass. No even one exceeds `2 ** most_bits`.

    Odd ones come first, so that the middle frequency of real data meets only exact roots.
    """
    primes = _small_factors(length) or ()
    bits = primes.count(2)
    stages = ceil_div(bits, most_bits)
    return (*primes[bits:], *(1 << (bits + i) // stages for i in reversed(range(stages))))


class _Tables(dict[int, Place]):
    """The tables of roots that some passes share, by their lengths. Each is made on demand."""

    def __init__(self, dtype: DType) -> None:
        self.dtype = dtype

    def __missing__(self, length: int) -> Place:
        return self.setdefault(length, Place(Block(length * self.dtype.itemsize), self.dtype, (1,)))


def _temporary(shape: Shape, dtype: DType) -> Place:
    outer, n, inner = shape
    return Place(Block(outer * n * inner * dtype.itemsize), dtype, (n * inner, inner, 1))


def passes(
    target: Target, source: Place, shape: Shape, transform: Transform, dtype: DType, result: Place
) -> list[Step]:
    """Return the steps of a transform that computes in a complex `dtype`, into a dense `result`."""
    tables, plan = (
        _Tables(dtype),
        _direct if _small_factors(transform.n) is not None else _bluestein,
    )
    steps = plan(target, source, shape, transform, tables, result)
    return [*(RootsStep(x.block, dtype, length) for length, x in tables.items()), *steps]


def _direct(
    target: Target,
    source: Place,
    shape: Shape,
    transform: Transform,
    tables: _Tables,
    result: Place,
    factors: Factors | None = None,
) -> list[Step]:
    """Return the passes for a length with only small prime factors."""
    (outer, _, inner), n, dtype = shape, transform.n, tables.dtype
    lengths, paired = _pass_lengths(target, dtype, n, inner), False
    halves = not is_complex(source.dtype) and not transform.real and transform.keep <= n // 2 + 1
    is_real = (halves or transform.hermitian) and factors is None
    if is_real and n % 2 == 0 and outer * n * inner >= SPECIALISED_POINTS:
        halved = _pass_lengths(target, dtype, n // 2, inner)
        lengths, paired = (halved, True) if len(halved) == 1 else (lengths, False)
    steps: list[Step] = []
    done, factors = 1, factors or Factors(whole=n)
    for number, length in enumerate(lengths, 1):
        is_last = number == len(lengths)
        output = result if is_last else _temporary((outer, n, inner), dtype)
        own = factors._replace(
            before=factors.before if number == 1 else None, after=factors.after if is_last else None
        )
        steps.append(
            PassStep(source, tables[length], output, shape, transform, done, length, paired, own)
        )
        source, shape, done = output, (outer, n, inner), done * length
    return steps


def _bluestein(
    target: Target,
    source: Place,
    shape: Shape,
    transform: Transform,
    tables: _Tables,
    result: Place,
) -> list[Step]:
    """Return the steps of Bluestein's algorithm, which works for any length.

    Since 2 j k = j ** 2 + k ** 2 - (k - j) ** 2, the transform is a convolution with a chirp. That
    is computed by transforms of a length with small factors.
    """
    (outer, have, inner), (n, keep, inverse, scale, real, hermitian) = shape, transform
    dtype, size = tables.dtype, working_length(transform, have)
    line, lines = (1, size, 1), (outer, size, inner)
    wrapped, response, spectrum = (_temporary(x, dtype) for x in (line, line, lines))
    chirp = _temporary((1, max(have, keep), 1), dtype)
    if response.block.nbytes <= TILE_BYTES:  # one pass may need both, and has one binding for them
        response = response._replace(block=Block(response.block.nbytes + chirp.block.nbytes))
        chirp = response._replace(offset=Word(0, size))
    forwards = Transform(size, size, hermitian=hermitian)
    backwards = Transform(size, keep, inverse=True, real=real)
    factors = Factors(response, chirp, n, is_real=not is_complex(source.dtype))
    return [
        ChirpStep(chirp, wrapped.block, n, have, keep, inverse),
        *_direct(
            target, wrapped, line, Transform(size, size, scale=scale / size), tables, response
        ),
        *_direct(target, source, shape, forwards, tables, spectrum, Factors(chirp, whole=n)),
        *_direct(target, spectrum, lines, backwards, tables, result, factors),
    ]


class PassStep(Step):
    """One pass, which makes each transform of `done * length` points from `length` of `done`.

    A `paired` pass is a whole real transform, with two real points in each complex one.
    """

    def __init__(
        self,
        source: Place,
        roots: Place,
        result: Place,
        shape: Shape,
        transform: Transform,
        done: int,
        length: int,
        paired: bool,
        factors: Factors,
    ) -> None:
        self.source, self.roots, self.result = source, roots, result
        self.shape = shape
        self.transform = transform
        self.done = done
        self.length = length
        self.paired = paired
        self.factors = factors
        # A pass with no factors binds a spare block, so that small work needs no other shader.
        used = factors.before or factors.after
        self.factor_block = used.block if used else Block(roots.dtype.itemsize)
        self.spares = [] if used else [self.factor_block]

    def reads(self) -> list[Block]:
        return [self.source.block, self.roots.block, self.factor_block]

    def writes(self) -> list[Block]:
        return [self.result.block, *self.spares]

    def launch(self, binder: Binder) -> Launch:
        (outer, have, inner), (n, keep, inverse, scale, _, hermitian) = self.shape, self.transform
        target, dtype, done, length = binder.target, self.roots.dtype, self.done, self.length
        span, cells = length << self.paired, _capacity(target, dtype)
        first, last, lines = done == 1, done * span == n, outer * inner * n // span
        across, along, _ = map(abs, self.source.strides)
        stores_rows = first and inner == 1
        loads_rows = stores_rows and last and (along <= across or across == 0)
        bits = min(THREADS, cells // length).bit_length() - 1
        threads = THREADS
        if specialised := lines * span >= SPECIALISED_POINTS and not target.compiles_slowly(dtype):
            most_bits = 4 if dtype == COMPLEX64 else 3 if target.float64 else 2
            radices = _radices(length, most_bits)
            run = 1 if loads_rows else MIN_RUN_BYTES // dtype.itemsize
            narrow = max(run, NARROW_TILE_BYTES // (length * dtype.itemsize))
            bits = min(bits, narrow.bit_length() - 1)
            cells = max(THREADS, 1 << bits + (length - 1).bit_length())
            # Invocations with no butterfly would only hold registers that other tiles could use.
            if max(1 << bits, (length << bits) // max(radices, default=1)) <= FEW_THREADS:
                threads = FEW_THREADS
        else:
            while bits and length << bits > THREADS and lines >> bits < ENOUGH_GROUPS:
                bits -= 1
            radices = _radices(length, 2)
            packed = int.from_bytes(bytes(radices), "little")
            binder.set(radices0=packed & 0xFFFFFFFF, radices1=packed >> 32, stages=len(radices))
            binder.set(length=length, width_bits=bits)
        binder.bind(self.source.block, self.source.dtype)
        binder.bind(self.roots.block, dtype)
        binder.bind(self.result.block, self.result.dtype, "write")
        binder.bind(self.factor_block, dtype)
        before, after, whole, is_real = self.factors
        for name, place in (("before", before), ("after", after)):
            binder.values[name] = place.offset if place else Word(0, NO_FACTORS)
        binder.values["offset"] = self.source.offset
        binder.set_each("stride", self.source.strides)
        binder.set(n=whole, have=have, inner=inner, lines=lines, done=done, parts=n // span)
        binder.set(keep=keep if last else n, inverse=int(inverse), is_real=int(is_real))
        set_real(binder, "scale", scale, dtype)
        set_period(binder, done * span, dtype)
        known, known_bits = (radices, bits) if specialised else (None, 0)
        config = PassConfig(
            known,
            known_bits,
            cells,
            loads_rows,
            stores_rows,
            first,
            last,
            self.paired,
            hermitian and first,
            threads,
            first and (before is not None or not specialised),
            last and (after is not None or not specialised),
        )
        source = pass_source(target, binder.buffers(), config)
        return binder.launch(source, ceil_div(lines, 1 << bits))
