"""Higher-order ops: the operations that the host steers, such as loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias

from wgarray._core.value import Value
from wgarray._layouts import Layout

if TYPE_CHECKING:
    from wgarray._engine.stream import Stream
    from wgarray._transforms.batch_trace import BatchTrace

# A function whose arguments and results have been flattened from trees to values.
FlatFunction: TypeAlias = Callable[[list[Value]], Sequence[Value]]
# A function from the cotangents of some results to those of the inputs. None stands for zero.
Pullback: TypeAlias = Callable[[list[Value | None]], Sequence[Value | None]]


class HigherOrderOp:
    """An operation that Python code carries out, and that may have many results.

    Loops, branches, iterative decompositions, custom derivatives and users' shaders are such ops.
    Their rules are given plain values, and work by making further operations.

    Attributes:
        inline: Whether `evaluate` reads no value back, so that `jit` may trace through it.
        destination: The stream of the results, if that is not the stream of the inputs.
        has_plain_jvp: Whether `jvp` does ordinary arithmetic on tangents, and so would not keep
            their structural zeros without a `LinearTrace`.
    """

    inline = False
    has_plain_jvp = False
    destination: Stream | None = None

    def abstract_eval(self, inputs: Sequence[Value]) -> list[Layout]:
        """Return the layout of each result."""
        raise NotImplementedError

    def evaluate(self, inputs: Sequence[Value]) -> list[Value]:
        """Compute the results."""
        raise NotImplementedError

    def batch(
        self, trace: BatchTrace, inputs: Sequence[Value], batched: Sequence[bool]
    ) -> tuple[list[Value], list[bool]]:
        """Return the results for a whole batch, and which of them have a batch axis.

        The batch axis is the first in every input and result that has one.
        """
        raise NotImplementedError

    def jvp(
        self, inputs: Sequence[Value], tangents: Sequence[Value | None]
    ) -> tuple[list[Value], list[Value | None]]:
        """Return the results and their tangents. None stands for a tangent of zero."""
        raise NotImplementedError

    def linearize(
        self, inputs: Sequence[Value], wanted: Sequence[bool]
    ) -> tuple[list[Value], Pullback] | None:
        """Return the results and their pullback. `wanted` says which inputs need a cotangent.

        If this returns None, reverse mode transposes `jvp` instead.
        """
        return None
