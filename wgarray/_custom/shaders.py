"""`kernel`, which makes a function from a whole WGSL compute shader."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy

from wgarray import _layouts
from wgarray._array import core
from wgarray._array.convert import device_dtype, stream_among, to_device
from wgarray._array.ndarray import ndarray
from wgarray._array.weak_scalars import is_weak
from wgarray._core.higher_order import HigherOrderOp
from wgarray._core.storage import Storage
from wgarray._core.trace import Trace
from wgarray._core.value import Value
from wgarray._custom import checks, syntax, zeroing
from wgarray._dtypes import FLOAT32, INT32, DType, is_complex
from wgarray._engine.apply import invoke
from wgarray._engine.loaded_plan import MAX_GROUPS_PER_AXIS
from wgarray._engine.stream import Stream
from wgarray._errors import KernelError, user_line, with_user_line
from wgarray._layouts import Layout
from wgarray._lru import LruCache
from wgarray._numpy.arguments.common import as_shape
from wgarray._primitives.elementwise import copy, fill
from wgarray._runtime.interface import padded
from wgarray._types import ArrayLike, DTypeLike, ShapeLike

MAX_VARIANTS = 256  # a kernel keeps its final WGSL for this many sets of template arguments

# Matches the declaration of a binding, and gives its number and the type of its elements.
_BINDING = re.compile(
    r"@binding\(\s*(\d+)\s*\)[^;]*?:\s*(?:array\s*<\s*)?(?:atomic\s*<\s*)?(\w+)\s*[>,;]"
)


class _ShaderCall(HigherOrderOp):
    """One call of a user's shader. It has no rule for `vmap` or for derivatives."""

    name = "a custom kernel"  # for messages

    def __init__(
        self,
        shader: ShaderFunction,
        text: str,
        outputs: list[Layout],
        groups: _layouts.Shape,
        stream: Stream,
    ) -> None:
        self._shader, self._text, self._outputs = shader, text, outputs
        self._groups, self._stream, self._line = groups, stream, user_line()

    def abstract_eval(self, inputs: Sequence[Value]) -> list[Layout]:
        return self._outputs

    def evaluate(self, inputs: Sequence[Value]) -> list[Value]:
        stream = self._stream
        results = [fill(x.shape, 0, x.dtype, stream) for x in self._outputs]
        bound = [copy(x)._storage for x in (*inputs, *results)]
        if 0 in self._groups:
            return results
        stream.run_locked(self._launch, bound, len(inputs))
        return results

    def _launch(self, bound: list[Storage], num_inputs: int) -> None:
        """Dispatch the shader on the storages of its inputs and then its outputs."""
        stream = self._stream
        buffers = [lease.buffer for lease in stream.leases([storage.node for storage in bound])]
        sizes = [padded(storage.node.layout.nbytes) for storage in bound]
        doubt = stream.late_errors.joined([storage.node.doubt for storage in bound])
        for storage in bound[num_inputs:]:
            storage.node.doubt = doubt
        try:
            text = self._shader._final_text(self._text, stream)
            stream.runtime.launch(text, num_inputs, buffers, sizes, self._groups)
        except KernelError as error:
            raise checks.invalid_wgsl(self._shader._origin, error) from None
        if stream.observer is not None:
            stream.observer.starting("kernel", self._text, self._line)

    def batch(
        self, trace: Trace[Value], inputs: Sequence[Value], batched: Sequence[bool]
    ) -> NoReturn:
        problem = "vmap cannot add an axis to a whole shader"
        raise TypeError(
            with_user_line(problem, "call it on the whole batch, or use wgarray.elementwise")
        )

    def jvp(self, inputs: Sequence[Value], tangents: Sequence[Value | None]) -> NoReturn:
        remedy = "give it one with wgarray.custom_vjp, or use wgarray.stop_gradient"
        raise TypeError(with_user_line("a custom kernel has no derivative", remedy))


def _declaration(name: str, value: DTypeLike | float, stream: Stream) -> str:
    """Return the WGSL for a template argument: a `const` for a number, an `alias` for a dtype."""
    if isinstance(value, bool):
        return f"const {name} = {str(value).lower()};"
    if isinstance(value, int | float):
        if not math.isfinite(value):
            raise ValueError(f"{name}={value}, but WGSL's constants are finite")
        return f"const {name} = {value!r};"
    if isinstance(value, Value | numpy.ndarray):
        raise TypeError(f"{name} must be a dtype or a Python number; pass an array as an input")
    dtype = numpy.dtype(value)
    if dtype.itemsize < 4:
        raise TypeError(f"WGSL has no {dtype}; bind such an array as array<u32>, and unpack it")
    return f"alias {name} = {checks.wgsl_type(dtype, stream)};"


