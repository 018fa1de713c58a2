"""The fused expression inside a kernel: built by the planner, stripped of sizes, then emitted."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from wgarray import _dtypes, _layouts
from wgarray._codegen.scalar import casts
from wgarray._codegen.scalar.operation import ScalarEmitter
from wgarray._codegen.scalar.tracing import when
from wgarray._codegen.scalar.value import Complex, Expr, from_bits, join_words, u32
from wgarray._codegen.shader import Shader, unravel
from wgarray._codegen.step import Binder, Place, Word
from wgarray._codegen.target import Target
from wgarray._dtypes import DType, is_complex
from wgarray._layouts import Shape


class Instruction(NamedTuple):
    """One value of a body. `arguments` number earlier instructions.

    kind      detail        arguments
    load      a place       none, or a uint32 to add to the position
    position  a place       none; the value is the position itself
    scalar    a word        none
    cast      None          the value
    apply     an Operation  its arguments
    fold      a Reducer     the value to fold along a row; only in a `RowStep`
    report    a place       a condition, a uint32 to record there if it holds, and the result
    """

    kind: str
    dtype: DType
    detail: Any
    arguments: tuple[int, ...] = ()


class Body:
    """Instructions to run at each point of a loop. Equal instructions are stored once."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.instructions: list[Instruction] = []
        self.numbers: dict[Instruction, int] = {}

    def add(self, instruction: Instruction) -> int:
        number = self.numbers.setdefault(instruction, len(self.instructions))
        if number == len(self.instructions):
            self.instructions.append(instruction)
        return number

    def copy(self) -> "Body":
        twin = Body(self.shape)
        twin.instructions, twin.numbers = list(self.instructions), dict(self.numbers)
        return twin

    def load(self, place: Place, *extra: int) -> int:
        return self.add(Instruction("load", place.dtype, place, extra))

    def scalar(self, word: int, dtype: DType) -> int:
        return self.add(Instruction("scalar", dtype, word))

    def cast(self, value: int, dtype: DType) -> int:
        if self.instructions[value].dtype == dtype:
            return value
        return self.add(Instruction("cast", dtype, None, (value,)))

    def apply(self, operation: ScalarEmitter, dtype: DType, *arguments: int) -> int:
        return self.add(Instruction("apply", dtype, operation, arguments))

    def needed(self, results: Iterable[int]) -> list[int]:
        """The instructions that `results` depend on, in order."""
        wanted = set(results)
        for number in range(max(wanted), -1, -1):
            if number in wanted:
                wanted.update(self.instructions[number].arguments)
        return sorted(wanted)

    def loads(self, results: Iterable[int]) -> list[Instruction]:
        found = (self.instructions[number] for number in self.needed(results))
        return [x for x in found if x.kind in ("load", "report")]


class Access(NamedTuple):
    """A place without its numbers."""

    buffer: int
    pattern: int
    offset: str  # the name of its parameter; empty where the offset is always zero


class Outline(NamedTuple):
    """A body without its sizes, offsets and scalars, so that one shader serves them all."""

    ranks: tuple[int, ...]  # the number of axes left in each group
    patterns: tuple[tuple[int, ...], ...]  # strides: 0, 1, or 2 for one given at run time
    instructions: tuple[Instruction, ...]  # with an Access for each place


def cost(instructions: Sequence[Instruction], target: Target) -> int:
    """Roughly how many machine instructions some take."""
    total = 0
    for kind, dtype, detail, arguments in instructions:
        if kind == "apply":
            dtype = instructions[arguments[0]].dtype
            total += detail.cost(dtype) * target.slowdown(dtype)
        else:
            total += target.slowdown(dtype) if kind == "cast" else 1
    return total


