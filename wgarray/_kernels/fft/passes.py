"""The steps of a discrete Fourier transform along the middle axis of (outer, n, inner).

`n` is factored into as few lengths as fit in workgroup memory. Each length is one pass over the
data, in Stockham's arrangement, which leaves the result in order. A pass does many short transforms
of its length, called lines. A workgroup takes a tile of adjacent lines, so it touches runs of
addresses even when the points of one line lie far apart. `tile` has the shader.
"""

from typing import NamedTuple

from wgarray._codegen.shader import THREADS
from wgarray._codegen.step import Binder, Block, Launch, Place, Step, ceil_div
from wgarray._codegen.target import Target
from wgarray._dtypes import COMPLEX64, DType, is_complex
from wgarray._kernels.fft.roots import RootsStep, set_period, set_real
from wgarray._kernels.fft.tile import MIN_RUN_BYTES, PassConfig, pass_source
from wgarray._layouts import Shape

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
ENOUGH_GROUPS = 128  # Small work gets narrower tiles until it has this many workgroups.


class Transform(NamedTuple):
    """What to compute: pad with zeros to `n` points, transform, scale, and keep `keep` of them."""

    n: int
    keep: int
    inverse: bool = False  # whether the exponent is positive
    scale: float = 1.0
    real: bool = False  # whether to keep only the real part
    hermitian: bool = False  # whether the input stands also for its conjugate mirror image


def small_factors(n: int) -> list[int] | None:
    """Return the prime factors in rising order, or None if one is too large to be a radix."""
    found = []
    for prime in range(2, MAX_RADIX + 1):
        while n % prime == 0:
            found.append(prime)
            n //= prime
    return found if n == 1 else None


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
        for prime in reversed(small_factors(n) or []):
            lengths[lengths.index(min(lengths))] *= prime
    return lengths


def _radices(length: int, most_bits: int) -> Shape:
    """Return the radix of each stage of a pass. No even one exceeds `2 ** most_bits`.

    Odd ones come first, so that the middle frequency of real data meets only exact roots.
    """
    primes = small_factors(length) or []
    bits = primes.count(2)
    stages = ceil_div(bits, most_bits)
    return (*primes[bits:], *(1 << (bits + i) // stages for i in reversed(range(stages))))


def passes(
    target: Target, source: Place, shape: Shape, transform: Transform, dtype: DType, result: Place
) -> list[Step]:
    """Return the steps of a transform that computes in a complex `dtype`, into a dense `result`."""
    (outer, _, inner), n = shape, transform.n
    lengths = _pass_lengths(target, dtype, n, inner)
    halves = not is_complex(source.dtype) and not transform.real and transform.keep <= n // 2 + 1
    if (halves or transform.hermitian) and n % 2 == 0 and outer * n * inner >= SPECIALISED_POINTS:
        halved = _pass_lengths(target, dtype, n // 2, inner)
        lengths = halved if len(halved) == 1 else lengths
    tables = {length: Block(length * dtype.itemsize) for length in lengths}
    steps: list[Step] = [RootsStep(block, dtype, length) for length, block in tables.items()]
    done, paired = 1, lengths == [n // 2]
    for number, length in enumerate(lengths, 1):
        output = result
        if number < len(lengths):
            output = Place(Block(outer * n * inner * dtype.itemsize), dtype, (n * inner, inner, 1))
        roots = Place(tables[length], dtype, (1,))
        steps.append(PassStep(source, roots, output, shape, transform, done, length, paired))
        source, shape, done = output, (outer, n, inner), done * length
    return steps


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
    ) -> None:
        self.source, self.roots, self.result = source, roots, result
        self.shape = shape
        self.transform = transform
        self.done = done
        self.length = length
        self.paired = paired

    def reads(self) -> list[Block]:
        return [self.source.block, self.roots.block]

    def writes(self) -> list[Block]:
        return [self.result.block]

    def launch(self, binder: Binder) -> Launch:
        (outer, have, inner), (n, keep, inverse, scale, _, hermitian) = self.shape, self.transform
        target, dtype, done, length = binder.target, self.roots.dtype, self.done, self.length
        span, cells = length << self.paired, _capacity(target, dtype)
        first, last, lines = done == 1, done * span == n, outer * inner * n // span
        across, along, _ = map(abs, self.source.strides)
        stores_rows = first and inner == 1
        loads_rows = stores_rows and last and (along <= across or across == 0)
        bits = min(THREADS, cells // length).bit_length() - 1
        if specialised := lines * span >= SPECIALISED_POINTS and not target.compiles_slowly(dtype):
            most_bits = 4 if dtype == COMPLEX64 else 3 if target.float64 else 2
            radices = _radices(length, most_bits)
            run = 1 if loads_rows else MIN_RUN_BYTES // dtype.itemsize
            narrow = max(run, NARROW_TILE_BYTES // (length * dtype.itemsize))
            bits = min(bits, narrow.bit_length() - 1)
            cells = max(THREADS, 1 << bits + (length - 1).bit_length())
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
        binder.values["offset"] = self.source.offset
        binder.set_each("stride", self.source.strides)
        binder.set(n=n, have=have, inner=inner, lines=lines, done=done, parts=n // span)
        binder.set(keep=keep if last else n, inverse=int(inverse))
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
        )
        source = pass_source(target, binder.buffers(), config)
        return binder.launch(source, ceil_div(lines, 1 << bits))
