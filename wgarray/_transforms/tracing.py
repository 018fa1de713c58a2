"""Capturing a function, so that what it closes over becomes inputs and results of a routine."""

from collections.abc import Callable, Sequence

from wgarray._core.higher_order import HigherOrderOp
from wgarray._core.storage import Storage
from wgarray._core.value import Value
from wgarray._engine.apply import invoke, placeholder, replace, share, whole
from wgarray._engine.capture import CaptureTrace
from wgarray._engine.graph import Graph, Reference
from wgarray._engine.stream import Stream
from wgarray._layouts import Layout
from wgarray._primitives.elementwise import copy
from wgarray._transforms.jvp_trace import Function

Thunk = Callable[[], Sequence[Value]]


def _captured(name: str, function: Thunk) -> tuple[CaptureTrace, list[Reference]]:
    capture = CaptureTrace(name)
    return capture, capture.run_inside(lambda: [capture.refer(copy(x)) for x in function()])


def trace(
    name: str, function: Function, layouts: Sequence[Layout], stream: Stream
) -> tuple[Graph, list[Storage], list[Storage]]:
    """A graph, what the function only reads from outside, and what it writes there.

    The graph's inputs are those two lists and then the function's own. Its outputs are the second
    list's new contents and then the function's own.
    """
    given = [placeholder(layout, stream) for layout in layouts]
    capture, outputs = _captured(name, lambda: function([share(x) for x in given]))
    own = [x._storage for x in given]
    written = [storage for storage in capture.outside if capture.is_written(storage)]
    read = [storage for storage in capture.outside if storage not in {*own, *written}]
    return capture.graph([*read, *written, *own], outputs, written), read, written


def invoke_with_state(
    op: HigherOrderOp, inputs: Sequence[Value], written: Sequence[Storage]
) -> list[Value]:
    """The routine's first results go into `written`. Returns the others."""
    results = invoke(op, inputs)
    for storage, contents in zip(written, results):
        replace(whole(storage), copy(contents))
    return results[len(written) :]


def call_traced(
    name: str,
    functions: Sequence[Thunk],
    routine_of: Callable[[list[Graph]], HigherOrderOp],
    first: Sequence[Value] = (),
) -> list[Value]:
    """Invoke a routine on `first`, and on all that any of the functions' graphs takes."""
    traces = [_captured(name, function) for function in functions]
    outside = list(dict.fromkeys(x for capture, _ in traces for x in capture.outside))
    written = [x for x in outside if any(capture.is_written(x) for capture, _ in traces)]
    graphs = [capture.graph(outside, outputs, written) for capture, outputs in traces]
    return invoke_with_state(routine_of(graphs), [*first, *map(whole, outside)], written)


def result_layouts(graph: Graph) -> list[Layout]:
    return [x.layout for x in graph.outputs]
