"""Tracing a function to a graph, with the arrays that it closes over as further inputs.

If the function writes to such an array, the new contents become a further output.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from wgarray._core.higher_order import FlatFunction, HigherOrderOp
from wgarray._core.storage import Storage
from wgarray._core.value import Value
from wgarray._engine.apply import invoke, placeholder, replace, share, whole
from wgarray._engine.capture import CaptureTrace
from wgarray._engine.graph import Graph, Reference
from wgarray._engine.stream import Stream
from wgarray._layouts import Layout
from wgarray._primitives.elementwise import copy

Thunk: TypeAlias = Callable[[], Sequence[Value]]


def _capture(
    name: str, thunk: Thunk, keeps_ops: bool = False
) -> tuple[CaptureTrace, list[Reference]]:
    """Run a thunk under a new capture. Return the capture, and references to the results."""
    capture = CaptureTrace(name)
    capture.under_derivative |= keeps_ops
    return capture, capture.run_inside(lambda: [capture.refer(copy(x)) for x in thunk()])


def trace(
    name: str,
    function: FlatFunction,
    layouts: Sequence[Layout],
    stream: Stream,
    keeps_ops: bool = False,
) -> tuple[Graph, list[Storage], list[Storage]]:
    """Trace a function on placeholders that have the given layouts.

    Return its graph, the storages that it closes over and only reads, and those that it writes.
    The graph's inputs are those two lists and then the function's arguments. Its outputs are the
    new contents of the second list and then the function's results.

    With `keeps_ops`, each higher-order op stays one equation, as it does under a derivative.
    """
    arguments = [placeholder(layout, stream) for layout in layouts]
    capture, outputs = _capture(name, lambda: function([share(x) for x in arguments]), keeps_ops)
    own = [x._storage for x in arguments]
    written = [storage for storage in capture.outside if capture.is_written(storage)]
    read = [storage for storage in capture.outside if storage not in {*own, *written}]
    return capture.graph([*read, *written, *own], outputs, written), read, written


def invoke_with_state(
    op: HigherOrderOp, inputs: Sequence[Value], written: Sequence[Storage]
) -> list[Value]:
    """Invoke an op, store its first results in `written`, and return the other results."""
    results = invoke(op, inputs)
    for storage, contents in zip(written, results):
        replace(whole(storage), copy(contents))
    return results[len(written) :]


def trace_and_invoke(
    name: str,
    thunks: Sequence[Thunk],
    make_op: Callable[[list[Graph]], HigherOrderOp],
    leading: Sequence[Value] = (),
) -> list[Value]:
    """Trace some thunks to graphs of one signature, and invoke the op that is made from them.

    Each graph takes all that any of the thunks closes over. The op's inputs are `leading` and then
    those closure constants.
    """
    traced = [_capture(name, thunk) for thunk in thunks]
    consts = list(dict.fromkeys(x for capture, _ in traced for x in capture.outside))
    written = [x for x in consts if any(capture.is_written(x) for capture, _ in traced)]
    graphs = [capture.graph(consts, outputs, written) for capture, outputs in traced]
    return invoke_with_state(make_op(graphs), [*leading, *map(whole, consts)], written)


def result_layouts(graph: Graph) -> list[Layout]:
    """Return the layout of each of a graph's outputs."""
    return [x.layout for x in graph.outputs]
