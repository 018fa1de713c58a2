"""Translation of a captured graph, with a rule for each primitive and each higher-order op."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from wgarray import _dtypes, _layouts
from wgarray._array.convert import download
from wgarray._core.primitive import Op, Primitive
from wgarray._core.value import Value
from wgarray._dtypes import BOOL, INT64, UINT32, DType, is_complex
from wgarray._engine.apply import whole
from wgarray._engine.graph import Equation, Graph
from wgarray._errors import with_user_line
from wgarray._layouts import Layout
from wgarray._onnx import indexing, reductions, scalars, strides, structural, tensors, windows
from wgarray._onnx.strides import View
from wgarray._onnx.tensors import OnnxGraph, OnnxNode, Tensor, Unsupported, cast, constant, reshape
from wgarray._primitives import quantized
from wgarray._primitives.assign import ASSIGN, EMPTY
from wgarray._primitives.checks import AFTER, CHECK, WRAP
from wgarray._primitives.convolution import CONVOLUTION
from wgarray._primitives.elementwise import CAST, FILL, MAP, POSITIONS, STOP
from wgarray._primitives.gather import GATHER, SCATTER
from wgarray._primitives.matmul import MATMUL, SMALL_MATRIX
from wgarray._primitives.pad import PAD
from wgarray._primitives.pooling import POOL
from wgarray._primitives.reduce import REDUCE
from wgarray._primitives.roll import ROLL
from wgarray._primitives.scalar import table
from wgarray._primitives.scan import SCAN
from wgarray._primitives.scatter_add import TALLY
from wgarray._primitives.select import SELECT
from wgarray._primitives.sort import SORT
from wgarray._transforms.branches import Cond
from wgarray._transforms.loops import ScanLoop, WhileLoop
from wgarray._transforms.tracing import trace

_DRAWS = ("philox", "integers_", "pcg64")  # the prefixes of the names of random operations
# What users call the primitives that are named for their algorithms.
_NAMES = {
    "fourier": "fft",
    "elimination": "lu (solve, inv or det)",
    "householder": "qr",
    "decomposition": "a decomposition (qr, eigh or svd)",
    "search": "searchsorted",
    "tally": "a sum",
}


def export_error(what: str, remedy: str, line: tuple[str, int]) -> NotImplementedError:
    """Return the error for something that cannot be exported, pointing at the user's line."""
    return NotImplementedError(with_user_line(f"cannot export {what} to ONNX", remedy, line))


def _name(equation: Equation) -> str:
    """Return the name that users know an equation's operation by."""
    action = equation.action
    if isinstance(action, Op):
        name = action.primitive.describe(action)
    else:
        name = getattr(action, "name", type(action).__name__.strip("_").lower())
    return _NAMES.get(name, name)


def scalar_argument(equation: Equation, dtype: DType, word: int = 0) -> Any:
    """Return the scalar of an equation that starts at the given 32-bit word."""
    return numpy.frombuffer(equation.scalars, dtype, 1, 4 * word)[0]


# A rule for a primitive gives a tensor with the result's elements, or one that broadcasts to it.


def _positions(op: Op, equation: Equation) -> Tensor:
    found, layout = strides.positions(op.params, 0), op.params
    is_small = layout.low >= 0 and layout.high < 2**32
    return cast(found if is_small else tensors.wrapped(found), layout.dtype)


def _map(op: Op, equation: Equation, *operands: View) -> Tensor:
    operation, dtypes, is_array, result = op.params
    if operation is WRAP:
        return indexing.wrapped(operands[0].compact(), int(scalar_argument(equation, UINT32)))
    arrays, arguments, word = iter(operands), [], 0
    for dtype, array in zip(dtypes, is_array):
        if array:
            arguments.append(scalars.converted(next(arrays).compact(), dtype))
        else:
            arguments.append(constant(scalar_argument(equation, dtype, word), dtype))
            word += _dtypes.word_count(dtype)
    found = scalars.applied(operation, arguments, result)
    if operation is table.multiply:
        indexing.track_stride(found, *arguments)
    return found


def _reduce(op: Op, equation: Equation, x: View) -> Tensor:
    kind, axes, dtype = op.params
    return reductions.reduction(kind, scalars.converted(x.whole(), dtype), axes)


def _scan(op: Op, equation: Equation, x: View, keys: View | None = None) -> Tensor:
    kind, axis, dtype = op.params
    if keys is not None:
        raise Unsupported("over repeated indices, as in ufunc.at,")
    return reductions.scan(kind, scalars.converted(x.whole(), dtype), axis)


def _tally(op: Op, equation: Equation, weights: View, keys: View) -> Tensor:
    dtype = op.result.dtype
    if _dtypes.is_float(dtype):
        raise Unsupported("over repeated indices, as in ufunc.at,")
    still = _layouts.strided(op.loop, (0,) * len(op.loop), dtype)
    cells = View(tensors.full(op.result.shape, 0, dtype), still, 0)
    return indexing.scatter(cells, "Add", weights.compact(), keys.compact())


