"""A whole compute shader: its parameters, its bindings, and every load and store.

Only this module knows how elements are stored: that 8- and 16-bit values are packed into 32-bit
words, and that an array too large for one binding is bound as several windows.
"""

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar, cast

import numpy

from wgarray._codegen.scalar import casts
from wgarray._codegen.scalar.value import Complex, Expr, Scalar, machine, rebuild, select, u32
from wgarray._codegen.target import Target
from wgarray._codegen.writer import UserCode, block, declare, scope, statement, writing
from wgarray._dtypes import UINT32, DType, is_complex
from wgarray._shader_source import Binding, ShaderSource

THREADS = 256  # the invocations in a workgroup, which is the most that core WebGPU promises
QUAD: DType = numpy.dtype("V16")  # the dtype of a buffer that is read four words at a time
PAIR: DType = numpy.dtype("V8")  # and of one that is read two words at a time

_Element = TypeVar("_Element", bound=Expr | tuple[Expr, ...])


class KernelBuffer(NamedTuple):
    """One of a kernel's buffers, with all that the text of its shader depends on.

    `Binder.bind` makes these, and a kernel names one by its position in `Shader.buffers`.

    Attributes:
        dtype: The type of its elements, which is what `Shader.load` gives and indices count.
        mode: "read"; "write", which allows reading too; or "atomic", whose words are atomics.
        windows: The number of bindings that it takes, which is 1 unless it is too large for one.
    """

    dtype: DType
    mode: str
    windows: int


def as_real(value: Scalar) -> Expr:
    """Return a value that its dtype shows not to be complex, typed as an `Expr`."""
    assert isinstance(value, Expr)
    return value


