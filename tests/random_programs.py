"""Seeded random programs of views, writes, deletions and flushes, checked against NumPy.

    python tests/random_programs.py FIRST_SEED COUNT

A program is Python source that uses only operations whose results are exact, so any difference is
a fault. A failing one is shrunk line by line before it is reported.
"""

import random
import sys
import warnings

import numpy

import wgarray as wg

DTYPES = (
    *("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"),
    *("float16", "float32", "float64", "complex64"),
)
SHAPES = ((6,), (12,), (4, 4), (3, 5), (6, 6), (2, 3, 4), (1, 7), (1100,), (300, 3), (40, 40))


def data(seed, shape, dtype):
    values = numpy.random.default_rng(seed).integers(-40, 40, shape)
    if dtype == "bool":
        return values > 0
    return (
        (values / 4 + (1j * values[::-1] if "complex" in dtype else 0)).astype(dtype)
        if dtype[0] in "fc"
        else values.astype(dtype)
    )


def namespace(np):
    """`new` marks a fresh result: NumPy's may inherit an order, which reshape would notice."""
    if np is numpy:
        return {"np": np, "data": data, "flush": lambda: None, "new": lambda x: x.copy(order="C")}
    return {"np": np, "data": data, "flush": wg.flush, "new": lambda x: x}


def execute(source, names):
    with warnings.catch_warnings(), numpy.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        exec(source, names)


