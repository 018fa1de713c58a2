"""The check that a differentiated module is read only through the function's argument.

The function gets a copy of the module. If it uses the module itself, as a closure or a bound method
would, that use adds nothing to the gradient. So the module's own parameters are marked during the
call, the mark spreads to what is computed from them, and it must not reach the result.
"""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy

from wgarray._array import core
from wgarray._array.core import Array
from wgarray._core.higher_order import HigherOrderOp
from wgarray._core.primitive import Op
from wgarray._core.storage import Storage
from wgarray._core.trace import Setting, Trace, capturing, current_capture
from wgarray._core.value import Value
from wgarray._dtypes import is_inexact
from wgarray._engine.apply import invoke, run, share, unwrap
from wgarray._engine.stream import Stream
from wgarray._errors import user_line, with_user_line
from wgarray._locks import new_lock
from wgarray._primitives.elementwise import copy

_marking = new_lock()  # several threads may differentiate one module at once
_outer_depths = itertools.count(-2, -1)  # a capture keeps other threads out at a depth of -1


class _ParameterRead(NamedTuple):
    """A read of a parameter, by a line of the user's."""

    parameter: Array
    line: tuple[str, int]


class OtherPathsTrace(Trace[_ParameterRead | list[Array]]):
    """Follows a module's own parameters, and changes no operation.

    The mark of a parameter's storage lists the parameters that lie in it. The mark of a computed
    value is the first use of a parameter that it depends on.

    Another thread may be working for the function, or may have nothing to do with it. So there the
    trace lies outside all others, and only passes its marks on.
    """

    def __init__(self, name: str, parameters: Sequence[Array]) -> None:
        self._thread, self._capture = threading.get_ident(), capturing()
        self._depth_elsewhere = next(_outer_depths)
        super().__init__(name)
        self._parameters: dict[Storage, list[Array]] = {}
        for x in parameters:
            self._parameters.setdefault(x._storage, []).append(x)

    @property
    def differentiates(self) -> bool:  # type: ignore[override]
        """Whether this is the function's own thread, where a marked value cannot go to the host."""
        return threading.get_ident() == self._thread

    @property
    def depth(self) -> int:
        """The depth that the trace has in this thread."""
        return self._depth if threading.get_ident() == self._thread else self._depth_elsewhere

    @depth.setter
    def depth(self, depth: int) -> None:
        self._depth = depth

    def check(
        self, work: Callable[[], list[Value]], name_of: Callable[[Array], str]
    ) -> list[Value]:
        """Return the results of `work`, or raise TypeError if one depends on a parameter."""

        def traced() -> list[Value]:
            with _marking:
                for storage, parameters in self._parameters.items():
                    self.mark(storage, parameters)
            results = work()
            if (use := self._first_use(results)) is not None:
                problem = (
                    f"{self.name} differentiates a copy of a module, but {name_of(use.parameter)} "
                    "is read from the module itself, which adds nothing to the derivative"
                )
                remedy = (
                    "use the function's argument, as in lambda m: m.loss(x), or if a constant is "
                    "meant, apply stop_gradient to the module or to the parameter"
                )
                raise TypeError(with_user_line(problem, remedy, use.line))
            return results

        try:
            return self.run_inside(traced)
        finally:
            with _marking:
                for storage in self._parameters:
                    marks = dict(storage.marks or ())
                    marks.pop(self, None)
                    storage.marks = marks or None
            self._parameters, self._capture = {}, None  # marks may outlive the call

    def _first_use(self, values: Sequence[Value]) -> _ParameterRead | None:
        """Return a use of a parameter on which some values depend, if they have a derivative."""
        for x in values:
            mark = self.mark_of(x) if is_inexact(x.dtype) else None
            if isinstance(mark, _ParameterRead):
                return mark
            for parameter in mark or ():
                view = core.wrap(Value(parameter._storage, x._layout, x._offset))
                if numpy.shares_memory(view, parameter):
                    return _ParameterRead(parameter, user_line())
        return None

    def process_op(
        self, op: Op[Any], operands: Sequence[Value], scalars: bytes, stream: Stream
    ) -> Value:
        use = self._first_use(operands[1:] if op.is_write else operands)
        result = run(op, operands, scalars, stream, self.depth)
        if use is not None and op.primitive.differentiable:
            self.mark(result._storage, use)
        return result

    def process_higher_order(self, op: HigherOrderOp, inputs: Sequence[Value]) -> list[Value]:
        use, results = self._first_use(inputs), invoke(op, [unwrap(x, self) for x in inputs])
        if use is not None:
            results = [copy(x) for x in results]
            for x in results:
                self.mark(x._storage, use)
        return results


def unfollowed(x: Value) -> Value:
    """Return a stand-in for a followed parameter that a graph is about to take as a constant.

    A graph's results count as depending on all its inputs, so the parameter must not become one.
    Any other value is returned as it is.
    """
    capture, marks = capturing(), x._storage.marks or {}
    if capture is None or not capture.is_outside(x._storage):
        return x
    for trace in reversed(marks):
        is_own = isinstance(trace, OtherPathsTrace) and trace.open and trace.differentiates
        if is_own and trace.depth < capture.depth and x._storage in trace._parameters:  # type: ignore[attr-defined]
            with Setting(current_capture, trace._capture):  # type: ignore[attr-defined]
                found = share(x)
            kept = {k: mark for k, mark in marks.items() if not isinstance(k, OtherPathsTrace)}
            found._storage.marks = kept or None
            return found
    return x
