"""The kernel that correlates signals with taps, through a window that slides in registers.

A workgroup computes a stretch of one result. It takes the taps in chunks, and puts each chunk and
the samples that it meets in workgroup memory. An invocation has several neighbouring results, so
each sample and each tap that it loads serves all of them. Their number is odd, which puts the
samples of neighbouring invocations in different banks.

Terms are summed in runs, runs in chunks, and chunks in shares, so that rounding errors grow slowly.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from wgarray._codegen.body import (
    Access,
    Body,
    BodyTemplate,
    PointEvaluator,
    coordinates,
    make_template,
)
from wgarray._codegen.scalar.tracing import Var, counting, when
from wgarray._codegen.scalar.value import Expr, Scalar, constant, select, smaller, u32
from wgarray._codegen.shader import KernelBuffer, Shader, Shared, barrier, build, unravel
from wgarray._codegen.step import Binder, Block, Launch, Place, Step, ceil_div
from wgarray._codegen.target import Target
from wgarray._dtypes import BOOL, is_complex
from wgarray._kernels.products.shares import summing_steps
from wgarray._kernels.products.terms import Terms
from wgarray._layouts import CACHE_SIZE
from wgarray._shader_source import ShaderSource

LANES = 128  # the invocations in a workgroup
STEPS_PER_RUN = 4  # In one step, the window moves by its own width.
MIN_RESULTS = 256  # A shorter result would leave most of a workgroup idle.
MIN_CHUNKS, MAX_CHUNKS = 4, 64  # in a share of the taps; the second bounds the loops' passes
GROUPS_PER_CORE = 4  # The taps are split until there are this many workgroups.


class Blocking(NamedTuple):
    """How much of a correlation an invocation holds at once."""

    width: int  # the number of its results
    tap_loads: int  # the taps that it puts in workgroup memory for each chunk

    @property
    def stretch(self) -> int:
        """The results of a workgroup."""
        return LANES * self.width

    @property
    def run(self) -> int:
        """The taps in a run."""
        return STEPS_PER_RUN * self.width

    @property
    def chunk(self) -> int:
        """The taps in a chunk."""
        return LANES * self.tap_loads // self.run * self.run


# Both fit core WebGPU's workgroup memory. The second is for terms that take several instructions.
WIDE, NARROW = Blocking(9, 2), Blocking(5, 1)


class Correlation(NamedTuple):
    """For each i, the sum over j of signal[i + j + shift] * tap[j], where that sample exists."""

    body: Body  # its loop is over the batch, i and j
    tap: int  # the number of the instruction that gives the tap
    signal: Place  # the first sample of each signal, whose others follow it in memory
    length: int  # the number of samples in a signal
    shift: int
    terms: Terms


def sliding_steps(target: Target, correlation: Correlation, result: Block) -> list[Step] | None:
    """Return the steps of a correlation, or None if sharing loads would not make it faster."""
    (*batch, count, taps), terms = correlation.body.shape, correlation.terms
    dtype, is_emulated = terms.dtype, terms.dtype.itemsize == 8 and not target.int64
    if count < MIN_RESULTS or target.slowdown(dtype) > 1:
        return None
    blocking = NARROW if terms.product or is_complex(dtype) or is_emulated else WIDE
    groups, chunks = (
        math.prod(batch) * ceil_div(count, blocking.stretch),
        ceil_div(taps, blocking.chunk),
    )
    wanted = ceil_div(GROUPS_PER_CORE * target.cores, groups)
    span = blocking.chunk * min(MAX_CHUNKS, max(MIN_CHUNKS, ceil_div(chunks, wanted)))
    splits, size = ceil_div(taps, span), math.prod(batch) * count
    if splits == 1:
        return [_SlidingStep(correlation, blocking, span, result)]
    shares = Block(splits * result.nbytes)
    if shares.nbytes > target.max_bytes:
        return None
    summing = summing_steps(target, shares, splits, size, terms.total, result, dtype)
    return [_SlidingStep(correlation, blocking, span, shares), *summing]


class _Slide(NamedTuple):
    """A `Correlation` as its shader sees it."""

    template: BodyTemplate
    tap: int
    signal: Access
    result: int  # the number of its buffer
    terms: Terms
    blocking: Blocking


class _SlidingStep(Step):
    """Correlates with the taps cut into shares of `span`. Their results lie one after another."""

    def __init__(
        self, correlation: Correlation, blocking: Blocking, span: int, result: Block
    ) -> None:
        self.correlation, self.blocking, self.span, self.result = (
            correlation,
            blocking,
            span,
            result,
        )

    def reads(self) -> list[Block]:
        body, tap, signal, *_ = self.correlation
        return [signal.block, *(load.detail.block for load in body.loads([tap]))]

    def writes(self) -> list[Block]:
        return [self.result]

    def launch(self, binder: Binder) -> Launch:
        body, tap, signal, length, shift, terms = self.correlation
        *batch, results, taps = body.shape
        groups = [range(len(batch)), [len(batch)], [len(batch) + 1]]
        template, (tap,), (access,) = make_template(body, [tap], [(signal, "read")], groups, binder)
        mode = "atomic" if terms.dtype.itemsize < 4 else "write"
        result = binder.bind(self.result, terms.dtype, mode)
        signals, stretches = math.prod(batch), ceil_div(results, self.blocking.stretch)
        count = ceil_div(taps, self.span) * signals * stretches
        binder.set(length=length, shift=shift, results=results, taps=taps, span=self.span)
        binder.set(signals=signals, stretches=stretches, count=count)
        slide = _Slide(template, tap, access, result, terms, self.blocking)
        return binder.launch(_source(binder.target, binder.buffers(), slide), count)


class _Window:
    """Emits the work of one workgroup."""

    def __init__(self, shader: Shader, slide: _Slide) -> None:
        self.shader, self.slide, self.terms = shader, slide, slide.terms
        self.width, loads = slide.blocking
        self.samples = Shared(self.terms.zero(), LANES * (self.width + loads))
        self.taps = Shared(self.terms.zero(), LANES * loads)
        self.own = shader.lane * self.width  # the first of this invocation's results

    def zeros(self) -> list[Var[Scalar]]:
        return [Var(self.terms.zero()) for _ in range(self.width)]

    def add(self, totals: Sequence[Var[Scalar]], parts: Sequence[Var[Scalar]]) -> None:
        for total, part in zip(totals, parts):
            total.set(self.terms.add(total.get(), part.get()))

    def stage(self, batch: list[Expr], first_tap: Expr, first_sample: Expr) -> None:
        """Fill workgroup memory. Cells beyond the taps or the signal are never used in a sum."""
        shader, (template, tap, signal, *_) = self.shader, self.slide
        last_tap, length = shader.parameter("taps") - 1, shader.parameter("length")
        loads, always = self.slide.blocking.tap_loads, constant(True, BOOL)
        cells = [shader.lane + LANES * k for k in range(self.width + loads)]
        points = [
            PointEvaluator(shader, template, [*batch, u32(0), smaller(j, last_tap)], always)
            for j in [first_tap + cell for cell in cells[:loads]]
        ]
        start = points[0].position(signal)
        indices = [first_sample + cell for cell in cells]  # a negative one wraps to a huge one
        samples = [shader.load(signal.buffer, start + select(i < length, i, 0)) for i in indices]
        for cell, point in zip(cells, points):
            self.taps[cell] = point.values[tap]
        for cell, sample in zip(cells, samples):
            self.samples[cell] = sample

    def add_steps(self, sums: Sequence[Var[Scalar]], start: Expr, stop: Expr) -> None:
        """Add the terms of a whole number of steps, all of whose samples exist."""
        first = self.own + start
        held = [Var(self.samples[first + k]) for k in range(self.width - 1)]
        with counting(start, stop, self.width) as j:
            window, found, ahead = [x.get() for x in held], [x.get() for x in sums], self.own + j
            for k in range(self.width):
                window.append(self.samples[ahead + (self.width - 1 + k)])
                tap = self.taps[j + k]
                found = [self.terms.add_product(*pair, tap) for pair in zip(found, window[k:])]
            for cell, value in zip([*sums, *held], found + window[self.width :]):
                cell.set(value)

    def add_singly(self, sums: Sequence[Var[Scalar]], start: Expr, stop: Expr, at: Expr) -> None:
        """Add the terms of any taps. `at` is the sample that the chunk's first one meets first.

        A term whose sample does not exist is left out, since zero times an infinite tap is NaN.
        """
        with counting(start, stop) as j:
            tap, cell, index = self.taps[j], self.own + j, at + j
            for k, total in enumerate(sums):
                so_far = total.get()
                found = self.terms.add_product(so_far, self.samples[cell + k], tap)
                total.set(select(index + k < self.shader.parameter("length"), found, so_far))

    def add_chunk(self, totals: Sequence[Var[Scalar]], count: Expr, at: Expr) -> None:
        """Add the terms of the `count` taps that are in workgroup memory."""
        length, reach = self.shader.parameter("length"), count + (self.width - 1)
        is_inside = (at < length) & (reach <= length - at)
        with when((at < length) | (0 - at < reach)):
            parts, run = self.zeros(), self.slide.blocking.run
            with counting(u32(0), count, run) as start:
                sums, taps = self.zeros(), smaller(count - start, run)
                middle = start + select(is_inside, taps / self.width * self.width, 0)
                self.add_steps(sums, start, middle)
                self.add_singly(sums, middle, start + taps, at)
                self.add(parts, sums)
            self.add(totals, parts)

    def emit(self) -> None:
        shader, parameter, blocking = self.shader, self.shader.parameter, self.slide.blocking
        number = smaller(shader.group, parameter("count") - 1)
        layer, stretch = unravel(number, [parameter("stretches")])
        split, signal = unravel(layer, [parameter("signals")])
        batch = coordinates(shader, self.slide.template, 0, signal)
        first, start, totals = stretch * blocking.stretch, split * parameter("span"), self.zeros()
        taps = smaller(parameter("span"), parameter("taps") - start)
        with counting(u32(0), taps, blocking.chunk) as passed:
            first_sample = first + parameter("shift") + start + passed
            self.stage(batch, start + passed, first_sample)
            barrier()
            self.add_chunk(totals, smaller(taps - passed, blocking.chunk), first_sample + self.own)
            barrier()
        # The results change hands, so that neighbouring invocations store neighbouring ones.
        for k, total in enumerate(totals):
            self.samples[self.own + k] = total.get()
        barrier()
        results = parameter("results")
        with counting(shader.lane, smaller(results - first, blocking.stretch), LANES) as cell:
            shader.store(self.slide.result, layer * results + first + cell, self.samples[cell])


@lru_cache(CACHE_SIZE)
def _source(target: Target, buffers: tuple[KernelBuffer, ...], slide: _Slide) -> ShaderSource:
    return build(target, buffers, lambda shader: _Window(shader, slide).emit(), LANES)