class Writer:
    """Writes a program while running it on NumPy, so that it knows every shape."""

    def __init__(self, seed, dtypes=DTYPES):
        self.random = random.Random(seed)
        self.dtypes = self.random.sample(dtypes, 2)
        self.shapes = self.random.sample(SHAPES, 2)
        self.names = namespace(numpy)
        self.lines = []

    def variables(self):
        return [name for name in self.names if name.startswith("v")]

    def value(self, source):
        return eval(source, self.names)

    def slice_of(self, size, length):
        steps = [s for s in (1, 1, 1, 2, 3, -1, -2) if abs(s) * (length - 1) < size]
        step = self.random.choice(steps)
        low = self.random.randrange(size - abs(step) * (length - 1))
        high = low + abs(step) * (length - 1)
        if step > 0:
            return f"{low}:{high + 1}:{step}"
        return f"{high}:{low - 1 if low else ''}:{step}"

    def view(self):
        choose = self.random.choice
        source = choose(self.variables())
        for _ in range(self.random.randrange(3)):
            x = self.value(source)
            if not x.ndim:
                break
            parts = [
                choose(
                    [
                        ":",
                        str(self.random.randrange(-n, n)),
                        self.slice_of(n, max(1, n - choose([0, 1, 2, n // 2]))),
                    ]
                )
                for n in x.shape
            ]
            forms = [f"[{', '.join(parts)}]"] * 4 + [".T", "[None]", ".reshape(-1)", "[::-1]"]
            forms += [f".reshape({n}, -1)" for n in (2, 3) if x.size % n == 0]
            forms += [".real", ".imag"] * (x.dtype.kind == "c")
            source += choose(forms)
        return source

    def operand(self, shape):
        """A view that broadcasts to `shape`, often of the same array as the target."""
        for _ in range(8):
            source = self.random.choice(self.variables()) + self.random.choice(["", "", ".T"])
            x = self.value(source)
            if x.ndim:
                wanted = ((0,) * x.ndim + shape)[-x.ndim :]
                parts = [
                    self.slice_of(n, w if w <= n and self.random.random() < 0.9 else 1)
                    if w
                    else "0"
                    for n, w in zip(x.shape, wanted)
                ]
                return f"{source}[{', '.join(parts)}]"
        return "1"

    def expression(self, first, depth):
        x, choose = self.value(first), self.random.choice
        other = choose([self.operand(x.shape)] * 4 + ["3", "True"])
        if depth > 1 and other not in ("1", "3", "True") and self.random.random() < 0.4:
            other = self.expression(other, depth - 1)
        forms = ["({} + {})", "({} - {})", "np.where({0} != 0, {0}, {1})", "({} == {})"]
        if "c" not in (x.dtype.kind, numpy.asarray(self.value(other)).dtype.kind):
            forms += ["({} * {})", "np.maximum({}, {})", "({} < {})", "abs({})"]
            forms += ["({} / (abs({}) + 0.5))"]
            forms += ["({} ^ {})", "({} // 3)", "({} % 5)", "({} >> 2)"] * (x.dtype.kind in "iu")
        forms += [
            f"{{}}.astype('{d}')" for d in self.dtypes if x.dtype.kind in "biu" or d[0] in "fc"
        ]
        source = choose(forms).format(first, other)
        return self.expression(source, depth - 1) if depth > 1 else source

    def indices(self, size):
        picks = [self.random.randrange(-size, size) for _ in range(self.random.choice([1, 3, 5]))]
        return self.random.choice([f"{picks}", f"np.array({picks})", f"(np.array({picks}) + 0)"])

    def reduction(self):
        source = self.expression(self.view(), self.random.randint(1, 2))
        x = self.value(source)
        axis = self.random.choice([None, *range(x.ndim)])
        names = ["max", "min", "any", "argmax"] + ["sum", "sum"] * (x.dtype.kind in "biu")
        if x.ndim == 2 and x.dtype.kind in "biu" and self.random.random() < 0.3:
            return f"{source} @ {source}.T"
        keepdims = self.random.random() < 0.5
        return f"{source}.{self.random.choice(names)}(axis={axis}, keepdims={keepdims})"

    def loop(self):
        """The same operations at changing offsets, which is what cached plans must survive."""
        a = self.view()
        n = len(self.value(a))
        step, shift = self.random.randrange(3), self.random.randrange(n)
        other = f"(i * {step} + {shift}) % {n}"
        body = self.random.choice(
            [
                f"{a}[i] = {a}[{other}] + {a}[i - 1]",
                f"{a}[i] += {a}[{other}]; {a}[{other}] += {a}[i]",
                f"{a}[i] = ({a} + {a})[{other}]",
                f"{a}[i:][:2] = {a}[min({other}, i):][:2][:{n} - i] + {a}[0]",
            ]
        )
        return f"for i in range({min(n, 6)}): {body}{self.random.choice(['', '; flush()'])}"

    def statement(self):
        choose, target = self.random.choice, f"v{self.random.randrange(6)}"
        kind = self.random.choices(
            [
                "new",
                "view",
                "map",
                "copy",
                "write",
                "update",
                "gather",
                "scatter",
                "reduce",
                "loop",
                "join",
                "del",
                "flush",
            ],
            [2, 3, 5, 1, 5, 4, 1, 2, 2, 2, 1, 2, 2] if self.variables() else [1] + [0] * 12,
        )[0]
        if kind == "new":
            shape, dtype = choose(self.shapes), choose(self.dtypes)
            filled = f"np.full({shape}, 2, '{dtype}')"
            return f"{target} = " + choose(
                [f"np.array(data({len(self.lines)}, {shape}, '{dtype}'))"] * 3 + [filled]
            )
        if kind in ("del", "flush"):
            return "flush()" if kind == "flush" else f"del {choose(self.variables())}"
        if kind == "loop":
            return self.loop()
        if kind == "reduce":
            return f"{target} = new({self.reduction()})"
        a = self.view()
        x = self.value(a)
        if kind in ("view", "copy"):
            return f"{target} = {a}" + ".copy()" * (kind == "copy")
        if kind == "map":
            return f"{target} = new({self.expression(a, self.random.randint(1, 3))})"
        if kind == "join":
            other, axis = self.expression(a, 1), self.random.randrange(x.ndim)
            return f"{target} = new(np.concatenate([{a}, {other}], {axis}))"
        if kind in ("gather", "scatter"):
            axis = self.random.randrange(x.ndim)
            a = f"{a}[{':, ' * axis}{self.indices(x.shape[axis])}]"
            if kind == "gather":
                return f"{target} = new({a})"
        else:
            a += "[...]"
        source = self.expression(self.operand(self.value(a).shape), self.random.randint(1, 2))
        source = choose([source, source, self.operand(self.value(a).shape)])
        if numpy.asarray(self.value(source)).dtype.kind in "fc" and x.dtype.kind in "iu":
            raise TypeError("a float out of an integer's range has no defined result")
        # NumPy reads an overlapping value late when it assigns through arrays or along one axis.
        return (
            f"{a} {'+=' if kind == 'update' else '='} new({source})"
            if self.random.random() < 0.3 or kind != "update"
            else f"{a} += {source}"
        )

    def write(self, length):
        while len(self.lines) < length:
            try:
                line = self.statement()
                execute(line, self.names)
            except (TypeError, ValueError, IndexError, OverflowError, AttributeError):
                self.names = namespace(numpy)  # a failed loop may have written something
                execute("\n".join(self.lines), self.names)
            else:
                self.lines.append(line)
        return self.lines


def generate(seed, length=24, dtypes=DTYPES):
    with warnings.catch_warnings(), numpy.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return Writer(seed, dtypes).write(length)


def difference(lines):
    """What wgarray does wrong on a program, or None."""
    want, got = namespace(numpy), namespace(wg)
    try:
        execute("\n".join(lines), want)
    except Exception:
        return None  # shrinking made the program invalid
    try:
        execute("\n".join(lines), got)
        for name in [name for name in want if name.startswith("v")]:
            numpy.testing.assert_array_equal(
                numpy.asarray(got[name]), want[name], name, strict=True
            )
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def report(seed):
    """None, or a short program that fails and how."""
    lines = generate(seed)
    if difference(lines) is None:
        return None
    for place in reversed(range(len(lines))):
        shorter = lines[:place] + lines[place + 1 :]
        lines = shorter if difference(shorter) else lines
    return "\n".join([f"# seed {seed}", *lines, str(difference(lines))])


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    failures = 0
    for failure in filter(None, map(report, range(first, first + count))):
        print(failure, end="\n\n", flush=True)
        failures += 1
    print(f"{count - failures} passed, {failures} failed")
    sys.exit(failures > 0)
