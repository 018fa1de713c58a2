"""The steps that add up the shares of a product whose inner axis was split.

A large result has few shares, which each invocation adds in order for its own elements. That kernel
can run the product's epilogue. A small result may have thousands, and is left to a reduction.
"""

from wgarray._codegen.body import Body
from wgarray._codegen.direct_step import cached_source
from wgarray._codegen.scalar.tracing import Var, counting, when
from wgarray._codegen.scalar.value import smaller, u32
from wgarray._codegen.shader import THREADS, Shader
from wgarray._codegen.step import Binder, Block, Launch, Place, Step, ceil_div
from wgarray._codegen.target import Target
from wgarray._dtypes import DType
from wgarray._kernels.products.epilogue import BoundEpilogue, EpiloguePoint, EpilogueStep
from wgarray._kernels.reduce import Reducer, reduction_steps

FEW_SHARES = 8  # the most that are added one after another
MANY_ELEMENTS = 1 << 17  # enough to give each core of a large GPU a workgroup
POINTS = 4  # the elements that one invocation takes


def summing_steps(
    target: Target,
    shares: Block,
    splits: int,
    size: int,
    total: Reducer,
    result: Block,
    dtype: DType,
) -> list[Step]:
    """Return the steps that add `splits` arrays of `size` elements, which lie one after another."""
    is_native = target.slowdown(dtype) == 1 and dtype.itemsize >= 4
    if splits <= FEW_SHARES and size >= MANY_ELEMENTS and is_native:
        return [_ShareSumStep(shares, splits, size, total, Place(result, dtype, (1,)))]
    body = Body((splits, size))
    return reduction_steps(
        body, body.load(Place(shares, dtype, (size, 1))), (0,), size, total, result
    )


class _ShareSumStep(EpilogueStep):
    """Adds a few shares in order."""

    def __init__(
        self, shares: Block, splits: int, size: int, total: Reducer, result: Place
    ) -> None:
        super().__init__(result, [(size,)], [shares])
        self.splits, self.size, self.total = splits, size, total

    def launch(self, binder: Binder) -> Launch:
        binder.bind(self.operands[0], self.result.dtype)
        output = self.bind_output(binder)
        binder.set(splits=self.splits, count=self.size)
        source = cached_source(binder.target, binder.buffers(), _sum_kernel, (self.total, output))
        return binder.launch(source, ceil_div(self.size, THREADS * POINTS))


def _sum_kernel(shader: Shader, total: Reducer, output: BoundEpilogue | int) -> None:
    """Add the shares in buffer 0, and give the sums to an epilogue or store them in a buffer."""
    count, dtype = shader.parameter("count"), shader.buffers[0].dtype
    is_packed = isinstance(output, BoundEpilogue) and output.is_packed
    lane, step = (shader.lane * POINTS, 1) if is_packed else (shader.lane, THREADS)
    first = shader.group * (THREADS * POINTS) + lane
    wanted = [first + k * step for k in range(POINTS)]
    indices = [smaller(index, count - 1) for index in wanted]
    sums = [Var(shader.load(0, index)) for index in indices]
    with counting(u32(1), shader.parameter("splits")) as split:
        start = split * count
        for so_far, x in zip(sums, [shader.load(0, start + index) for index in indices]):
            so_far.set(total.combine.emit([so_far.get(), x], dtype, dtype))
    if isinstance(output, BoundEpilogue):
        where = [output.locate(shader, 0, index) for index in indices]
        valid = [index < count for index in wanted]
        output.emit(shader, [*map(EpiloguePoint, where, valid, [x.get() for x in sums])])
        return
    for index, found in zip(wanted, sums):
        with when(index < count):
            shader.store(output, index, found.get())
