"""Calls such as `np.float32(x)` inside a transform, which are casts.

The scalar types are NumPy's own, so that `x.dtype.type is np.float32`. NumPy's constructors can
give only host values, though. So a transform takes these names out of the module's namespace, and
its `__getattr__` gives a cast to code that calls the name at once. All other code gets the type.
"""

import functools
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy

from wgarray import tree
from wgarray._array.core import Array
from wgarray._array.dispatch import registry
from wgarray._array.hosted import NUMPY_SCALARS
from wgarray._core.trace import before_outermost, is_traced, outermost, requires_grad
from wgarray._interop.python import loads_callee

TYPES = {
    name: kind
    for name, kind in vars(numpy).items()
    if isinstance(kind, type) and kind in NUMPY_SCALARS
}


def _cast(kind: type, *args: object, **kwargs: object) -> object:
    """Call a scalar type, but leave values that a transform needs on the device."""
    arrays = [x for x in tree.leaves(args) if isinstance(x, Array)]
    if len(args) != 1 or kwargs or not any(requires_grad(x) or is_traced(x) for x in arrays):
        return kind(*args, **kwargs)
    found = registry[numpy.array](args[0], kind)
    return found if found.ndim else found[()]


def finder(namespace: dict[str, Any]) -> Callable[[str, FrameType], object]:
    """Return the function by which a module finds a name of `TYPES` for the code in a frame."""
    present: list[str] = []

    def hide() -> None:
        while present:
            namespace.pop(present[-1], None)
            del present[-1:]

    def find(name: str, frame: FrameType) -> object:
        if outermost:
            return functools.partial(_cast, TYPES[name]) if loads_callee(frame) else TYPES[name]
        namespace[name] = TYPES[name]
        present.append(name)
        if outermost:  # another thread has just begun a transform
            hide()
        return TYPES[name]

    before_outermost.append(hide)
    return find
