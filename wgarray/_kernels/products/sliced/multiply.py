"""The kernel that multiplies planes of residues, exactly, in float32.

It is the tiled loop of `tiles`, with two differences. The planes are padded and in the order of a
panel, so loading needs no bounds and no strides. And the sums are reduced before they can round.
"""

from wgarray._codegen.scalar.tracing import counting, lookup
from wgarray._codegen.scalar.value import (
    Expr,
    hidden_zero,
    machine,
    smaller,
    split_words,
    u32,
)
from wgarray._codegen.shader import THREADS, Shader, barrier, unravel
from wgarray._dtypes import FLOAT32
from wgarray._kernels.products.sliced.moduli import (
    DEPTH,
    EXACT_TERMS,
    MODULI,
    PLANES,
    SIDE,
    reduced,
)
from wgarray._kernels.products.tiles import SharedPanel, Tile, TileSide, add_outer_product, zeros

LEFT, RIGHT, RESULT = range(3)  # the kernel's buffers


class _DenseSide(TileSide):
    """A side with no spare quad, so that both panels fit core WebGPU's 16 KiB."""

    @property
    def pitch(self) -> int:
        return self.lanes * self.quads


_SIDE = _DenseSide(SIDE // 8, 2)
_TILE = Tile(_SIDE, _SIDE, DEPTH)


def _unpacked(quad: Expr) -> list[Expr]:
    """Return the four float16 numbers in a uint64, as float32."""
    kind = machine(FLOAT32)
    pairs = [kind.let(f"unpack2x16float({word})") for word in split_words(quad)]
    return [Expr(kind, f"{pair}.{part}") for pair in pairs for part in "xy"]


def multiply_kernel(shader: Shader) -> None:
    """Compute one tile of one plane in each workgroup. Each plane of the result is in C order."""
    parameter, kind = shader.parameter, machine(FLOAT32)
    down, across, slices = parameter("down"), parameter("across"), parameter("slices")
    plane, row, column = unravel(smaller(shader.group, parameter("count") - 1), [down, across])
    _, which = unravel(plane, [u32(PLANES)])
    modulus = lookup([*MODULI, 0], which, FLOAT32)  # The magnitudes are not reduced.
    inverse = lookup([*(1 / x for x in MODULI), 0], which, FLOAT32)
    firsts = [
        (plane * tiles + tile) * slices * THREADS + shader.lane
        for tiles, tile in ((down, row), (across, column))
    ]
    panels = [SharedPanel(name, kind, _SIDE, 2 * DEPTH) for name in ("left", "right")]
    coordinates, totals = _TILE.thread_coordinates(shader.lane), zeros(_TILE, kind)

    def fetch(level: Expr) -> list[Expr]:
        return [shader.load_real(x, firsts[x] + level * THREADS) for x in (LEFT, RIGHT)]

    def put(quads: list[Expr], level: Expr) -> None:
        for panel, quad in zip(panels, quads):
            panel.put((level & 1) * DEPTH, shader.lane, _unpacked(quad))

    def add_slice(level: Expr) -> None:
        fetched = fetch(smaller(level + 1, slices - 1))
        cells = [(level & 1) * THREADS + x for x in coordinates]
        # If this loop were unrolled, Intel's compiler would load all of a slice first, and spill.
        with counting(u32(0), hidden_zero() + THREADS, _SIDE.pitch) as passed:
            add_outer_product(totals, panels, [x + passed for x in cells])
        put(fetched, level + 1)
        barrier()

    put(fetch(u32(0)), u32(0))
    barrier()
    with counting(u32(0), slices, EXACT_TERMS // DEPTH) as first:
        with counting(first, smaller(first + EXACT_TERMS // DEPTH, slices)) as level:
            add_slice(level)
        for total in (total for line in totals for total in line):
            total.set(reduced(total.get(), modulus, inverse))
    pitch = across * SIDE
    corner = ((plane * down + row) * SIDE + coordinates[0]) * pitch + column * SIDE + coordinates[1]
    for i, line in zip(_SIDE.lines, totals):
        first = corner + pitch * i
        for j, total in zip(_SIDE.lines, line):
            shader.store(RESULT, first + j, total.get())
