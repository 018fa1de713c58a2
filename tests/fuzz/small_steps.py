"""Writes programs that also have the small steps which move arrays between host and device."""

import math
import re

import numpy

from .names import Unspecified
from .statements import MAX_ELEMENTS, Writer, weighted

# As in `statements`, these are methods and their weights.
SMALL_RESULTS = {"collected": 4, "kept": 2, "read": 2, "iterated": 1, "dotted": 1, "blank": 1}
SMALL_WRITES = {"poke": 4, "poke_loop": 5, "update_whole": 2, "long_loop": 2, "set_shape": 1}


class SmallStepWriter(Writer):
    """Follows most statements with a small step, which uses a variable with no view between."""

    results, uncopied = Writer.results | SMALL_RESULTS, (*Writer.uncopied, "kept", "blank")

    def places(self, length):
        for place in range(length):
            yield place
            self.form.seed(f"{self.family} {place} step")
            if place and self.form.chance(0.7):
                yield length + place

    def kind(self, place):
        if place < self.length:
            return super().kind(place)
        return self.form.one(*weighted(SMALL_RESULTS, SMALL_WRITES))

    def array(self):
        """Return a variable that is not a scalar."""
        name = self.form.one(*self.variables())
        if not isinstance(self.names[name], numpy.ndarray) or not self.names[name].ndim:
            raise Unspecified
        return name

    def passes(self):
        """Return a loop's length. The longest pay for a fetch at the default prices."""
        return self.form.one(2, 3, 5) if self.traced else self.form.one(2, 3, 5, 8, 13, 60)

    def position(self, size):
        """Return an integer index: Python's, NumPy's, or a scalar of the library under test."""
        index = self.integer(size)
        forms = [index] * 6 + [f"np.intp({index})"]
        return self.form.one(*forms, *[f"np.arange({size})[{index}]"] * (not self.traced))

    def piece(self, a, is_element=False):
        """Return an element of an array, or a view of a few."""
        is_element = is_element or self.form.chance(0.4)
        parts = [
            self.position(n)
            if is_element or self.form.chance(0.4)
            else self.slice_of(n, min(n, self.form.one(1, 2, 2, 3, 5)))
            for n in self.value(a).shape
        ]
        return f"{a}[{', '.join(parts)}]"

    def small(self):
        return self.expression(self.piece(self.array()), self.form.one(0, 0, 1, 1, 2))

    def collected(self):
        with self.in_loop():
            return f"np.stack([{self.small()} for i in range({self.passes()})])"

    def kept(self):
        """Keep an element, or a view that later statements read and write from either side."""
        return self.piece(self.array())

    def read(self):
        a = self.form.one(self.view(), self.piece(self.array()))
        x = self.value(a)
        if self.traced or x.size > 5000:
            raise Unspecified
        forms = [f"{a}.tolist()", f"on_host({a})", *[f"{a}.item()"] * 2 * (x.size == 1)]
        return f"np.array({self.form.one(*forms)}, '{x.dtype}')"

    def iterated(self):
        a = self.view(self.array())
        if self.value(f"{a}[:1]").size * 60 > MAX_ELEMENTS:
            raise Unspecified
        return f"np.stack([row for _, row in zip(range({self.passes()}), {a})])"

    def dotted(self):
        a = self.piece(self.array()) + self.form.one("", ".ravel()")
        inner = self.value(a).shape[-1]
        b = self.form.one(f"{a}.T", self.operand((inner,)))
        function = self.form.one("(lambda a, b: a @ b)", "np.dot")
        return self.positive_zeros(f"{function}({self.exact(2 * inner, a, b)})")

    def blank(self):
        """Make an array whose elements neither side has until they are needed."""
        x, one = self.value(a := self.array()), self.form.one
        made = f"np.{one('zeros', 'ones')}({x.shape}, '{x.dtype}')"
        halves = f"lambda x: (np.copyto(x[::2], {a}[::2]), np.copyto(x[1::2], {a}[1::2]), x)[2]"
        return one(
            made, f"np.zeros_like({a}, order='C')", f"({halves})(np.empty({x.shape}, '{x.dtype}'))"
        )

    def poke(self):
        name = self.array()
        a, kind = self.piece(name), self.form.one("number", "element", "any", "any", "update")
        if self.form.chance(0.2):
            a = f"{name}[{self.fancy(self.value(name))}]"
            kind = self.form.one("number", kind)
        elif self.form.chance(0.2) and self.value(name).dtype.kind in "bi" and not self.traced:
            index = self.form.one(name, f"{name}[::-1]")  # the write changes its own index
            a, kind = f"{name}[new({index})]", "number"
        x = self.value(a)
        if kind == "update":
            line = self.updated(a)
            if x.ndim or x.dtype.kind not in "iu":
                return line
            # An element is updated by a new scalar, which may be a float, and is then cast.
            outcome = re.sub(r" ([-+*/%&|^<>]+)= ", r" \1 ", line, count=1)
            return f"{self.cast_safely(outcome, x.dtype)}; {line}"
        if kind == "number":
            source = self.scalar(x.dtype.kind)
        elif kind == "element":
            source = self.expression(self.piece(self.array(), True), self.form.one(0, 1))
        else:
            source = self.source_for(x)
        return f"{a} = new({self.cast_safely(source, x.dtype)})"

    def poke_loop(self):
        with self.in_loop():
            body = [self.poke() for _ in range(self.form.one(1, 1, 2))]
        return f"for i in range({self.passes()}): {'; '.join(body)}"

    def update_whole(self):
        return self.updated(self.array())

    def long_loop(self):
        """Flush so often that the host copies of other arrays are dropped."""
        return self.loop(passes=(2, 3) if self.traced else (6, 12, 20))

    def set_shape(self):
        a = self.array()
        shape = self.value(a).shape
        if self.traced:
            raise Unspecified
        choices = (math.prod(shape),), shape[::-1], (*shape, 1), (-1, shape[-1])
        return f"{a}.shape = {self.form.one(*choices)}"
