"""Writes a random program, statement by statement."""

import contextlib
import math
import re

import numpy

from .expressions import EXTREMA, OPERATORS, Expressions
from .names import Unspecified, namespace
from .running import quietly

MAX_ELEMENTS = 200_000
REFUSALS = (OverflowError, TypeError, IndexError, ValueError)
# The methods that write statements, and their weights. A result becomes a new variable.
RESULTS = {
    **{"fresh": 1, "view": 3, "copy": 1, "mapped": 5, "gather": 3, "reduction": 4, "scan": 1},
    **{"ordering": 1, "product": 2, "rearranged": 2},
}
WRITES = {"assign": 5, "update": 4, "output": 3, "scatter": 3, "at": 2, "overwrite": 1}
OTHERS = {"loop": 3, "delete": 5, "flush": 1}


def weighted(*tables):
    return [name for table in tables for name, weight in table.items() for _ in range(weight)]


class Writer(Expressions):
    """No name is bound twice, so a program that loses a line keeps the dtypes of the others."""

    results, uncopied = RESULTS, ("fresh", "view")

    def __init__(self, dtypes, shapes, style, traced):
        super().__init__(dtypes, style, traced)
        self.shapes = shapes
        self.lines = []

    def fresh(self):
        one = self.form.one
        shape, dtype = one(*self.shapes), one(*self.dtypes)
        counted = f"np.arange({math.prod(shape)}).astype('{dtype}').reshape({shape})"
        filled = one(f"np.full({shape}, 2, '{dtype}')", f"np.zeros({shape}, '{dtype}')", counted)
        source = filled if self.form.chance(0.15) else self.data(shape, dtype)
        return f"np.array({source}, order='F')" if self.form.chance(0.1) else source

    def copy(self):
        return f"{self.view()}.copy()"

    def argument(self):
        source = self.expression(self.view(), self.form.one(0, 0, 1, 2))
        return source, self.value(source)

    def mapped(self):
        return self.expression(self.view(), self.form.one(1, 2, 3))

    def gather(self):
        a, x = self.argument()
        return self.expression(f"{a}[{self.fancy(x)}]", self.form.one(0, 0, 1))

    def reduction(self):
        (a, x), one = self.argument(), self.form.one
        names = ["sum", "sum", "sum", "max", "min"]
        if not self.smooth:
            names += ["any", "all", "argmax", "argmin", "count_nonzero"]
        names += ["prod", "bitwise_xor.reduce"] * (x.dtype.kind in "biu")
        names += ["mean"] * (x.dtype.kind == "f")
        names += ["var", "prod" if x.size < 30 else "mean"] * self.smooth
        name, axes = one(*names), range(x.ndim)
        axis = one(None, *axes, -1, *[(0, x.ndim - 1)] * (x.ndim > 1 and "arg" not in name))
        is_row_pattern = self.form.chance(0.3)
        options = f"axis={axis}, keepdims={is_row_pattern or self.form.chance(0.3)}"
        if name in ("sum", "max", "any") and self.form.chance(0.2):
            options += f", where={self.mask(x.shape)}" + ", initial=1" * (name != "any")
        if name == "sum" and x.dtype.kind in "iu" and self.form.chance(0.3):
            options += f", dtype='{x.dtype}'"
        if name in ("max", "min") and x.dtype.kind == "c":  # which NaN wins depends on the order
            a = f"ordinary({a})"
        terms = 1 + x.size // max(1, numpy.any(x, axis).size)
        source = f"np.{name}({self.exact(terms, a) if name in ('sum', 'mean') else a}, {options})"
        if name in ("max", "min"):
            source = self.positive_zeros(source)
        if is_row_pattern:
            return f"({a} {one('-', '+') if self.smooth else one('-', '+', '==')} {source})"
        return source

    def scan(self):
        (a, x), one = self.argument(), self.form.one
        axis = one(*range(x.ndim))
        forms = [f"np.cumsum({self.exact(x.shape[axis], a)}, axis={axis})"] * 3
        forms += [f"np.cumprod({a}, {axis})"] * (
            x.dtype.kind in "biu" or self.smooth > x.size // 30
        )
        forms += [f"np.bitwise_xor.accumulate({a}, {axis})"] * (x.dtype.kind in "biu")
        extreme = f"np.{one('maximum', 'minimum')}.accumulate({a}, {axis})"
        return one(*forms, self.positive_zeros(extreme))

    def ordering(self):
        (a, x), one = self.argument(), self.form.one
        if self.smooth:
            a = f"{a}.real"
        options = f"{one(None, *range(x.ndim), -1)}, kind='stable'"
        forms = [f"np.sort({a}, {options})"] * 2
        if not self.smooth:
            forms += [f"np.argsort({a}, {options})"] * 2
            forms += [
                f"np.searchsorted(np.sort({a}, None), {self.view()}, '{one('left', 'right')}')"
            ]
        if not self.traced:
            forms += [f"np.argwhere({a})", f"np.unique(ordinary({self.positive_zeros(a)}))"]
        return one(*forms)

    def product(self):
        (a, x), one = self.argument(), self.form.one
        inner = x.shape[-1]
        shape = one((inner,), (inner, 1), (inner, 5), (inner, 33), (*x.shape[:-2], inner, 3))
        own = f"{a}.mT" if x.ndim > 1 else a
        b = one(own, self.data(shape, one(*self.dtypes)), self.operand(shape))
        if x.size // max(inner, 1) * self.value(b).size > 20 * MAX_ELEMENTS:
            raise Unspecified
        return self.positive_zeros(f"np.matmul({self.exact(2 * inner, a, b)})")

    def rearranged(self):
        (a, x), one = self.argument(), self.form.one
        axis, b = one(*range(x.ndim)), self.expression(a, 1)
        along = (*x.shape[:axis], 3, *x.shape[axis + 1 :])
        return one(
            f"np.concatenate([{a}, {b}], {axis})",
            f"np.concatenate([{b}, {a}, {self.view()}], None)",
            f"np.stack([{a}, {b}], {axis})",
            f"np.roll({a}, {self.numbers.randrange(1, 4)}, {one(axis, None)})",
            f"np.repeat({a}, 2, {axis})",
            f"np.tile({a}, 2)",
            f"np.pad({a}, (1, 2), '{one('constant', 'edge', 'wrap', 'reflect')}')",
            f"np.diff({a}, axis={axis})",
            f"np.tril({a}, {self.numbers.randrange(-1, 2)})" if x.ndim > 1 else a + ".flatten()",
            f"np.take_along_axis({a}, np.array({self.indices(x.shape[axis], along)}), {axis})",
        )

    def target(self):
        a = f"{self.view()}[...]"
        return a, self.value(a)

    def source_for(self, x):
        if self.form.chance(0.15):
            return self.scalar(x.dtype.kind)
        return self.expression(self.operand(x.shape), self.form.one(0, 0, 1, 1, 2))

    def assign(self):
        a, x = self.target()
        return f"{a} = new({self.cast_safely(self.source_for(x), x.dtype)})"

    def updated(self, a):
        b = self.source_for(self.value(a))
        name, arguments = self.binary(a, b)
        is_plain = name in OPERATORS and not arguments.startswith("*")
        return f"{a} {OPERATORS[name] if is_plain else '+'}= {b}"

    def update(self):
        return self.updated(self.target()[0])

    def output(self):
        a, x = self.target()
        first = self.form.one(a, self.operand(x.shape))
        operands = first, self.source_for(x)
        options = f", where={self.mask(x.shape)}" if self.form.chance(0.5) else ""
        # Where `out` overlaps an operand and is cast, NumPy spoils the elements that are masked.
        name, arguments = self.binary(*(f"new({y})" if options else y for y in operands))
        if x.dtype.kind not in "iu" or self.value(f"np.{name}({arguments})").dtype.kind in "biu":
            options += ", casting='unsafe'"
        line = f"np.{name}({arguments}, out={a}{options})"
        return f"{line}; {a} += 0" if name in EXTREMA and x.dtype.kind in "fc" else line

    def scatter(self):
        a, x = self.target()
        if self.form.chance(0.25):
            return f"{a}[{self.fancy(x, is_counted=False)}] = {self.scalar(x.dtype.kind)}"
        a = f"{a}[{self.fancy(x)}]"
        if self.form.chance(0.3):
            return self.updated(a)
        return f"{a} = new({self.cast_safely(self.source_for(self.value(a)), x.dtype)})"

    def at(self):
        a, x = self.target()
        index = self.fancy(x)
        chosen = self.value(f"{a}[{index}]")
        b = f"new(np.asarray({self.cast_safely(self.source_for(chosen), x.dtype)}))"
        if self.traced or x.dtype.kind != self.value(b).dtype.kind or self.form.chance(0.7):
            b += f".astype('{x.dtype}')"
        names = {"b": ["logical_or", "logical_xor"], "c": [], "f": ["maximum", "minimum"]}
        more = names.get(x.dtype.kind, ["multiply", "maximum", "minimum", "bitwise_xor"])
        name = self.form.one("add", "add", "subtract", *more)
        # NumPy's `at` writes to read-only arrays, and misreads values that lack some axes.
        if not x.flags.writeable:
            raise Unspecified
        if self.value(b).ndim:
            b = f"np.broadcast_to({b}, {chosen.shape}).copy()"
        line = f"np.{name}.at({a}, {index}, {b})"
        if x.dtype.kind not in "fc" or self.smooth:
            return line
        if name in EXTREMA:
            return f"{line}; {a} += 0"
        return f"exact({chosen.size + 1}, {a}, {b}.astype('{x.dtype}')); {line}"

    def overwrite(self):
        (a, x), one = self.target(), self.form.one
        b = f"new({self.cast_safely(self.source_for(x), x.dtype)})"
        forms = [f"np.copyto({a}, {b}, 'unsafe', {self.mask(x.shape)})"]
        forms += [f"{a}.fill({self.scalar(x.dtype.kind)})"]
        forms += [f"{a}.flat[{self.slice_of(x.size, x.size // 2)}] = {self.scalar(x.dtype.kind)}"]
        if not self.smooth:
            forms += [f"{a}.sort({one(*range(x.ndim), -1)}, kind='stable')"]
            forms += [f"ordinary({a}).view('u{x.real.itemsize}')[...] ^= 1; ordinary({a})"] * (
                x.dtype.kind in "fc"
            )
        return one(*forms)

    @contextlib.contextmanager
    def in_loop(self):
        """Let offsets and scalars depend on `i` during a `with` block."""
        self.looping, self.names["i"] = True, 0
        try:
            yield
        finally:
            self.looping = False

    def loop(self, passes=(2, 3, 5)):
        """Write the same operations at changing offsets, which cached plans must survive."""
        one = self.form.one
        with self.in_loop():
            kinds = [one(*weighted(WRITES), *["assign", "update"] * 6) for _ in range(one(1, 1, 2))]
            body = [getattr(self, kind)() for kind in kinds] + ["flush()"] * self.form.chance(0.7)
        return f"for i in range({one(*passes)}): {'; '.join(body)}"

    def delete(self):
        """Delete a variable that something has read. The others are compared at the end."""
        text = "\n".join(self.lines)
        read = [name for name in self.variables() if len(re.findall(rf"\b{name}\b", text)) > 1]
        return f"del {self.form.one(*read)}" if len(self.variables()) > 2 else "flush()"

    def flush(self):
        return "flush()"

    def places(self, length):
        """Return the numbers of the statements, which seed them and name their variables."""
        return range(length)

    def kind(self, place):
        return self.form.one(*weighted(RESULTS, WRITES, OTHERS)) if place > 1 else "fresh"

    def statement(self, place):
        kind = self.kind(place)
        source = getattr(self, kind)()
        if kind not in self.results:
            return source
        if self.value(source).size > MAX_ELEMENTS:
            raise Unspecified
        return f"v{place} = {source if kind in self.uncopied else f'noted({source}).copy()'}"

    def attempt(self, place):
        """Return a statement that has run on NumPy, or None."""
        line = None
        try:
            line = self.statement(place)
            exec(line, self.names)
        except (*REFUSALS, AttributeError, KeyError, Unspecified, ArithmeticError) as error:
            if line is None:
                return None
            is_simple = ";" not in line and not line.startswith("for")
            if is_simple and isinstance(error, REFUSALS):
                kind = next(kind for kind in REFUSALS if isinstance(error, kind))
                is_kept = not self.traced and self.form.chance(0.3)
                return f"with refused({kind.__name__}): {line}" if is_kept else None
            self.names = namespace(numpy)  # it may have written something
            exec("\n".join(self.lines), self.names)
            return None
        return line

    def write(self, family, seed, length):
        """Return a program's lines.

        Each attempt has its own seeds, so one that fails for a sibling disturbs no other.
        """
        self.family, self.length = family, length
        with quietly():
            for place in self.places(length):
                for attempt in range(8):
                    self.form.seed(f"{family} {place} {attempt}")
                    self.numbers.seed(f"{seed} {place} {attempt} numbers")
                    if line := self.attempt(place):
                        self.lines.append(line)
                        break
        return self.lines
