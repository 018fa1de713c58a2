"""A whole compute shader: its parameters, its bindings, and every load and store."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy

from wgarray._codegen.scalar import casts
from wgarray._codegen.scalar.value import Complex, Expr, machine, u32
from wgarray._codegen.target import Target
from wgarray._codegen.writer import UserCode, block, declare, scope, statement, writing
from wgarray._dtypes import UINT32, DType, is_complex
from wgarray._shader_source import Binding, ShaderSource

THREADS = 256  # per workgroup; the most that core WebGPU promises
QUAD: DType = numpy.dtype("V16")  # a buffer of this dtype is loaded as lists of four words


class KernelBuffer(NamedTuple):
    """A buffer as a kernel sees it. One too large for a binding is seen through several windows."""

    dtype: DType
    mode: str  # "read", "write" or "atomic"
    windows: int


def per_word(dtype: DType) -> int:
    """How many values share a 32-bit word."""
    return max(1, 4 // dtype.itemsize)


def _element_type(dtype: DType) -> str:
    if dtype == QUAD:
        return "vec4<u32>"
    if dtype.itemsize < 4:
        return "u32"
    name = machine(dtype).name
    if not is_complex(dtype):
        return name
    return "vec4<u32>" if name.startswith("vec") else f"vec2<{name}>"


class Shader:
    """What the body of a kernel is written with. `lane` counts invocations within `group`."""

    def __init__(self, buffers: Sequence[KernelBuffer]) -> None:
        self.buffers = buffers
        self.parameters = {"zero": None}
        self.lane = u32("lane")
        self.group = u32("group")

    def parameter(self, name: str) -> Expr:
        self.parameters[name] = None
        return u32(f"params.{name}")

    def _at(self, buffer: int, index: Expr, action: Callable[[str], None]) -> None:
        """Run `action` on the name of one stored element."""
        dtype, _, windows = self.buffers[buffer]
        if windows == 1:
            action(f"b{buffer}[{index}]")
            return
        length = scope().target.window_bytes // max(4, dtype.itemsize)
        inside = index & length - 1
        with block(f"switch ({index >> length.bit_length() - 1})"):
            for window in range(windows):
                with block(f"case {window}u:" if window < windows - 1 else "default:"):
                    action(f"b{buffer}_{window}[{inside}]")

    def _fetch(self, buffer: int, index: Expr) -> str:
        dtype, mode, windows = self.buffers[buffer]
        form = "atomicLoad(&{})" if mode == "atomic" else "{}"
        name = scope().fresh_name()
        if windows > 1:
            statement(f"var {name}: {_element_type(dtype)};")
        start = f"let {name}" if windows == 1 else name
        self._at(buffer, index, lambda cell: statement(f"{start} = {form.format(cell)};"))
        return name

    def _locate(self, dtype: DType, index: Expr) -> tuple[Expr, Expr]:
        """The word that holds a packed value, and the value's shift within it."""
        count = per_word(dtype)
        return index >> count.bit_length() - 1, (index & count - 1) * (32 // count)

    def load(self, buffer: int, index: Expr) -> Any:
        dtype = self.buffers[buffer].dtype
        if dtype.itemsize < 4:
            word, shift = self._locate(dtype, index)
            return casts.decode(u32(self._fetch(buffer, word)) >> shift, dtype)
        name = self._fetch(buffer, index)
        if dtype == QUAD:
            return [u32(f"{name}[{word}]") for word in range(4)]
        kind = machine(dtype)
        if not is_complex(dtype):
            return Expr(kind, name)
        parts = ("xy", "zw") if kind.name.startswith("vec") else "xy"
        return Complex(*(Expr(kind, f"{name}.{part}") for part in parts))

    def store(self, buffer: int, index: Expr, value: Any) -> None:
        """Write one value. A packed one needs an atomic buffer, for others may share its word."""
        dtype = self.buffers[buffer].dtype
        if dtype.itemsize < 4:
            word, shift = self._locate(dtype, index)
            mask = ~(u32((1 << 8 * dtype.itemsize) - 1) << shift)
            bits = casts.encode(value, dtype) << shift
            self.atomic("And", buffer, word, mask | bits)
            self.atomic("Or", buffer, word, bits)
        elif isinstance(value, Complex):
            self._put(buffer, index, f"{_element_type(dtype)}({value.re}, {value.im})")
        else:
            self._put(buffer, index, value.code)

    def store_word(self, buffer: int, index: Expr, values: Sequence[Expr]) -> None:
        """Write the packed values that fill one word; `index` is that of the first."""
        dtype = self.buffers[buffer].dtype
        word = casts.encode(values[0], dtype)
        for place, value in enumerate(values[1:], 1):
            word |= casts.encode(value, dtype) << 8 * dtype.itemsize * place
        self._put(buffer, index >> len(values).bit_length() - 1, word.code)

    def _put(self, buffer: int, index: Expr, text: str) -> None:
        form = "atomicStore(&{}, {});" if self.buffers[buffer].mode == "atomic" else "{} = {};"
        self._at(buffer, index, lambda cell: statement(form.format(cell, text)))

    def atomic(self, name: str, buffer: int, word: Expr, value: Expr) -> None:
        self._at(buffer, word, lambda cell: statement(f"atomic{name}(&{cell}, {value});"))


class Shared:
    """An array in workgroup memory of values like `model`: a `Expr` or a tuple of them."""

    def __init__(self, model: Any, length: int) -> None:
        self._model = model
        parts = model if isinstance(model, tuple) else (model,)
        self._arrays = [(scope().fresh_name("tile"), part.type) for part in parts]
        for name, kind in self._arrays:
            # A bool in workgroup memory is not portable.
            element = "u32" if kind.name == "bool" else kind.name
            declare(f"var<workgroup> {name}: array<{element}, {length}>;")

    def __getitem__(self, index: Expr) -> Any:
        parts = [
            kind.let(f"{name}[{index}]{' != 0u' if kind.name == 'bool' else ''}")
            for name, kind in self._arrays
        ]
        return tuple(parts) if isinstance(self._model, tuple) else parts[0]

    def __setitem__(self, index: Expr, value: Any) -> None:
        for (name, kind), x in zip(self._arrays, value if isinstance(value, tuple) else (value,)):
            statement(f"{name}[{index}] = {x.to(UINT32) if kind.name == 'bool' else x};")


def barrier() -> None:
    statement("workgroupBarrier();")


def unravel(index: Expr, sizes: Sequence[Expr]) -> list[Expr]:
    """The coordinates of a C-order position, given the lengths of all axes but the first."""
    coordinates = []
    for size in reversed(sizes):
        outer = index / size
        coordinates.append(index - outer * size)
        index = outer
    return [index, *reversed(coordinates)]


def build(
    target: Target,
    buffers: Sequence[KernelBuffer],
    body: Callable[[Shader], None],
    threads: int = THREADS,
) -> ShaderSource:
    """Trace `body` into a shader.

    One axis of a dispatch holds only 65,535 workgroups, so they are numbered across two, and a few
    too many may run: a body must do nothing for a `group` beyond its work.
    """
    lines, writable = [], []
    bindings: list[Binding] = []
    with writing(target) as main:
        shader = Shader(buffers)
        first = f" + {shader.parameter('first_group')}" if target.in_parts else ""
        if target.inlines_parameters:  # then the hidden zero cannot be a parameter alone
            declare("var<private> hidden: u32;")
            statement("hidden = params.zero | group_id.z;")
        body(shader)
        for number, (dtype, mode, windows) in enumerate(buffers):
            element = "atomic<u32>" if mode == "atomic" else _element_type(dtype)
            access = "read" if mode == "read" else "read_write"
            size = target.binding_bytes if windows == 1 else target.window_bytes
            for window in range(windows):
                name = f"b{number}" if windows == 1 else f"b{number}_{window}"
                lines.append(
                    f"@group(0) @binding({len(bindings)}) "
                    f"var<storage, {access}> {name}: array<{element}>;"
                )
                writable.append(mode != "read")
                bindings.append(Binding(number, window * size, size))
    size = 4 * len(shader.parameters)
    immediate = size <= target.immediate_bytes
    space = "var<immediate>" if immediate else "@group(1) @binding(0) var<uniform>"
    text = [
        f"struct Params {{ {', '.join(f'{name}: u32' for name in shader.parameters)} }}",
        f"{space} params: Params;",
        *lines,
        "",
        *main.declarations,
        "",
        f"@compute @workgroup_size({threads})",
        "fn main(",
        "    @builtin(local_invocation_index) lane: u32,",
        "    @builtin(workgroup_id) group_id: vec3<u32>,",
        "    @builtin(num_workgroups) grid: vec3<u32>,",
        ") {",
        f"    let group = group_id.y * grid.x + group_id.x{first};",
        *main.lines,
        "}\n",
    ]
    return ShaderSource(
        "\n".join(text),
        tuple(shader.parameters),
        size * immediate,
        tuple(writable),
        tuple(bindings),
        target.in_parts,
        not any(isinstance(text, UserCode) for text in main.declarations),
    )