def _matmul(op: Op, equation: Equation, *operands: View) -> Tensor:
    """Translate a matrix product. Batch axes stay unbroadcast, as those of shared keys are."""
    factors = []
    for base, layout, offset in operands:
        shape = strides.unbroadcast(layout).shape[:-2] + layout.shape[-2:]
        view = _layouts.strided(shape, layout.strides, layout.dtype)
        factors.append(strides.read(base, view, offset))
    found = reductions.matmul(*factors)
    return structural.computed(found) if op.params.result else found


def _small_matrix(op: Op, equation: Equation, matrix: View, tensor: View) -> Tensor:
    shape, k = op.result.shape, matrix.whole().shape[1]
    before, after = math.prod(shape[: op.params.start]), math.prod(shape[op.params.start + 1 :])
    if after == 1:
        rows = tensors.reshape(tensor.whole(), (before, k))
        found = reductions.matmul(rows, tensors.transpose(matrix.whole(), (1, 0)))
    else:
        found = reductions.matmul(
            matrix.whole(), tensors.reshape(tensor.whole(), (before, k, after))
        )
    found = tensors.reshape(found, shape)
    return structural.computed(found) if op.params.derivatives.result else found


def _convolution(op: Op, equation: Equation, a: View, b: View) -> Tensor:
    role, axes, derivatives = op.params
    found = windows.convolution(role, axes, a.whole(), b.whole(), op.result.shape)
    return structural.computed(found) if derivatives.result else found


def _pad(op: Op, equation: Equation, x: View) -> Tensor:
    shape, starts, is_derivative = op.params
    if is_derivative:  # negating twice makes the new zeros structural
        return -windows.padded(-x.whole(), shape, starts)
    return windows.padded(x.whole(), shape, starts)


def translate_formula(
    formula: Callable[[list[Value]], Value], equation: Equation, operands: Sequence[View]
) -> Tensor:
    """Translate a special kernel by tracing a formula of other primitives in its place."""

    def function(bases: list[Value]) -> list[Value]:
        return [formula([Value(x._storage, *view[1:]) for x, view in zip(bases, operands)])]

    layouts = [_layouts.dense(x.base.shape, x.base.dtype) for x in operands]
    graph, _, _ = trace("export_onnx", function, layouts, equation.stream)
    return translate(graph, [x.base for x in operands])[0]


def _quantized(op: Op, equation: Equation, *operands: View) -> Tensor:
    """Translate a product with int8 weights by its formula.

    DequantizeLinear would let a runtime round the activations to int8 as well.
    """
    return translate_formula(
        lambda x: quantized.dequantized_product(x[0], x[1], x[2], op.params), equation, operands
    )


def _cast(op: Op, equation: Equation, x: View) -> Tensor:
    return scalars.converted(x.compact(), op.result.dtype)


# `wgarray.nn._export` adds the rule for attention.
PRIMITIVE_RULES: dict[Primitive, Callable[..., Tensor]] = {
    FILL: lambda op, equation: constant(
        scalar_argument(equation, op.result.dtype), op.result.dtype
    ),
    EMPTY: lambda op, _: constant(0, op.result.dtype),
    POSITIONS: _positions,
    CAST: _cast,
    STOP: _cast,
    MAP: _map,
    ASSIGN: lambda op, _, target, x: strides.written(target, x.whole()),
    PAD: _pad,
    ROLL: lambda op, _, x: windows.rolled(x.whole(), op.params),
    CHECK: lambda op, equation, x, _: indexing.checked(
        x.compact(), int(scalar_argument(equation, UINT32))
    ),
    AFTER: lambda op, _, x, check: x.whole(),
    GATHER: lambda op, _, source, offsets: indexing.gather(source, offsets.compact()),
    SCATTER: lambda op, _, to, *xs: indexing.scatter(to, op.params, *map(View.compact, xs)),
    REDUCE: _reduce,
    SCAN: _scan,
    TALLY: _tally,
    SORT: lambda op, _, x: reductions.sort(
        x.whole(), op.params[0].descending, op.params[1], op.result.dtype
    ),
    SELECT: lambda op, _, x, ranks: reductions.select(x.whole(), ranks.whole(), op.params),
    MATMUL: _matmul,
    SMALL_MATRIX: _small_matrix,
    CONVOLUTION: _convolution,
    POOL: lambda op, _, *xs: windows.pool(op.params[0], op.params[1], *map(View.whole, xs)),
    quantized.QUANTIZED: _quantized,
}


# A rule for a higher-order op gives a node, whose outputs are the results.


def _like(x: Tensor, skip: int = 0) -> Tensor:
    """Return a subgraph's input with the dtype of `x`, and its shape less the first `skip` axes."""
    return Tensor(x.shape[skip:], x.dtype)


