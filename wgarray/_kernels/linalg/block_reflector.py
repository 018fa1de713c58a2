"""A panel of reflections applied at once: Y -= V W, where W comes from V* Y and V* V.

Applied in turn, reflection j would subtract v_j w_j from a column y, where

    w_j = tau_j (v_j* y - the sum of (v_j* v_i) w_i over the earlier reflections i).

So there are three kernels. A tiled product gives V* V and V* Y together, in slabs of rows that a
reduction then sums. A triangular solve gives W, and another tiled product subtracts V W. Large
products of emulated float64 are sliced instead, from a copy of V.
"""

from collections.abc import Callable

from wgarray._codegen.body import Body
from wgarray._codegen.direct_step import BufferUse, DirectStep
from wgarray._codegen.scalar.tracing import Var, when
from wgarray._codegen.scalar.value import Expr, Scalar, constant, select, smaller, u32
from wgarray._codegen.shader import THREADS, Shader, barrier, unravel
from wgarray._codegen.step import Block, Place, Step, Word, ceil_div
from wgarray._codegen.target import Target
from wgarray._kernels.linalg.arithmetic import (
    add_product,
    conjugate,
    loading_ahead,
    multiply,
    negative,
    shared_numbers,
)
from wgarray._kernels.linalg.householder import EXTRA_CELLS, SCALE, TAU, Columns
from wgarray._kernels.linalg.sliced_products import StackProduct, Submatrices
from wgarray._kernels.linalg.triangular_update import (
    LANES,
    TileOperand,
    TileProduct,
    micro_tile_for,
)
from wgarray._kernels.reduce import Reducer, reduction_steps
from wgarray._kernels.thread_groups import ThreadGroup, thread_group_step

# The rows that one workgroup sums. Fewer make more partial sums to store; more make larger errors.
SLAB_ROWS = 512