def outline(
    body: Body,
    results: Sequence[int],
    outputs: Sequence[tuple[Place, str]],
    groups: Sequence[Sequence[int]],
    binder: Binder,
) -> tuple[Outline, list[int], list[Access]]:
    """Move a body's numbers into `binder`.

    `outputs` are further places, each with the mode it is bound in. The loop's axes are taken in
    `groups`, and collapsed within each. Returns the outline, the new numbers of `results`, and the
    accesses of `outputs`.
    """
    needed = body.needed(results)
    instructions = [body.instructions[number] for number in needed]
    places = [x.detail for x in instructions if isinstance(x.detail, Place)]
    vectors = list(dict.fromkeys(p.strides for p in places + [p for p, _ in outputs]))
    ranks = []
    collapsed: list[Shape] = [()] * len(vectors)
    for number, axes in enumerate(groups):
        sizes, parts = _layouts.collapse(
            tuple(body.shape[a] for a in axes), [tuple(v[a] for a in axes) for v in vectors]
        )
        if not sizes:  # a single point; any stride will do
            sizes, parts = (1,), [(1,)] * len(vectors)
        ranks.append(len(sizes))
        binder.set_each(f"size{number}_", sizes)
        collapsed = [whole + part for whole, part in zip(collapsed, parts)]
    patterns = list(dict.fromkeys(collapsed))
    for number, strides in enumerate(patterns):
        binder.set_each(f"stride{number}_", strides)
    offsets: dict[Word, str] = {Word(): ""}

    def access(place: Place, mode: str | None) -> Access:
        name = offsets.setdefault(place.offset, f"offset{len(offsets) - 1}")
        binder.values[name] = place.offset
        buffer = binder.bind(place.block, place.dtype, mode) if mode else -1
        return Access(buffer, patterns.index(collapsed[vectors.index(place.strides)]), name)

    renumbered = {old: new for new, old in enumerate(needed)}
    stripped = []
    for number, (kind, dtype, detail, arguments) in enumerate(instructions):
        if kind == "scalar":
            for part in range(_dtypes.word_count(dtype)):
                binder.values[f"scalar{number}_{part}"] = Word(detail + part)
            detail = f"scalar{number}"
        elif isinstance(detail, Place):
            detail = access(detail, {"load": "read", "report": "atomic"}.get(kind))
        stripped.append(Instruction(kind, dtype, detail, tuple(renumbered[a] for a in arguments)))
    kinds = tuple(tuple(s if s in (0, 1) else 2 for s in strides) for strides in patterns)
    return (
        Outline(tuple(ranks), kinds, tuple(stripped)),
        [renumbered[number] for number in results],
        [access(place, mode) for place, mode in outputs],
    )


def coordinates(shader: Shader, outline: Outline, group: int, index: Expr) -> list[Expr]:
    """The coordinates of a position within one group of axes."""
    axes = range(1, outline.ranks[group])
    return unravel(index, [shader.parameter(f"size{group}_{axis}") for axis in axes])


def scalar_parameter(shader: Shader, stem: str, dtype: DType, first: int = 0) -> Any:
    """A number whose words are the parameters `stem_0`, `stem_1` and so on."""
    if is_complex(dtype):
        part = _dtypes.component(dtype)
        return Complex(
            *(scalar_parameter(shader, stem, part, i * part.itemsize // 4) for i in range(2))
        )
    words = [shader.parameter(f"{stem}_{first + i}") for i in range(_dtypes.word_count(dtype))]
    if dtype.itemsize < 4:
        return casts.decode(words[0], dtype)
    return from_bits(join_words(*words) if len(words) == 2 else words[0], dtype)


class Point:
    """The values of a body at one point of its loop. Nothing is reported unless it is `valid`."""

    def __init__(
        self,
        shader: Shader,
        outline: Outline,
        where: Sequence[Expr],
        valid: Expr,
        numbers: Iterable[int] | None = None,
    ) -> None:
        """Evaluates the numbered instructions, or else all."""
        self._shader = shader
        self._outline = outline
        self._valid = valid
        self._starts = [self._start(number, where) for number in range(len(outline.patterns))]
        self.values: dict[int, Any] = {}
        self.evaluate(range(len(outline.instructions)) if numbers is None else numbers)

    def evaluate(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            self.values[number] = self._evaluate(self._outline.instructions[number])

    def _start(self, pattern: int, where: Sequence[Expr]) -> Expr:
        terms = [
            x if kind == 1 else x * self._shader.parameter(f"stride{pattern}_{axis}")
            for axis, (x, kind) in enumerate(zip(where, self._outline.patterns[pattern]))
            if kind
        ]
        return sum(terms[1:], terms[0]) if terms else u32(0)

    def position(self, access: Access) -> Expr:
        """Arithmetic wraps at 32 bits, which makes negative strides right."""
        start = self._starts[access.pattern]
        return start + self._shader.parameter(access.offset) if access.offset else start

    def _evaluate(self, instruction: Instruction) -> Any:
        kind, dtype, detail, numbers = instruction
        arguments = [self.values[number] for number in numbers]
        if kind == "load":
            return self._shader.load(detail.buffer, sum(arguments, self.position(detail)))
        if kind == "position":
            return self.position(detail)
        if kind == "scalar":
            return scalar_parameter(self._shader, detail, dtype)
        if kind == "report":
            with when(arguments[0] & self._valid):
                self._shader.atomic("Max", detail.buffer, u32(0), arguments[1])
            return arguments[2]
        source = self._outline.instructions[numbers[0]].dtype
        if kind == "cast":
            return casts.cast(arguments[0], source, dtype)
        return detail.emit(arguments, source, dtype)