def per_word(dtype: DType) -> int:
    """Return how many elements of a dtype share one 32-bit word."""
    return max(1, 4 // dtype.itemsize)


def _element_type(dtype: DType) -> str:
    """Return the WGSL type of the array elements in which a dtype is stored."""
    if dtype in (QUAD, PAIR):
        return f"vec{dtype.itemsize // 4}<u32>"
    if dtype.itemsize < 4:
        return "u32"
    name = machine(dtype).name
    if not is_complex(dtype):
        return name
    return "vec4<u32>" if name.startswith("vec") else f"vec2<{name}>"


class Shader:
    """A kernel's access to its buffers, its parameters and its place in the dispatch.

    `build` passes one to the kernel, which is a Python function that describes one invocation (a
    thread, in CUDA's terms). The methods write WGSL statements and return `Expr`s. This kernel
    doubles buffer 0 into buffer 1:

        def kernel(shader):
            index = shader.group * THREADS + shader.lane
            with when(index < shader.parameter("count")):
                shader.store(1, index, shader.load_real(0, index) * 2)

    An index is a uint32 that counts elements. The kernel must keep it within the buffer, since
    generated shaders may run without bounds checks.

    Attributes:
        buffers: The kernel's buffers, in the order in which they were bound.
        parameters: The names of the parameters that have been read, as an ordered set.
        lane: The invocation's number within its workgroup, like CUDA's `threadIdx.x`.
        group: The workgroup's number within the dispatch, like CUDA's `blockIdx.x`.
    """

    def __init__(self, buffers: Sequence[KernelBuffer]) -> None:
        self.buffers = buffers
        self.parameters = {"zero": None}
        self.lane = u32("lane")
        self.group = u32("group")

    def parameter(self, name: str) -> Expr:
        """Return a uint32 that is given at run time. The step sets it on its `Binder`."""
        self.parameters[name] = None
        return u32(f"params.{name}")

    def _at(self, buffer: int, index: Expr, action: Callable[[str], None]) -> None:
        """Call `action` with the WGSL that names one stored element, once for each window."""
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
        """Load one stored element into a new WGSL name, and return that name."""
        dtype, mode, windows = self.buffers[buffer]
        template = "atomicLoad(&{})" if mode == "atomic" else "{}"
        name = scope().fresh_name()
        if windows > 1:
            statement(f"var {name}: {_element_type(dtype)};")
        start = f"let {name}" if windows == 1 else name
        self._at(buffer, index, lambda cell: statement(f"{start} = {template.format(cell)};"))
        return name

    def _locate(self, dtype: DType, index: Expr) -> tuple[Expr, Expr]:
        """Return the index of the word that holds a packed element, and its shift within it."""
        count = per_word(dtype)
        return index >> count.bit_length() - 1, (index & count - 1) * (32 // count)

    def load(self, buffer: int, index: Expr) -> Scalar:
        """Read one element. A narrow one is widened to its 32-bit machine type."""
        dtype = self.buffers[buffer].dtype
        if dtype.itemsize < 4:
            word, shift = self._locate(dtype, index)
            return casts.decode(u32(self._fetch(buffer, word)) >> shift, dtype)
        name = self._fetch(buffer, index)
        kind = machine(dtype)
        if not is_complex(dtype):
            return Expr(kind, name)
        parts = ("xy", "zw") if kind.name.startswith("vec") else "xy"
        return Complex(*(Expr(kind, f"{name}.{part}") for part in parts))

    def load_real(self, buffer: int, index: Expr) -> Expr:
        """Read one element of a buffer whose dtype is not complex."""
        return as_real(self.load(buffer, index))

    def load_complex(self, buffer: int, index: Expr) -> Complex:
        """Read one element of a buffer whose dtype is complex."""
        value = self.load(buffer, index)
        assert isinstance(value, Complex)
        return value

    def load_quad(self, buffer: int, index: Expr) -> list[Expr]:
        """Read the words of one element of a `QUAD` or a `PAIR` buffer, with a single load."""
        name, words = self._fetch(buffer, index), self.buffers[buffer].dtype.itemsize // 4
        return [u32(f"{name}[{word}]") for word in range(words)]

    def store(self, buffer: int, index: Expr, value: Scalar) -> None:
        """Write one element. A packed one needs an atomic buffer, as others share its word."""
        dtype = self.buffers[buffer].dtype
        if dtype.itemsize < 4:
            word, shift = self._locate(dtype, index)
            mask = ~(u32((1 << 8 * dtype.itemsize) - 1) << shift)
            bits = casts.encode(as_real(value), dtype) << shift
            self.atomic("And", buffer, word, mask | bits)
            self.atomic("Or", buffer, word, bits)
        elif isinstance(value, Complex):
            self._put(buffer, index, f"{_element_type(dtype)}({value.re}, {value.im})")
        else:
            self._put(buffer, index, value.code)

    def store_word(
        self, buffer: int, index: Expr, values: Sequence[Expr], wanted: Sequence[Expr] = ()
    ) -> None:
        """Write all the packed elements of one word at once. `index` is that of the first.

        If `wanted` says which of them to write, the buffer must be atomic.
        """
        dtype = self.buffers[buffer].dtype
        word, width = casts.encode(values[0], dtype), 8 * dtype.itemsize
        for place, value in enumerate(values[1:], 1):
            word |= casts.encode(value, dtype) << width * place
        index = index >> len(values).bit_length() - 1
        if not wanted:
            self._put(buffer, index, word.code)
            return
        mask = u32(0)
        for place, condition in enumerate(wanted):
            mask |= select(condition, u32((1 << width) - 1 << width * place), 0)
        with block(f"if ({~mask == 0})"):
            self._put(buffer, index, word.code)
        with block("else"):
            self.atomic("And", buffer, index, word | ~mask)
            self.atomic("Or", buffer, index, word & mask)

    def store_quad(self, buffer: int, index: Expr, words: Sequence[Expr]) -> None:
        """Write the four words of one element of a `QUAD` buffer, with a single store."""
        self._put(buffer, index, f"vec4<u32>({', '.join(map(str, words))})")

    def _put(self, buffer: int, index: Expr, text: str) -> None:
        """Store the value that `text` spells as one whole stored element."""
        template = "atomicStore(&{}, {});" if self.buffers[buffer].mode == "atomic" else "{} = {};"
        self._at(buffer, index, lambda cell: statement(template.format(cell, text)))

    def atomic(self, name: str, buffer: int, word: Expr, value: Expr) -> None:
        """Apply an atomic operation, such as "Add" or "Max", to one word of an atomic buffer."""
        self._at(buffer, word, lambda cell: statement(f"atomic{name}(&{cell}, {value});"))

    def exchange(self, name: str, buffer: int, word: Expr, value: Expr) -> Expr:
        """Apply an atomic operation to a buffer of one window, and return the word's old value."""
        assert self.buffers[buffer].windows == 1
        return word.type.let(f"atomic{name}(&b{buffer}[{word}], {value})")


def _parts(value: Expr | tuple[Expr, ...]) -> tuple[Expr, ...]:
    return value if isinstance(value, tuple) else (value,)


class Shared(Generic[_Element]):
    """An array in workgroup memory, which CUDA calls shared memory.

    Its elements have the type of `model`, which is an `Expr` or a tuple of them, such as a
    `Complex`. A `barrier` must separate one invocation's store from another's load.
    """

    def __init__(self, model: _Element, length: int) -> None:
        self._model = model
        self._arrays = [(scope().fresh_name("tile"), part.type) for part in _parts(model)]
        for name, kind in self._arrays:
            # A bool in workgroup memory is not portable.
            element = "u32" if kind.name == "bool" else kind.name
            declare(f"var<workgroup> {name}: array<{element}, {length}>;")

    def __getitem__(self, index: Expr) -> _Element:
        parts = [
            kind.let(f"{name}[{index}]{' != 0u' if kind.name == 'bool' else ''}")
            for name, kind in self._arrays
        ]
        is_tuple = isinstance(self._model, tuple)
        return cast(_Element, rebuild(type(self._model), parts) if is_tuple else parts[0])

    def __setitem__(self, index: Expr, value: _Element) -> None:
        for (name, kind), x in zip(self._arrays, _parts(value)):
            statement(f"{name}[{index}] = {x.to(UINT32) if kind.name == 'bool' else x};")


class SharedAtomics:
    """An array of uint32 in workgroup memory, which many invocations may change at once."""

    def __init__(self, length: int) -> None:
        self._name = scope().fresh_name("atomics")
        declare(f"var<workgroup> {self._name}: array<atomic<u32>, {length}>;")

    def __getitem__(self, index: Expr) -> Expr:
        return index.type.let(f"atomicLoad(&{self._name}[{index}])")

    def apply(self, name: str, index: Expr, value: Expr | int) -> None:
        """Apply an atomic operation, such as "Store", "Add" or "Or", to one element."""
        statement(f"atomic{name}(&{self._name}[{index}], {index.like(value)});")

    def exchange(self, name: str, index: Expr, value: Expr) -> Expr:
        """Apply an atomic operation to one element, and return its old value."""
        return index.type.let(f"atomic{name}(&{self._name}[{index}], {value})")


def barrier() -> None:
    """Wait for the whole workgroup, and make its stores to `Shared` arrays visible to all of it."""
    statement("workgroupBarrier();")


def storage_barrier() -> None:
    """Wait for the whole workgroup, and make its stores to buffers visible to all of it."""
    statement("storageBarrier();")


def full_barrier() -> None:
    """Order the workgroup's accesses to buffers as well as those to workgroup memory."""
    storage_barrier()
    barrier()


def unravel(index: Expr, sizes: Sequence[Expr]) -> list[Expr]:
    """Return the coordinates of a C-order position, given the lengths of all axes but the first."""
    coordinates = []
    for size in reversed(sizes):
        outer = index / size
        coordinates.append(index - outer * size)
        index = outer
    return [index, *reversed(coordinates)]


def build(
    target: Target,
    buffers: Sequence[KernelBuffer],
    kernel: Callable[[Shader], None],
    threads: int = THREADS,
) -> ShaderSource:
    """Trace a kernel into a shader whose workgroups have `threads` invocations.

    One axis of a dispatch holds only 65,535 workgroups, so they are numbered across two, and a few
    too many may run. For a `group` beyond its work, a kernel must do nothing or harmlessly repeat
    the work of another.
    """
    lines, writable = [], []
    bindings: list[Binding] = []
    with writing(target) as main:
        shader = Shader(buffers)
        first = f" + {shader.parameter('first_group')}" if target.in_parts else ""
        # A driver that inlines parameters would see through a `hidden_zero` that was just one.
        if target.inlines_parameters:
            declare("var<private> hidden: u32;")
            statement("hidden = params.zero | group_id.z;")
        kernel(shader)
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
        *(f"    @builtin({name}) {name}: u32," for name in main.builtins),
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
