"""The tiles with which the attention kernels work, and the choice among them.

An invocation that holds 8 x 8 products reads half as much workgroup memory for each multiply-add as
one that holds 4 x 4. But larger tiles make fewer workgroups, and more of them is wasted on the
diagonal of a causal mask, so the largest are kept for long sequences.
"""

from typing import NamedTuple

from wgarray._codegen.target import Target
from wgarray._dtypes import DType
from wgarray._kernels.products.tiles import Tile, TileSide

MEDIUM_PAIRS = 1 << 20  # Fewer pairs of a query and a key get the shaders that compile soonest.
LONG_TOKENS = 1024  # With this many queries and keys, a long tile wastes little on the diagonal.
LONG_PAIRS = 1 << 26  # With this many pairs in all, long tiles fill a large GPU.
MAX_TOTALS = 64  # the most elements of the results that one invocation accumulates

_WIDE, _HALF, _LIGHT, _SMALL = TileSide(16, 2), TileSide(8, 2), TileSide(16, 1), TileSide(8, 1)

# The squares of weights, largest first. The long and the medium ones need over 128 registers.
LONG_SQUARES = Tile(_WIDE, _HALF, 8), Tile(_HALF, _WIDE, 8)
MEDIUM_SQUARE = Tile(_LIGHT, _HALF, 8)
DEEP_SQUARE = Tile(_LIGHT, _LIGHT, 16)
SMALL_SQUARES = Tile(_LIGHT, _LIGHT, 8), Tile(_SMALL, _SMALL, 8), Tile(_SMALL, _SMALL, 4)


class Tiling(NamedTuple):
    """The two tiles of an attention kernel. Both have a workgroup's own tokens for their rows."""

    square: Tile  # Its columns are other tokens, and its inner axis is features.
    strip: Tile  # Its columns are a result's features, and its inner axis is other tokens.

    @property
    def right_depth(self) -> int:
        """The depth of a panel of the square's columns that can also hold the strip's slices."""
        return max(-(-2 * x.depth * x.columns.pitch // self.square.columns.pitch) for x in self)

    def shared_bytes(self, dtype: DType) -> int:
        """Return the workgroup memory for the slices of both factors, and for the weights."""
        rows, columns, depth = self.square
        quads = (2 * depth + columns.length) * rows.pitch + self.right_depth * columns.pitch
        return 4 * quads * dtype.itemsize


def _with_strip(square: Tile, features: int, totals: int) -> Tiling:
    """Add the narrowest strip that covers `features`, or the widest with that many `totals`."""
    side = square.columns._replace(quads=1)
    while side.length < features and 2 * len(side.lines) * len(square.rows.lines) <= totals:
        side = side._replace(quads=2 * side.quads)
    depth = square.depth * max(1, square.columns.quads // side.quads)
    return Tiling(square, Tile(square.rows, side, depth))


def choose_tiling(
    target: Target, dtype: DType, results: int, matrices: int, own: int, others: int, features: int
) -> Tiling:
    """Return the largest tiles that suit a kernel whose `results` have up to `features` each.

    A result that is wider than its strip takes several workgroups, which all form the same weights.
    """
    pairs, totals, options = matrices * own * others, MAX_TOTALS // results, []
    if pairs >= MEDIUM_PAIRS:
        if dtype.itemsize == 4 and not (target.few_registers or target.through_fxc):
            if min(own, others) >= LONG_TOKENS and pairs >= LONG_PAIRS:
                tall, broad = (_with_strip(square, features, totals) for square in LONG_SQUARES)
                options.append(tall if features <= tall.strip.columns.length else broad)
            options.append(_with_strip(MEDIUM_SQUARE, features, totals))
        options.append(Tiling(DEEP_SQUARE, DEEP_SQUARE))
    options += [Tiling(square, square) for square in SMALL_SQUARES]
    return next(x for x in options if x.shared_bytes(dtype) <= target.workgroup_bytes)
