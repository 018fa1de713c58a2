"""The fused expression inside a kernel, from the planner's description of it to its WGSL.

The planner and the primitives build a `Body`. When its step is launched, `make_template` moves all
its sizes, strides, offsets and scalars into parameters, and leaves a `BodyTemplate` by which the
shader is cached. The kernel then emits that with a `PointEvaluator` for each point that it visits.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from wgarray import _dtypes, _layouts
from wgarray._codegen.scalar import casts
from wgarray._codegen.scalar.operation import ScalarEmitter
from wgarray._codegen.scalar.tracing import when
from wgarray._codegen.scalar.value import Complex, Expr, Scalar, from_bits, join_words, u32
from wgarray._codegen.shader import Shader, as_real, unravel
from wgarray._codegen.step import Binder, Place, Word
from wgarray._codegen.target import Target
from wgarray._dtypes import DType, is_complex
from wgarray._layouts import CACHE_SIZE, Shape
from wgarray._types import new_tuple

_MODES = {"load": "read", "report": "atomic"}  # in which each kind of instruction binds its place


class Instruction(NamedTuple):
    """One value of a body. Its `arguments` are the numbers of earlier instructions.

    kind      detail           arguments
    load      a Place          none, or a uint32 to add to the position
    position  a Place          none; the value is the position that a load would read
    scalar    a word's number  none; the value is read from that run-time word onwards
    cast      None             the value to convert to `dtype`
    apply     a ScalarEmitter  the arguments of that function
    fold      a Reducer        the value to fold along a row; only in a `RowStep`
    report    a Place          a condition, a uint32 to record there if it holds, and the result
    """

    kind: str
    dtype: DType
    detail: Any
    arguments: tuple[int, ...] = ()


class Body:
    """A fused expression: straight-line code to run at each point of a loop over `shape`.

    It is a list of instructions in SSA form. A value is named by the number of its instruction,
    which is what each method that adds one returns. So `a * b` of two places is:

        body.apply(multiply, FLOAT32, body.load(a), body.load(b))

    A body has no stores. The step that holds it says which values to store, reduce or scan, and
    instructions that those do not need are never emitted.

    Attributes:
        shape: The lengths of the loop's axes. Each place has a stride for each of them.
        instructions: The instructions, each after all of its arguments.
        numbers: The number of each instruction, by which an equal one is added only once.
    """

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.instructions: list[Instruction] = []
        self.numbers: dict[Instruction, int] = {}
        self._needs: dict[tuple[int, ...], tuple[Sequence[int], Sequence[Instruction]]] = {}

    def add(self, instruction: Instruction) -> int:
        """Append an instruction unless an equal one is there already, and return its number."""
        number = self.numbers.setdefault(instruction, len(self.instructions))
        if number == len(self.instructions):
            self.instructions.append(instruction)
        return number

    def copy(self) -> "Body":
        other = Body(self.shape)
        other.instructions, other.numbers = list(self.instructions), dict(self.numbers)
        return other

    def with_places(self, shape: Shape, move: Callable[[Place], Place]) -> "Body":
        """Return a copy over another shape, with each place replaced and every number kept."""
        other = Body(shape)
        other.instructions = [
            x._replace(detail=move(x.detail)) if isinstance(x.detail, Place) else x
            for x in self.instructions
        ]
        other.numbers = {x: number for number, x in enumerate(other.instructions)}
        return other

    def load(self, place: Place, *extra: int) -> int:
        """Add a load from a place. `extra` may name one uint32 value to add to the position."""
        return self.add(new_tuple(Instruction, ("load", place.dtype, place, extra)))

    def scalar(self, word: int, dtype: DType) -> int:
        """Add the scalar that starts at the run-time word with this number."""
        return self.add(Instruction("scalar", dtype, word))

    def cast(self, value: int, dtype: DType) -> int:
        """Add a conversion, unless the value has this dtype already."""
        if self.instructions[value].dtype == dtype:
            return value
        return self.add(Instruction("cast", dtype, None, (value,)))

    def apply(self, operation: ScalarEmitter, dtype: DType, *arguments: int) -> int:
        """Add a call of a scalar function whose result has this dtype."""
        return self.add(new_tuple(Instruction, ("apply", dtype, operation, arguments)))

    def _trace_back(self, results: tuple[int, ...]) -> tuple[Sequence[int], Sequence[Instruction]]:
        """Find what some results need. A body only grows, so the answer is kept."""
        wanted, instructions = set(results), self.instructions
        for number in range(max(wanted), -1, -1):
            if number in wanted:
                wanted.update(instructions[number].arguments)
        needed = sorted(wanted)
        loads = [instructions[n] for n in needed if instructions[n].kind in ("load", "report")]
        return self._needs.setdefault(results, (needed, loads))

    def needed(self, results: Iterable[int]) -> Sequence[int]:
        """Return the numbers of `results` and of all that they depend on, in order."""
        key = tuple(results)
        return (self._needs.get(key) or self._trace_back(key))[0]

    def loads(self, results: Iterable[int]) -> Sequence[Instruction]:
        """Return the needed instructions that touch memory, which are loads and reports."""
        key = tuple(results)
        return (self._needs.get(key) or self._trace_back(key))[1]


class Access(NamedTuple):
    """A `Place` in a template, where its strides and its offset have become parameters."""

    buffer: int  # the number of the kernel's buffer, or -1 if only the position is used
    pattern: int  # the index of its strides in `BodyTemplate.patterns`
    offset: str  # the name of the offset's parameter, or "" if the offset is always zero


class BodyTemplate(NamedTuple):
    """A body without its sizes, strides, offsets and scalars, so that one shader serves many.

    Attributes:
        ranks: The number of axes in each group of axes, after those that can be have been merged.
        patterns: Each distinct set of strides. A stride is 0, 1, or 2 for one given at run time.
        instructions: The needed instructions. The detail is an `Access` in place of a `Place`, and
            that of a scalar is the stem of the names of its parameters.
    """

    ranks: tuple[int, ...]
    patterns: tuple[tuple[int, ...], ...]
    instructions: tuple[Instruction, ...]


def cost(instructions: Sequence[Instruction], target: Target) -> int:
    """Return roughly how many machine instructions these instructions take at one point."""
    total = 0
    for kind, dtype, detail, arguments in instructions:
        if kind == "apply":
            dtype = instructions[arguments[0]].dtype
            total += detail.cost(dtype) * target.slowdown(dtype)
        else:
            total += target.slowdown(dtype) if kind == "cast" else 1
    return total


class _Traversal(NamedTuple):
    """How a loop walks through memory, once the axes that can be have been merged."""

    ranks: tuple[int, ...]  # these two are as in a template
    patterns: tuple[tuple[int, ...], ...]
    numbers: dict[Shape, int]  # the index in `patterns` of each place's strides
    parameters: dict[str, Word]  # the sizes and the strides


@lru_cache(CACHE_SIZE)
def _traversal(shape: Shape, vectors: tuple[Shape, ...], groups: tuple[Shape, ...]) -> _Traversal:
    """Return the traversal of a loop whose places have some distinct strides."""
    ranks, parameters = [], dict[str, Word]()
    collapsed: list[Shape] = [()] * len(vectors)
    for number, axes in enumerate(groups):
        sizes, parts = _layouts.collapse(
            tuple(shape[a] for a in axes), [tuple(v[a] for a in axes) for v in vectors]
        )
        if not sizes:  # The group is a single point, so any stride will do.
            sizes, parts = (1,), [(1,)] * len(vectors)
        ranks.append(len(sizes))
        parameters |= {f"size{number}_{axis}": Word(0, x) for axis, x in enumerate(sizes)}
        collapsed = [whole + part for whole, part in zip(collapsed, parts)]
    patterns = list(dict.fromkeys(collapsed))
    for number, strides in enumerate(patterns):
        parameters |= {f"stride{number}_{axis}": Word(0, x) for axis, x in enumerate(strides)}
    kinds = tuple(tuple(s if s in (0, 1) else 2 for s in strides) for strides in patterns)
    numbers = {strides: patterns.index(x) for strides, x in zip(vectors, collapsed)}
    return _Traversal(tuple(ranks), kinds, numbers, parameters)


def make_template(
    body: Body,
    results: Sequence[int],
    outputs: Sequence[tuple[Place, str]],
    groups: Sequence[Sequence[int]],
    binder: Binder,
) -> tuple[BodyTemplate, list[int], list[Access]]:
    """Bind a body's blocks, and move its numbers into the parameters of `binder`.

    `outputs` are the places that the kernel stores to, each with the mode to bind it in. `groups`
    divides the loop's axes into lists that the kernel indexes apart, such as the kept axes and the
    reduced ones. Within a group, neighbouring axes are merged if every place allows it.

    Return the template, the numbers that `results` have in it, and the accesses of `outputs`.
    """
    needed = body.needed(results)
    instructions = [body.instructions[number] for number in needed]
    places = [x.detail for x in instructions if isinstance(x.detail, Place)]
    vectors = tuple(dict.fromkeys([p.strides for p in places] + [p.strides for p, _ in outputs]))
    traversal = _traversal(body.shape, vectors, tuple(map(tuple, groups)))
    binder.values.update(traversal.parameters)
    offsets: dict[Word, str] = {Word(): ""}

    def access(place: Place, mode: str | None) -> Access:
        block, dtype, strides, offset = place
        name = offsets.get(offset)
        if name is None:
            name = offsets[offset] = f"offset{len(offsets) - 1}"
        binder.values[name] = offset
        buffer = binder.bind(block, dtype, mode) if mode else -1
        return new_tuple(Access, (buffer, traversal.numbers[strides], name))

    renumbered = {old: new for new, old in enumerate(needed)}
    stripped = []
    for number, (kind, dtype, detail, arguments) in enumerate(instructions):
        if kind == "scalar":
            for part in range(_dtypes.word_count(dtype)):
                binder.values[f"scalar{number}_{part}"] = Word(detail + part)
            detail = f"scalar{number}"
        elif isinstance(detail, Place):
            detail = access(detail, _MODES.get(kind))
        arguments = tuple(map(renumbered.__getitem__, arguments))
        stripped.append(new_tuple(Instruction, (kind, dtype, detail, arguments)))
    return (
        BodyTemplate(traversal.ranks, traversal.patterns, tuple(stripped)),
        [renumbered[number] for number in results],
        [access(place, mode) for place, mode in outputs],
    )


def coordinates(shader: Shader, template: BodyTemplate, group: int, index: Expr) -> list[Expr]:
    """Return the coordinates of a C-order position within one group of a template's axes."""
    axes = range(1, template.ranks[group])
    return unravel(index, [shader.parameter(f"size{group}_{axis}") for axis in axes])