class ShaderFunction:
    """A function that `wgarray.kernel` made from a WGSL compute shader."""

    def __init__(self, source: str) -> None:
        self._source, self._origin = source, user_line()
        self._element_types = {
            int(n): kind for n, kind in _BINDING.findall(syntax.without_comments(source))
        }
        self._needs_zeroing = zeroing.has_workgroup_memory(source)
        self._zeroed: LruCache[str, str] = LruCache(MAX_VARIANTS)

    def _final_text(self, text: str, stream: Stream) -> str:
        """Return the WGSL to run for the source with its template arguments. Hold the lock."""
        if not self._needs_zeroing:
            return text
        if (found := self._zeroed.get(text)) is None:
            stream.runtime.validate(text)  # errors then quote only what the user wrote
            found = self._zeroed.put(text, zeroing.with_zeroing(text))
        return found

    def __reduce__(self) -> tuple[object, ...]:
        return kernel, (self._source,)

    def _declared_dtype(self, binding: int, template: Mapping[str, Any]) -> DType | None:
        """Return the dtype of a binding's elements, or None if they are not plain numbers."""
        kind = self._element_types.get(binding, "")
        if kind in template:
            return numpy.dtype(template[kind])
        return (
            numpy.dtype(f"{kind[0]}{int(kind[1:]) // 8}")
            if re.fullmatch("[iuf](32|64)", kind)
            else None
        )

    def _input(
        self, binding: int, x: ArrayLike, template: Mapping[str, Any], stream: Stream
    ) -> Value:
        """Return an input in C order. A Python number takes the dtype of its binding."""
        dtype = None
        if is_weak(x):
            is_float = isinstance(core.promoted_as(x), float)
            dtype = self._declared_dtype(binding, template) or (FLOAT32 if is_float else INT32)
        return copy(to_device(x, dtype, stream))

    def _check(self, layouts: list[Layout], template: Mapping[str, Any], stream: Stream) -> None:
        """Raise an error unless the arrays suit their bindings and the device's limits."""
        target = stream.target
        checks.refuse_too_many_bindings(len(layouts), stream)
        for binding, x in enumerate(layouts):
            expected = self._declared_dtype(binding, template)
            is_packed = x.dtype.itemsize < 4 and expected == numpy.uint32
            if expected not in (None, x.dtype) and not is_packed and not is_complex(x.dtype):
                problem = (
                    f"binding {binding} of the kernel holds {expected}, but its array is {x.dtype}"
                )
                raise TypeError(with_user_line(problem, "convert the array with astype"))
            if not 0 < x.nbytes <= target.binding_bytes:
                raise ValueError(
                    f"binding {binding} has {x.nbytes:,} bytes, but on this device it must have "
                    f"from 1 to {target.binding_bytes:,}"
                )

    def __call__(
        self,
        *inputs: ArrayLike,
        outputs: Sequence[tuple[ShapeLike, DTypeLike]],
        workgroups: ShapeLike,
        **template: DTypeLike | float,
    ) -> tuple[ndarray, ...]:
        """Run the shader, and return its outputs. `wgarray.kernel` explains the arguments."""
        stream, groups = stream_among(inputs), as_shape(workgroups)
        if not 0 < len(groups) <= 3 or max(groups) > MAX_GROUPS_PER_AXIS:
            raise ValueError(f"workgroups must be up to 3 counts of at most {MAX_GROUPS_PER_AXIS}")
        text = "\n".join(
            [self._source, *(_declaration(*pair, stream) for pair in template.items())]
        )
        checks.refuse_unsafe_builtins(text, self._origin)
        values = [self._input(n, x, template, stream) for n, x in enumerate(inputs)]
        layouts = [_layouts.dense(as_shape(shape), device_dtype(dtype)) for shape, dtype in outputs]
        if 0 not in groups:
            self._check([x._layout for x in values] + layouts, template, stream)
        call = _ShaderCall(self, text, layouts, (*map(operator.index, groups), 1, 1)[:3], stream)
        return tuple(map(core.wrap, invoke(call, values)))


def kernel(source: str) -> ShaderFunction:
    """Make a function from a WGSL compute shader.

    The bindings of group 0 are the inputs, as `var<storage, read>`, and then the outputs, as
    `var<storage, read_write>`. All are in C order, and the outputs start as zeros, as does
    each `var<workgroup>`. The function works under `jit`, but not under `vmap`. Give it a
    derivative with `custom_vjp`.

    Args:
        source: The shader, with one entry point.

    Returns:
        A function `f(*inputs, outputs, workgroups, **template)` that returns a tuple of arrays.
        `outputs` is a list with the `(shape, dtype)` of each. `workgroups` is the number of
        workgroups along each of one to three axes. Each other keyword is declared in the shader: a
        dtype as an `alias`, and a Python number as a `const`. Calling the function raises
        `KernelError` if the WGSL is not valid.

    Examples:
        >>> import wgarray as np
        >>> reverse = np.kernel('''
        ...     @group(0) @binding(0) var<storage, read> x: array<T>;
        ...     @group(0) @binding(1) var<storage, read_write> y: array<T>;
        ...
        ...     @compute @workgroup_size(64)
        ...     fn main(@builtin(global_invocation_id) id: vec3<u32>) {
        ...         if (id.x < N) { y[id.x] = x[N - 1 - id.x]; }
        ...     }
        ... ''')
        >>> x = np.array([1, 2, 3], dtype="int32")
        >>> (y,) = reverse(x, outputs=[(x.shape, x.dtype)], workgroups=1, T=x.dtype, N=x.size)
        >>> print(y)
        [3 2 1]
    """
    if not isinstance(source, str):
        raise TypeError(f"kernel needs a string of WGSL, not {type(source).__name__}")
    return ShaderFunction(source)