def reflect_panel(
    target: Target,
    columns: Columns,
    factored: Place,
    panel: range,
    total: Reducer,
    *,
    thin: bool,
) -> list[Step]:
    """Return the steps that apply a panel of the reflections in `factored`, last first.

    If `columns` is the factored matrix itself, they instead apply the adjoints, in order, to the
    columns after the panel. `total` sums the slabs, and `thin` asks for the smallest tiles.
    """
    block, dtype, batch, count, rows = columns
    factoring, width, height = factored.block is block, len(panel), rows - panel.start
    skipped, pitch = (panel.stop, rows + EXTRA_CELLS) if factoring else (0, rows)
    others, slabs = count - skipped, ceil_div(height, SLAB_ROWS)
    size = batch * (width + others) * width
    sums = Block(size * dtype.itemsize)
    shares = Block(slabs * sums.nbytes) if slabs > 1 else sums
    micro_tile = 1 if thin else micro_tile_for(target, dtype)
    corner = factored.offset.plus + panel.start * (rows + EXTRA_CELLS + 1)
    numbers: dict[str, int | Word] = {
        "v_start": Word(factored.offset.number, corner),
        "v_size": factored.strides[0],
        "v_pitch": rows + EXTRA_CELLS,
        "y_start": skipped * pitch + panel.start,
        "y_size": count * pitch,
        "y_pitch": pitch,
        "width": width,
        "height": height,
        "others": others,
    }
    reflectors = BufferUse(factored.block, dtype, "read")

    def tiled(
        kernel: Callable[..., None], uses: list[BufferUse], layers: int, m: int, n: int, **more: int
    ) -> Step:
        down, across = (ceil_div(x, LANES * micro_tile) for x in (m, n))
        tiles = layers * down * across
        more.update(tiles=tiles, down=down, across=across)
        return DirectStep([*uses, reflectors], kernel, (micro_tile,), tiles, **numbers, **more)

    v = Submatrices(Block(batch * height * width * dtype.itemsize), 0, (height * width, 1, height))
    y = Submatrices(block, skipped * pitch + panel.start, (count * pitch, 1, pitch))
    w = Submatrices(sums, width * width, (size // batch, 1, width))
    change = StackProduct(dtype, (batch, height, others, width), v, w, y)
    is_sliced = change.is_worth_slicing(target)
    if is_sliced:
        uses, cells = [reflectors, BufferUse(v.block, dtype)], batch * height * width
        groups = ceil_div(cells, THREADS)
        steps: list[Step] = [DirectStep(uses, _copy_reflectors, (), groups, cells=cells, **numbers)]
        steps += _sliced_projection(target, change, shares)
    else:
        uses = [BufferUse(block, dtype, "read"), BufferUse(shares, dtype)]
        layers = slabs * batch
        steps = [tiled(_project, uses, layers, width, width + others, batch=batch, span=SLAB_ROWS)]
    if slabs > 1:
        body = Body((slabs, size))
        steps += reduction_steps(
            body, body.load(Place(shares, dtype, (size, 1))), (0,), size, total, sums
        )
    uses, lanes = [BufferUse(sums, dtype), reflectors], 1 << (width - 1).bit_length()
    steps.append(
        thread_group_step(
            uses, _solve_weights, (), batch * others, lanes, adjoint=factoring, **numbers
        )
    )
    if is_sliced:
        return steps + change.subtraction_steps(target)
    uses = [BufferUse(block, dtype), BufferUse(sums, dtype, "read")]
    return [*steps, tiled(_subtract, uses, batch, height, others)]


def _sliced_projection(target: Target, change: StackProduct, shares: Block) -> list[Step]:
    """Return the steps that compute each slab's share of V* [V Y], given the product V W."""
    dtype, (batch, height, others, width), v, w, y, _ = change
    transpose, steps = v._replace(strides=(height * width, height, 1)), []
    for right, count, start in (v, width, 0), (y, others, w.start):
        result = w._replace(block=shares, start=start)
        product = StackProduct(dtype, (batch, width, count, height), transpose, right, result, True)
        steps += product.share_steps(target, SLAB_ROWS, batch * w.strides[0])
    return steps


def _column(shader: Shader, name: str, matrix: Expr, j: Expr) -> Expr:
    """Return the position at which column j of V or Y meets the panel's first row."""
    start, size, pitch = (shader.parameter(f"{name}_{x}") for x in ("start", "size", "pitch"))
    return start + matrix * size + j * pitch


def _reflector(shader: Shader, matrix: Expr, j: Expr, i: Expr) -> Scalar:
    """Load V[i, j], from the third buffer if there is one, and otherwise from the first."""
    buffer, column = 2 if shader.buffers[2:] else 0, _column(shader, "v", matrix, j)
    scale = shader.load(buffer, column + shader.parameter("height") + SCALE)
    zero, one = (constant(x, shader.buffers[0].dtype) for x in (0, 1))
    return select(
        i > j, multiply(shader.load(buffer, column + i), scale), select(i == j, one, zero)
    )


def _copy_reflectors(shader: Shader) -> None:
    """Write the kernel that stores V as plain column-major matrices."""
    parameter, cell = shader.parameter, shader.group * THREADS + shader.lane
    with when(cell < parameter("cells")):
        matrix, j, i = unravel(cell, [parameter("width"), parameter("height")])
        shader.store(1, cell, _reflector(shader, matrix, j, i))


def _sums(shader: Shader, layer: Expr, column: Expr) -> Expr:
    """Return the position at which a column of V* [V Y] starts."""
    width = shader.parameter("width")
    return (layer * (width + shader.parameter("others")) + column) * width


def _project(shader: Shader, micro_tile: int) -> None:
    """Write the kernel that computes each slab's share of V* [V Y]."""
    parameter = shader.parameter
    width, span = parameter("width"), parameter("span")
    layer, column, row = unravel(shader.group, [parameter("across"), parameter("down")])
    slab, matrix = unravel(layer, [parameter("batch")])

    def right(j: Expr, i: Expr) -> Scalar:
        is_v = j < width
        v = _reflector(shader, matrix, select(is_v, j, 0), select(is_v, i, 0))
        y = shader.load(0, _column(shader, "y", matrix, select(is_v, 0, j - width)) + i)
        return select(is_v, v, y)

    with when(shader.group < parameter("tiles")):
        product = TileProduct(
            shader,
            micro_tile,
            TileOperand(lambda j, i: conjugate(_reflector(shader, matrix, j, i)), row, width, True),
            TileOperand(right, column, width + parameter("others"), True),
        )
        product.add(slab * span, smaller((slab + 1) * span, parameter("height")))
        for inside, i, j, total in product.results():
            with when(inside):
                shader.store(1, _sums(shader, layer, j) + i, total)


def _solve_weights(shader: Shader) -> None:
    """Write the kernel that turns V* Y into W.

    A thread group takes one column, and each of its invocations one reflection.
    """
    parameter, threads, dtype = shader.parameter, ThreadGroup(shader), shader.buffers[0].dtype
    width, forwards = parameter("width"), parameter("adjoint") != 0
    matrix, column = unravel(select(threads.active, threads.index, 0), [parameter("others")])
    turn, solved = smaller(threads.rank, width - 1), shared_numbers(dtype, THREADS)
    row = select(forwards, turn, width - 1 - turn)
    own, working = (
        _sums(shader, matrix, width + column) + row,
        threads.active & (threads.rank < width),
    )
    tau = shader.load(1, _column(shader, "v", matrix, row) + parameter("height") + TAU)
    tau, rest = select(forwards, conjugate(tau), tau), Var(shader.load(0, own))

    def overlap_with(k: Expr) -> list[Scalar]:
        return [shader.load(0, _sums(shader, matrix, select(forwards, k, width - 1 - k)) + row)]

    with loading_ahead(overlap_with, u32(0), width) as (k, (overlap,)):
        with when(threads.rank == k):
            solved[shader.lane] = multiply(tau, rest.get())
        barrier()
        weight = solved[shader.lane - threads.rank + k]
        rest.set(add_product(rest.get(), overlap, negative(weight)))
    with when(working):
        shader.store(0, own, solved[shader.lane])


def _subtract(shader: Shader, micro_tile: int) -> None:
    """Write the kernel that subtracts V W from Y."""
    parameter, width = shader.parameter, shader.parameter("width")
    matrix, row, column = unravel(shader.group, [parameter("down"), parameter("across")])

    def weight(j: Expr, k: Expr) -> Scalar:
        return shader.load(1, _sums(shader, matrix, width + j) + k)

    with when(shader.group < parameter("tiles")):
        product = TileProduct(
            shader,
            micro_tile,
            TileOperand(
                lambda i, k: _reflector(shader, matrix, k, i), row, parameter("height"), False
            ),
            TileOperand(weight, column, parameter("others"), True),
        )
        product.add(u32(0), width)
        product.subtract_from(lambda i, j: _column(shader, "y", matrix, j) + i)