def _scalar(shader: Shader, stem: str, dtype: DType) -> Scalar:
    """Return the number whose words are the parameters `stem_0`, `stem_1` and so on."""
    if is_complex(dtype):
        part = _dtypes.component(dtype)
        return Complex(*(real_scalar(shader, stem, part, i * part.itemsize // 4) for i in range(2)))
    return real_scalar(shader, stem, dtype)


def real_scalar(shader: Shader, stem: str, dtype: DType, first: int = 0) -> Expr:
    """Return the real number whose words are the parameters `stem_<first>` and onwards."""
    words = [shader.parameter(f"{stem}_{first + i}") for i in range(_dtypes.word_count(dtype))]
    if dtype.itemsize < 4:
        return casts.decode(words[0], dtype)
    return from_bits(join_words(*words) if len(words) == 2 else words[0], dtype)


class PointEvaluator:
    """Emits the instructions of a template for one point of its loop, and keeps their values.

    Attributes:
        values: The value of each instruction that has been emitted, by its number.
    """

    def __init__(
        self,
        shader: Shader,
        template: BodyTemplate,
        where: Sequence[Expr],
        valid: Expr,
        numbers: Iterable[int] | None = None,
    ) -> None:
        """Emit the instructions with the given `numbers`, or else all of them.

        `where` has the point's coordinates in every group of axes. They must be in range even if
        the point is not `valid`, because loads are unconditional. Only a valid point reports.
        """
        self._shader = shader
        self._template = template
        self._valid = valid
        self._starts = [self._start(number, where) for number in range(len(template.patterns))]
        self.values: dict[int, Scalar] = {}
        self.evaluate(range(len(template.instructions)) if numbers is None else numbers)

    def real(self, number: int) -> Expr:
        """Return the value of an instruction whose dtype is not complex."""
        return as_real(self.values[number])

    def evaluate(self, numbers: Iterable[int]) -> None:
        """Emit more instructions, whose arguments must be in `values` by their turn."""
        for number in numbers:
            self.values[number] = self._evaluate(self._template.instructions[number])

    def _start(self, pattern: int, where: Sequence[Expr]) -> Expr:
        """Return the dot product of the coordinates with one pattern of strides."""
        terms = [
            x if kind == 1 else x * self._shader.parameter(f"stride{pattern}_{axis}")
            for axis, (x, kind) in enumerate(zip(where, self._template.patterns[pattern]))
            if kind
        ]
        return sum(terms[1:], terms[0]) if terms else u32(0)

    def position(self, access: Access) -> Expr:
        """Return the index of the element that an access uses at this point.

        The arithmetic wraps at 32 bits, which makes negative strides come out right.
        """
        start = self._starts[access.pattern]
        return start + self._shader.parameter(access.offset) if access.offset else start

    def _evaluate(self, instruction: Instruction) -> Scalar:
        kind, dtype, detail, numbers = instruction
        arguments = [self.values[number] for number in numbers]
        if kind == "load":
            return self._shader.load(
                detail.buffer, sum(map(as_real, arguments), self.position(detail))
            )
        if kind == "position":
            return self.position(detail)
        if kind == "scalar":
            return _scalar(self._shader, detail, dtype)
        if kind == "report":
            with when(self.real(numbers[0]) & self._valid):
                bit = self.real(numbers[1])
                self._shader.atomic("Or", detail.buffer, bit >> 5, u32(1) << (bit & 31))
            return arguments[2]
        source = self._template.instructions[numbers[0]].dtype
        if kind == "cast":
            return casts.cast(arguments[0], source, dtype)
        return detail.emit(arguments, source, dtype)
