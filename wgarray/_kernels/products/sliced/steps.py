"""Whether a product is sliced, and the steps that compute it a piece at a time."""

import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from wgarray._codegen.direct_step import BufferUse, DirectStep, cached_source
from wgarray._codegen.shader import THREADS
from wgarray._codegen.step import Binder, Block, Launch, Step, ceil_div
from wgarray._codegen.target import Target
from wgarray._dtypes import FLOAT32, FLOAT64, UINT32, UINT64
from wgarray._kernels.products.operands import Factor, bind_factor
from wgarray._kernels.products.product import Product
from wgarray._kernels.products.sliced.combine import combine_kernel
from wgarray._kernels.products.sliced.moduli import DEPTH, PLANES, SIDE, integer_bits
from wgarray._kernels.products.sliced.multiply import multiply_kernel
from wgarray._kernels.products.sliced.patches import PATCH, Update
from wgarray._kernels.products.sliced.recompute import recompute_kernel
from wgarray._kernels.products.sliced.split import SLICE_WORDS, scale_kernel, split_kernel
from wgarray._kernels.thread_groups import thread_group_size
from wgarray._layouts import Shape

MAX_SPAN = 2048  # A longer share of K would leave room for too few lines in a piece.
MIN_SPAN = 256  # the shortest share that is split off to give a GPU more workgroups
TERMS_PER_LANE = 32  # each invocation's share of an element that is recomputed
ENOUGH_TILES = 24  # With a workgroup for each plane, these fill a large GPU.
# Each of a piece's three sets of planes may take a quarter of the bytes of the factors and the
# result, within these bounds.
MIN_PLANE_BYTES, MAX_PLANE_BYTES = 24 << 20, 96 << 20
FACTOR_BYTES, RESULT_BYTES = 2 * PLANES, 4 * PLANES  # for one element, in all the planes

# Costs, in units of one multiply-add of a float32 product. The first is measured, on an H100. The
# others are estimates from the counts of instructions and bytes, at ten units for a byte.
EMULATED_TERM = 370
SLICED_TERM = 1.1 * PLANES
SPLIT_ELEMENT = 1000
COMBINED_ELEMENT = 2500
FURTHER_DISPATCHES = 1.5e9
EMULATED_EFFORT = 200  # the simple operations in a term, if its element is not certified
EMULATED_SIDE = 32  # the lines in the smallest tile of emulated arithmetic


def _padded(length: int, unit: int) -> int:
    return ceil_div(length, unit) * unit


def is_worth_slicing(target: Target, product: Product) -> bool:
    """Return whether a product is of emulated float64, fits the device, and is faster sliced."""
    if product.result.dtype != FLOAT64 or target.float64:
        return False
    matrices, m, n, k = product.sizes
    blocks = {*product.a.blocks(), *product.b.blocks(), product.result.block}
    windows = sum(target.windows(block.nbytes) for block in blocks)
    if max(windows + 1, target.windows(product.result.block.nbytes) + 3) > target.max_bindings:
        return False
    if min(target.binding_bytes, target.max_bytes) < MIN_PLANE_BYTES or min(m, n) <= 2:
        return False
    rows, columns = _padded(m, SIDE), _padded(n, SIDE)
    sliced = rows * columns * (_padded(k, DEPTH) * SLICED_TERM + COMBINED_ELEMENT)
    sliced += (rows + columns) * k * SPLIT_ELEMENT
    emulated = _padded(m, EMULATED_SIDE) * _padded(n, EMULATED_SIDE) * k * EMULATED_TERM
    return matrices * (emulated - sliced) > FURTHER_DISPATCHES