def _scan_loop(loop: ScanLoop, inputs: list[Tensor]) -> OnnxNode:
    fixed, carry, walked = loop.parts(inputs)
    if not loop.order:
        raise Unsupported("with no steps")
    given = [*map(_like, carry), *(_like(x, 1) for x in walked)]
    outputs = translate(loop.graph, fixed + given)
    if not walked:  # Scan takes its length from an input
        walked, given = [tensors.arange(len(loop.order))], [*given, Tensor((), INT64)]
    backwards = (int(loop.order.step < 0),)
    attributes = {
        "body": OnnxGraph(given, outputs),
        "num_scan_inputs": len(walked),
        "scan_input_directions": backwards * len(walked),
    }
    if len(outputs) > len(carry):
        attributes["scan_output_directions"] = backwards * (len(outputs) - len(carry))
    return OnnxNode("Scan", carry + walked, attributes, len(outputs), fixed)


def _while_loop(loop: WhileLoop, inputs: list[Tensor]) -> OnnxNode:
    fixed, carry, _ = loop.parts(inputs)
    given = list(map(_like, carry))
    outputs = translate(loop.graph, fixed + given)
    body = OnnxGraph(
        [Tensor((), INT64), Tensor((), BOOL), *given], [reshape(outputs[-1], ()), *outputs]
    )
    start = [constant(2**63 - 1), reshape(carry[-1], ()), *carry]
    return OnnxNode("Loop", start, {"body": body}, len(carry), fixed)


def _cond(cond: Cond, inputs: list[Tensor]) -> OnnxNode:
    no, yes = (OnnxGraph([], translate(graph, inputs[1:])) for graph in cond.graphs)
    return OnnxNode(
        "If", inputs[:1], {"then_branch": yes, "else_branch": no}, len(no.outputs), inputs
    )


_HIGHER_ORDER_RULES: dict[type, Callable[..., OnnxNode]] = {
    ScanLoop: _scan_loop,
    WhileLoop: _while_loop,
    Cond: _cond,
}


def _results(equation: Equation, operands: list[View], layouts: list[Layout]) -> list[Tensor]:
    """Translate one equation, whose results have `layouts`, or raise `Unsupported`."""
    action = equation.action
    for dtype in (*(x.base.dtype for x in operands), *(x.dtype for x in layouts)):
        if is_complex(dtype):
            raise Unsupported(f"with {dtype}")
    if isinstance(action, Op) and action.primitive in PRIMITIVE_RULES:
        found, (layout,) = PRIMITIVE_RULES[action.primitive](action, equation, *operands), layouts
        return [tensors.expand(cast(found, layout.dtype), layout.shape)]
    if type(action) not in _HIGHER_ORDER_RULES:
        raise Unsupported
    node = _HIGHER_ORDER_RULES[type(action)](action, [x.whole() for x in operands])
    return [Tensor(x.shape, x.dtype, node, slot) for slot, x in enumerate(layouts)]


def _after_checks(outputs: list[Tensor], checks: list[Tensor]) -> list[Tensor]:
    """Make the first output depend on the index checks that no output reads, so that they run."""
    reached, pending = set(), list(outputs)
    while checks and pending:
        node = pending.pop().node
        if node is not None and node not in reached:
            reached.add(node)
            pending += node.inputs
    unread = [x for x in checks if x.node not in reached]
    first = next((n for n, x in enumerate(outputs) if x.size), None)
    if not unread or first is None:
        return outputs
    ends = [tensors.take(tensors.flat(x), constant(0)) for x in unread]
    x, zero = outputs[first], sum(ends[1:], ends[0]) * 0
    return [*outputs[:first], tensors.take(reshape(x, (1, *x.shape)), zero), *outputs[first + 1 :]]


def translate(graph: Graph, inputs: Sequence[Tensor]) -> list[Tensor]:
    """Return the graph's outputs. Raise NotImplementedError for what ONNX cannot do."""
    for equation in graph.equations:
        if _name(equation).startswith(_DRAWS):
            remedy = "for dropout, call the model's eval() first; pass other noise as an input"
            raise export_error("a random draw", remedy, equation.line)
    held = dict(zip(graph.inputs, inputs, strict=True))
    held |= {n: constant(download(whole(x)), None) for n, x in graph.constants.items()}
    checks = []
    for equation in graph.equations:
        operands = [View(held[n], layout, offset) for n, layout, offset in equation.operands]
        try:
            results = _results(equation, operands, [graph.layouts[n] for n in equation.results])
        except Unsupported as error:
            what = " ".join([_name(equation), *error.args])
            raise export_error(
                what, "do that part outside the exported model", equation.line
            ) from None
        held.update(zip(equation.results, results))
        if equation.has_effect:
            checks.append(indexing.indices_of(results[0]))
    outputs = [strides.read(held[n], layout, offset) for n, layout, offset in graph.outputs]
    return _after_checks(outputs, checks)
