"""`checkpoint`, which recomputes a function in the backward pass instead of keeping residuals."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import ParamSpec, TypeVar

from wgarray import tree
from wgarray._core.higher_order import Pullback
from wgarray._core.storage import Storage
from wgarray._core.trace import capturing, under_derivative
from wgarray._core.value import Value
from wgarray._engine.apply import replace, whole
from wgarray._modules.wrapped import keeps_parts
from wgarray._primitives.elementwise import as_stored, copy
from wgarray._transforms.graph_call import GraphCall
from wgarray._transforms.stale_views import refusing_stale_views
from wgarray._transforms.tracing import trace_and_invoke

P = ParamSpec("P")
R = TypeVar("R")


class _Checkpoint(GraphCall):
    """A call of one graph. The recomputation is what `GraphCall` does in reverse mode."""

    name, num_selectors, inline = "checkpoint", 0, True

    def evaluate(self, inputs: Sequence[Value]) -> list[Value]:
        return self.graphs[0]([copy(x) for x in inputs])

    def linearize(
        self, inputs: Sequence[Value], wanted: Sequence[bool]
    ) -> tuple[list[Value], Pullback]:
        """Store the cotangents that arrive. Fused, two calls would hold their residuals at once."""
        results, pullback = super().linearize(inputs, wanted)
        return results, lambda cotangents: pullback([x and as_stored(x) for x in cotangents])


def _call_checkpointed(fun: Callable[[], R]) -> R:
    """Trace a function, and run its graph as an op that saves no residuals."""
    output: list[R] = []
    new_storages: list[Storage] = []

    def thunk() -> list[Value]:
        """Call `fun`, and return the whole of each new result's storage, to keep aliasing."""
        output.append(fun())
        capture, leaves = capturing(), tree.leaves(output)
        assert capture is not None
        for storage in dict.fromkeys(x._storage for x in leaves if isinstance(x, Value)):
            capture.number(storage)
            if storage not in capture.outside:
                new_storages.append(storage)
        return list(map(whole, new_storages))

    results = trace_and_invoke("checkpoint", [thunk], _Checkpoint)
    for storage, contents in zip(new_storages, results):
        if (outer := capturing()) is not None:
            outer.blanked(storage)  # or that capture would take it for a closure constant
        replace(whole(storage), copy(contents))
    return output[0]


@keeps_parts
def checkpoint(fun: Callable[P, R], *, static_argnums: int | Sequence[int] = ()) -> Callable[P, R]:
    """Make a function whose intermediate values are recomputed in the backward pass, not kept.

    Under a derivative, `fun` is traced and cannot read values. Its Python code runs once, so its
    random numbers are the same in both passes, and its writes happen once. Elsewhere, `fun` is
    just called.

    Args:
        fun: The function to recompute.
        static_argnums: Accepted as in JAX, and ignored. All but device arrays are static anyway.

    Returns:
        A function with the arguments and the result of `fun`.

    Examples:
        >>> import wgarray as np
        >>> cube = np.checkpoint(lambda x: x * x * x)
        >>> print(np.grad(cube)(np.float32(2)))
        12.0
    """

    @functools.wraps(fun)
    def checkpointed(*args: P.args, **kwargs: P.kwargs) -> R:
        if not under_derivative():
            return fun(*args, **kwargs)
        call = functools.partial(fun, *args, **kwargs)
        return _call_checkpointed(refusing_stale_views("checkpoint", call))

    return checkpointed