def _plane_bytes(target: Target, product: Product) -> int:
    """Return the memory that each set of planes may take."""
    blocks = {product.a.place.block, product.b.place.block, product.result.block}
    wanted = max(MIN_PLANE_BYTES, sum(block.nbytes for block in blocks) // 4)
    return min(wanted, MAX_PLANE_BYTES, target.binding_bytes, target.max_bytes)


def _even_length(total: int, most: int, unit: int) -> int:
    """Return the length of the fewest equal parts of `total`, a multiple of `unit` up to `most`."""
    return _padded(ceil_div(total, ceil_div(total, max(unit, most // unit * unit))), unit)


def choose_span(target: Target, product: Product) -> tuple[int, bool]:
    """Return the length of a share of K, and whether the shares should have results of their own.

    They should if one share is too little work for a GPU. Otherwise each is added to the last.
    """
    matrices, m, n, k = product.sizes
    wanted = ENOUGH_TILES // (matrices * ceil_div(m, SIDE) * ceil_div(n, SIDE))
    if wanted > 1:
        span = _even_length(k, min(MAX_SPAN, max(MIN_SPAN, ceil_div(k, wanted))), DEPTH)
        room = max(MIN_PLANE_BYTES, product.a.place.block.nbytes + product.b.place.block.nbytes)
        nbytes = ceil_div(k, span) * matrices * m * n * FLOAT64.itemsize
        if nbytes <= min(room, target.binding_bytes, target.max_bytes):
            return span, True
    # Beyond this length, the planes of the factors would limit a piece before those of the result.
    most = math.isqrt(_plane_bytes(target, product) // RESULT_BYTES) * RESULT_BYTES // FACTOR_BYTES
    return _even_length(k, min(MAX_SPAN, most), DEPTH), False


def _piece_shape(room: int, layers: int, m: int, n: int, span: int) -> tuple[int, int, int]:
    """Return the most layers, rows and columns of a piece whose planes each fit in `room` bytes."""
    lines, elements = room // (FACTOR_BYTES * span), room // RESULT_BYTES
    rows = _even_length(
        m, min(lines, max(math.isqrt(elements), elements // _padded(n, SIDE))), SIDE
    )
    columns = _even_length(n, min(lines, elements // rows), SIDE)
    most = min(lines // max(rows, columns), elements // (rows * columns))
    return _even_length(layers, most, 1), rows, columns


class _Operand(NamedTuple):
    """The arguments of `bind_factor`."""

    name: str
    factor: Factor
    groups: tuple[Shape, ...]
    mode: str = "read"


class _FactorStep(Step):
    """A step whose shader is traced from `kernel(shader, accesses, buffers, option)`.

    `accesses` are those of its operands, and `buffers` has the buffer number for each of `uses`.
    """

    def __init__(
        self,
        operands: Sequence[_Operand],
        uses: Sequence[BufferUse],
        kernel: Callable[..., None],
        option: Hashable,
        numbers: dict[str, int],
    ) -> None:
        """Prepare a dispatch of `numbers["count"]` workgroups."""
        self.operands, self.uses, self.numbers = operands, uses, numbers
        self.kernel, self.option = kernel, option

    def reads(self) -> list[Block]:
        blocks = [block for operand in self.operands for block in operand.factor.blocks()]
        return blocks + [use.block for use in self.uses]

    def writes(self) -> list[Block]:
        blocks = [x.factor.place.block for x in self.operands if x.mode == "write"]
        return blocks + [use.block for use in self.uses if use.mode == "write"]

    def launch(self, binder: Binder) -> Launch:
        accesses = tuple(bind_factor(binder, *operand) for operand in self.operands)
        buffers = tuple(binder.bind(*use) for use in self.uses)
        binder.set(**self.numbers)
        options = accesses, buffers, self.option
        source = cached_source(binder.target, binder.buffers(), self.kernel, options)
        return binder.launch(source._replace(is_steady=self.is_steady), self.numbers["count"])

    @property
    def is_steady(self) -> bool:
        """Whether the kernel takes about as long on any data."""
        return self.kernel is not recompute_kernel


def _runs(start: int, stop: int, length: int) -> list[range]:
    return [range(first, min(first + length, stop)) for first in range(start, stop, length)]


class SlicedProduct:
    """The scratch memory and the steps of one product."""

    def __init__(self, target: Target, product: Product, span: int, pitch: int) -> None:
        """Prepare for shares of `span`, whose results lie `pitch` apart, or if it is 0, are summed.

        `span` must be a multiple of `DEPTH`, and at most `MAX_SPAN`.
        """
        batch, rows, columns, inner, a, b, result, *_ = product
        matrices, m, n, k = product.sizes
        shares = ceil_div(k, span)
        self._product, self._span = product, span
        self._turns = _runs(0, shares * matrices, shares * matrices if pitch else matrices)
        self._shape = _piece_shape(_plane_bytes(target, product), len(self._turns[0]), m, n, span)
        result = result._replace(strides=(pitch, *result.strides))
        self._operands = (
            _Operand("a", a, (batch, rows, inner)),
            _Operand("b", b, (batch, columns, inner)),
            _Operand("c", Factor(result), ((shares, *batch), rows, columns), "write"),
        )
        layers, *sides = self._shape
        self._scales = Block(layers * sum(sides) * UINT32.itemsize)
        self._first_scales = 0, layers * sides[0]
        self._factors = [Block(layers * side * span * FACTOR_BYTES) for side in sides]
        self._sums = Block(math.prod(self._shape) * RESULT_BYTES)
        self._masks = Block(math.prod(self._shape) // 8)
        self._numbers = {"matrices": matrices, "k": k, "span": span, "slices": span // DEPTH}
        self._numbers.update(bits=integer_bits(span), length_bits=(span - 1).bit_length())

    def steps(self, update: Update = Update.REPLACE) -> list[Step]:
        """Return the steps that put the product in its result, or add or subtract it there."""
        (_, m, n, _), (most, height, width) = self._product.sizes, self._shape
        steps: list[Step] = []
        held: dict[int, tuple[range, range]] = {}  # the layers and lines in each factor's planes
        for turn in self._turns:
            for layers, *sides in itertools.product(
                _runs(turn.start, turn.stop, most), _runs(0, m, height), _runs(0, n, width)
            ):
                for which, lines in enumerate(sides):
                    if held.get(which) != (layers, lines):
                        held[which] = layers, lines
                        steps += self._split(which, layers, lines)
                steps += self._multiply(layers, sides[0], sides[1], update)
            update = max(update, Update.ADD)
        return steps

    def _split(self, which: int, layers: range, lines: range) -> list[Step]:
        """Return the steps that fill the planes of the left factor (0) or of the right (1)."""
        operands, is_derivative = [self._operands[which]], self._product.derivatives[which]
        numbers = self._numbers | {"first_layer": layers.start, "first_line": lines.start}
        numbers.update(lines=len(lines), first_scale=self._first_scales[which])
        teams, size = len(layers) * len(lines), thread_group_size(self._span)
        numbers.update(teams=teams, team_bits=size.bit_length() - 1)
        uses = [BufferUse(self._scales, UINT32)]
        count = ceil_div(teams * size, THREADS)
        scale = _FactorStep(operands, uses, scale_kernel, is_derivative, numbers | {"count": count})
        tiles = ceil_div(len(lines), SIDE)
        count = len(layers) * tiles * self._span // DEPTH * SLICE_WORDS // THREADS
        numbers.update(tiles=tiles, count=count)
        uses = [BufferUse(self._scales, UINT32, "read"), BufferUse(self._factors[which], UINT32)]
        split = _FactorStep(operands, uses, split_kernel, which == 0, numbers)
        scale.effort = split.effort = len(layers) * tiles * SIDE * self._span * SPLIT_ELEMENT
        return [scale, split]

    def _multiply(self, layers: range, rows: range, columns: range, update: Update) -> list[Step]:
        """Return the steps that compute one piece from the planes of its factors."""
        down, across = (ceil_div(len(x), SIDE) for x in (rows, columns))
        tiles = len(layers) * down * across
        numbers = self._numbers | {"down": down, "across": across, "count": tiles * PLANES}
        uses = [BufferUse(block, UINT64, "read") for block in self._factors]
        uses.append(BufferUse(self._sums, FLOAT32))
        multiply = DirectStep(uses, multiply_kernel, (), tiles * PLANES, **numbers)
        multiply.effort = tiles * SIDE**2 * (2 * self._span * SLICED_TERM + COMBINED_ELEMENT)
        patches = len(layers) * ceil_div(len(rows), PATCH) * ceil_div(len(columns), PATCH)
        numbers.update(m=len(rows), n=len(columns), count=patches, update=int(update))
        numbers.update(first_layer=layers.start, first_row=rows.start, first_column=columns.start)
        numbers.update(first_scale=self._first_scales[1])
        uses = [BufferUse(self._scales, UINT32, "read"), BufferUse(self._sums, FLOAT32, "read")]
        uses.append(BufferUse(self._masks, UINT32))
        derivatives = self._product.derivatives
        combine = _FactorStep(self._operands[2:], uses, combine_kernel, derivatives, numbers)
        combine.effort = patches * PATCH**2 * COMBINED_ELEMENT
        bits = (ceil_div(self._span, TERMS_PER_LANE) - 1).bit_length()
        numbers = numbers | {"teams": patches * THREADS >> bits, "team_bits": bits}
        uses = [BufferUse(self._masks, UINT32, "read")]
        recompute = _FactorStep(self._operands, uses, recompute_kernel, derivatives, numbers)
        recompute.effort = patches * PATCH**2 * self._span * EMULATED_EFFORT
        return [multiply, combine, recompute]
