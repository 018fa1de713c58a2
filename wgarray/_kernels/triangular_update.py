"""The trailing update of a factorisation: a tiled product, subtracted in place.

The product is only a panel deep, so moving the result is most of its cost. The general matmul
would write it to a temporary for a second kernel to subtract, and has no complex form.
"""

from typing import Any

from wgarray._dtypes import DType
from wgarray._kernels.code import Target, scope
from wgarray._kernels.scalar.tracing import Var, counting, when
from wgarray._kernels.scalar.value import Complex, Val, constant, smaller, u32
from wgarray._kernels.shader import THREADS, Shader, barrier, unravel
from wgarray._kernels.step import Step, ceil_div
from wgarray._kernels.triangular import Numbers, Stack, StackStep, add_product, conjugate

LANES = 16  # invocations along each side of a tile
REACH = 4  # results of one invocation along each side, where arithmetic is native
DEPTHS = (16, 8, 4)  # of a slice; the first that fits in workgroup memory is used


def _reach(target: Target, dtype: DType) -> int:
    if target.slowdown(dtype) == 1:
        return REACH
    return 1 if dtype.kind == "c" else 2


def update(
    target: Target, stack: Stack, rows: range, inner: range, columns: range, hermitian: bool = False
) -> Step:
    """M[rows, columns] -= M[rows, inner] @ M[inner, columns].

    If `hermitian`, the left factor is the adjoint of the right, and tiles that lie wholly below
    the diagonal are skipped.
    """
    reach = _reach(target, stack.dtype)
    down, across = (ceil_div(len(x), LANES * reach) for x in (rows, columns))
    groups, right = stack.matrices * down * across, stack.at(inner.start, columns.start)
    return StackStep(
        stack,
        _update,
        (reach, hermitian),
        groups,
        tiles=groups,
        down=down,
        across=across,
        m=len(rows),
        n=len(columns),
        k=len(inner),
        left=right if hermitian else stack.at(rows.start, inner.start),
        right=right,
        result=stack.at(rows.start, columns.start),
    )


def _difference(x: Any, y: Any) -> Any:
    return Complex(x.re - y.re, x.im - y.im) if isinstance(x, Complex) else x - y


def _update(shader: Shader, reach: int, hermitian: bool) -> None:
    parameter, lane, dtype = shader.parameter, shader.lane, shader.slots[0].dtype
    m, n, k, pitch = (parameter(name) for name in ("m", "n", "k", "pitch"))
    side = LANES * reach
    line = side + 1  # the spare cell spreads stores over the memory banks
    room = scope().target.workgroup_bytes
    depth = next(d for d in DEPTHS if 2 * d * line * dtype.itemsize <= room)
    lefts, rights = Numbers(dtype, depth * line), Numbers(dtype, depth * line)
    matrix, column, row = unravel(shader.group, [parameter("across"), parameter("down")])
    wanted = shader.group < parameter("tiles")
    if hermitian:
        wanted &= row <= column
    origin, row, column = matrix * parameter("size"), row * side, column * side

    def fetch(start: Val, first: Val, count: Val, done: Val, k_fastest: bool) -> list[Any]:
        """This invocation's share of a slice, as cells and values. Beyond an edge, it repeats."""
        found = []
        for turn in range(0, depth * side, THREADS):
            outer, inner = unravel(lane + turn, [u32(depth if k_fastest else side)])
            place, level = (outer, inner) if k_fastest else (inner, outer)
            i, j = smaller(first + place, count - 1), smaller(done + level, k - 1)
            offset = i * pitch + j if k_fastest else j * pitch + i
            found.append((level * line + place, shader.load(0, origin + start + offset)))
        return found

    with when(wanted):
        x, y = unravel(lane, [u32(LANES)])
        spots = range(0, side, LANES)
        totals = {(i, j): Var(constant(0, dtype)) for j in spots for i in spots}
        with counting(u32(0), k, depth) as done:
            from_left = fetch(parameter("left"), row, m, done, hermitian)
            from_right = fetch(parameter("right"), column, n, done, True)
            for cell, value in from_left:
                lefts[cell] = conjugate(value) if hermitian else value
            for cell, value in from_right:
                rights[cell] = value
            barrier()
            with counting(u32(0), smaller(k - done, depth) * line, line) as cell:
                a = {i: lefts[cell + y + i] for i in spots}
                b = {j: rights[cell + x + j] for j in spots}
                for (i, j), total in totals.items():
                    total.set(add_product(total.get(), a[i], b[j]))
            barrier()

        # All loads come before the stores, so that they wait for memory together.
        corner, row, column = origin + parameter("result"), row + y, column + x
        changes = []
        for (i, j), total in totals.items():
            inside = (row + i < m) & (column + j < n)
            position = corner + smaller(column + j, n - 1) * pitch + smaller(row + i, m - 1)
            changes.append((inside, position, _difference(shader.load(0, position), total.get())))
        for inside, position, value in changes:
            with when(inside):
                shader.store(0, position, value)
