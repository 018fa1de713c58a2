"""A whole compute shader: its parameters, its bindings, and every load and store."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy

from wgarray._dtypes import UINT32, DType
from wgarray._kernels.code import Target, block, declare, scope, statement, writing
from wgarray._kernels.scalar import casts
from wgarray._kernels.scalar.value import Complex, Val, machine, u32

THREADS = 256  # per workgroup; the most that core WebGPU promises
QUAD: DType = numpy.dtype("V16")  # a slot of this dtype is loaded as lists of four words


class Slot(NamedTuple):
    """A buffer as a kernel sees it. One too large for a binding is seen through several windows."""

    dtype: DType
    mode: str  # "read", "write" or "atomic"
    windows: int


class Source(NamedTuple):
    text: str
    parameters: tuple[str, ...]  # each a uint32
    immediate_size: int  # 0 if the parameters go in the uniform buffer
    writable: tuple[bool, ...]  # for each binding
    bindings: tuple[tuple[int, int, int], ...]  # slot, first byte and greatest size


def per_word(dtype: DType) -> int:
    """How many values share a 32-bit word."""
    return max(1, 4 // dtype.itemsize)


def _element_type(dtype: DType) -> str:
    if dtype == QUAD:
        return "vec4<u32>"
    if dtype.itemsize < 4:
        return "u32"
    name = machine(dtype).name
    if dtype.kind != "c":
        return name
    return "vec4<u32>" if name.startswith("vec") else f"vec2<{name}>"


class Shader:
    """What the body of a kernel is written with. `lane` counts invocations within `group`."""

    def __init__(self, slots: Sequence[Slot]) -> None:
        self.slots = slots
        self.parameters = {"zero": None}
        self.lane = u32("lane")
        self.group = u32("group")

    def parameter(self, name: str) -> Val:
        self.parameters[name] = None
        return u32(f"params.{name}")

    def _at(self, slot: int, index: Val, action: Callable[[str], None]) -> None:
        """Run `action` on the name of one stored element."""
        dtype, _, windows = self.slots[slot]
        if windows == 1:
            action(f"b{slot}[{index}]")
            return
        length = scope().target.window_bytes // max(4, dtype.itemsize)
        inside = index & length - 1
        with block(f"switch ({index >> length.bit_length() - 1})"):
            for window in range(windows):
                with block(f"case {window}u:" if window < windows - 1 else "default:"):
                    action(f"b{slot}_{window}[{inside}]")

    def _fetch(self, slot: int, index: Val) -> str:
        dtype, mode, windows = self.slots[slot]
        form = "atomicLoad(&{})" if mode == "atomic" else "{}"
        name = scope().fresh_name()
        if windows > 1:
            statement(f"var {name}: {_element_type(dtype)};")
        start = f"let {name}" if windows == 1 else name
        self._at(slot, index, lambda cell: statement(f"{start} = {form.format(cell)};"))
        return name

    def _locate(self, dtype: DType, index: Val) -> tuple[Val, Val]:
        """The word that holds a packed value, and the value's shift within it."""
        count = per_word(dtype)
        return index >> count.bit_length() - 1, (index & count - 1) * (32 // count)

    def load(self, slot: int, index: Val) -> Any:
        dtype = self.slots[slot].dtype
        if dtype.itemsize < 4:
            word, shift = self._locate(dtype, index)
            return casts.decode(u32(self._fetch(slot, word)) >> shift, dtype)
        name = self._fetch(slot, index)
        if dtype == QUAD:
            return [u32(f"{name}[{word}]") for word in range(4)]
        kind = machine(dtype)
        if dtype.kind != "c":
            return Val(kind, name)
        parts = ("xy", "zw") if kind.name.startswith("vec") else "xy"
        return Complex(*(Val(kind, f"{name}.{part}") for part in parts))

    def store(self, slot: int, index: Val, value: Any) -> None:
        """Write one value. A packed one needs an atomic slot, for others may share its word."""
        dtype = self.slots[slot].dtype
        if dtype.itemsize < 4:
            word, shift = self._locate(dtype, index)
            mask = ~(u32((1 << 8 * dtype.itemsize) - 1) << shift)
            bits = casts.encode(value, dtype) << shift
            self.atomic("And", slot, word, mask | bits)
            self.atomic("Or", slot, word, bits)
        elif isinstance(value, Complex):
            self._put(slot, index, f"{_element_type(dtype)}({value.re}, {value.im})")
        else:
            self._put(slot, index, value.code)

    def store_word(self, slot: int, index: Val, values: Sequence[Val]) -> None:
        """Write the packed values that fill one word; `index` is that of the first."""
        dtype = self.slots[slot].dtype
        word = casts.encode(values[0], dtype)
        for place, value in enumerate(values[1:], 1):
            word |= casts.encode(value, dtype) << 8 * dtype.itemsize * place
        self._put(slot, index >> len(values).bit_length() - 1, word.code)

    def _put(self, slot: int, index: Val, text: str) -> None:
        form = "atomicStore(&{}, {});" if self.slots[slot].mode == "atomic" else "{} = {};"
        self._at(slot, index, lambda cell: statement(form.format(cell, text)))

    def atomic(self, name: str, slot: int, word: Val, value: Val) -> None:
        self._at(slot, word, lambda cell: statement(f"atomic{name}(&{cell}, {value});"))


class Shared:
    """An array in workgroup memory of values like `model`: a `Val` or a tuple of them."""

    def __init__(self, model: Any, length: int) -> None:
        self._model = model
        parts = model if isinstance(model, tuple) else (model,)
        self._arrays = [(scope().fresh_name("tile"), part.type) for part in parts]
        for name, kind in self._arrays:
            # A bool in workgroup memory is not portable.
            element = "u32" if kind.name == "bool" else kind.name
            declare(f"var<workgroup> {name}: array<{element}, {length}>;")

    def __getitem__(self, index: Val) -> Any:
        parts = [
            kind.let(f"{name}[{index}]{' != 0u' if kind.name == 'bool' else ''}")
            for name, kind in self._arrays
        ]
        return tuple(parts) if isinstance(self._model, tuple) else parts[0]

    def __setitem__(self, index: Val, value: Any) -> None:
        for (name, kind), x in zip(self._arrays, value if isinstance(value, tuple) else (value,)):
            statement(f"{name}[{index}] = {x.to(UINT32) if kind.name == 'bool' else x};")


def barrier() -> None:
    statement("workgroupBarrier();")


def unravel(index: Val, sizes: Sequence[Val]) -> list[Val]:
    """The coordinates of a C-order position, given the lengths of all axes but the first."""
    coordinates = []
    for size in reversed(sizes):
        outer = index / size
        coordinates.append(index - outer * size)
        index = outer
    return [index, *reversed(coordinates)]


def build(
    target: Target, slots: Sequence[Slot], body: Callable[[Shader], None], threads: int = THREADS
) -> Source:
    """Trace `body` into a shader.

    One axis of a dispatch holds only 65,535 workgroups, so they are numbered across two, and a few
    too many may run: a body must do nothing for a `group` beyond its work.
    """
    lines, writable = [], []
    bindings: list[tuple[int, int, int]] = []
    with writing(target) as main:
        shader = Shader(slots)
        first = f" + {shader.parameter('first_group')}" if target.in_parts else ""
        if target.inlines_parameters:  # then the hidden zero cannot be a parameter alone
            declare("var<private> hidden: u32;")
            statement("hidden = params.zero | group_id.z;")
        body(shader)
        for number, (dtype, mode, windows) in enumerate(slots):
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
                bindings.append((number, window * size, size))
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
    return Source(
        "\n".join(text),
        tuple(shader.parameters),
        size * immediate,
        tuple(writable),
        tuple(bindings),
    )
