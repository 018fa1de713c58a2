"""Writes random views, indices and expressions, evaluating them on NumPy to learn their shapes."""

import math
import random

import numpy

from .names import namespace

EXTREMES = (0, -1, 127, 128, 255, -129, 65535, 2**31, -(2**31), 2**53 + 1, 2**63, -(2**63), 2**64)
SPECIALS = ("0.0", "-0.0", "0.1", "1e10", "1e300", "np.inf", "np.nan")
INDEX_DTYPES = ("int64", "int64", "int32", "int8", "uint8", "int16", "uint32", "uint64")
OPERATORS = {
    **{"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "floor_divide": "//"},
    **{"remainder": "%", "bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^"},
    **{"left_shift": "<<", "right_shift": ">>"},
}
COMPARISONS = ("<", "<=", "==", "!=", ">", ">=")
EXTREMA = ("maximum", "minimum", "fmax", "fmin")

# Ufuncs with promised bits, by the kind of the result. Repeats are weights.
_ARITHMETIC = ("add", "subtract", "multiply") * 4
_BITWISE = ("bitwise_and", "bitwise_or", "bitwise_xor")
_INTEGER = (*_BITWISE, "floor_divide", "remainder", "fmod", "left_shift", "right_shift", "divide")
BINARY = {
    "b": ("add", "multiply", "logical_and", "logical_or", "logical_xor", "maximum", *_BITWISE),
    **dict.fromkeys("iu", (*_ARITHMETIC, *_INTEGER, *EXTREMA[:2], "logical_xor")),
    "f": (*_ARITHMETIC, *_ARITHMETIC, *EXTREMA, *["divide"] * 4, "floor_divide", "remainder"),
    "c": _ARITHMETIC,
}
UNARY = {
    "b": ("~{}", "np.logical_not({})", "abs({})"),
    **dict.fromkeys(
        "iu",
        (
            "-{}", "~{}", "abs({})", "np.sign({})", "np.square({})", "{} ** 3",
            "np.bitwise_count({})", "np.clip({}, 2, 9)", "np.sqrt({})",
        ),
    ),
    "f": (
        "-{}", "abs({})", "np.sign({})", "{} ** 2", "np.sqrt(abs({}))", "np.reciprocal({})",
        "np.floor({})", "np.ceil({})", "np.rint({})", "np.trunc({})", "np.clip({}, -1.25, 3)",
        "np.isnan({})", "np.isfinite({})", "np.signbit(ordinary({}))",
    ),
    "c": ("-{}", "np.conj({})", "{}.real", "{}.imag", "np.isnan({})", "np.rint({})"),
}  # fmt: skip
# Those for derivatives. None has a pole, or a jump where rounding could decide.
SMOOTH_BINARY = {"f": (*_ARITHMETIC, *EXTREMA), "c": _ARITHMETIC}
SMOOTH_UNARY = {
    "f": (
        "-{}", "abs({})", "{} ** 2", "np.sqrt(abs({}) + 1)", "1 / (abs({}) + 1)",
        "np.tanh({})", "np.clip({}, -1.25, 1.5)",
    ),
    "c": ("-{}", "np.conj({})", "{}.real", "{}.imag", "abs({})", "{} ** 2"),
}  # fmt: skip


class Chooser(random.Random):
    """Each choice takes one draw, so that siblings stay in step when their options differ."""

    def one(self, *options):
        return options[int(self.random() * len(options))]

    def chance(self, probability):
        return self.random() < probability


class Expressions:
    """`form` decides what a family shares, and `numbers` what each of its programs has alone."""

    def __init__(self, dtypes, style, traced):
        self.dtypes, self.style, self.traced = dtypes, style, traced
        self.smooth = style == "smooth"
        self.form, self.numbers = Chooser(), random.Random()
        self.names = namespace(numpy)
        self.looping = False  # whether offsets and scalars may depend on `i`

    def variables(self):
        return [name for name in self.names if name.startswith("v")]

    def value(self, source):
        return numpy.asarray(eval(source, self.names))

    def promoted(self, *sources):
        return numpy.result_type(*(eval(source, self.names) for source in sources))

    def seed(self):
        return self.numbers.randrange(10**6)

    def data(self, shape, dtype):
        return f"data({self.seed()}, {shape}, '{dtype}', '{self.style}')"

    def exact(self, terms, *factors):
        """Return arguments for a function that adds or multiplies in an order of its own."""
        if self.smooth or self.promoted(*factors).kind not in "fc":
            return ", ".join(factors)
        return f"*exact({terms}, {', '.join(factors)})"

    def positive_zeros(self, source):
        """Make the zeros positive in a result whose zeros may have either sign."""
        return f"({source} + 0)" if self.value(source).dtype.kind in "fc" else source

    def scalar(self, kind):
        one, n = self.form.one, self.numbers.randrange(1, 9)
        if self.form.chance(0.25):
            kind = one(*"bifc") if "complex128" in self.dtypes else one(*"bif")
        if self.form.chance(0.12) and not self.smooth:
            return f"({one(*SPECIALS) if kind in 'fc' else one(*EXTREMES)})"
        if self.form.chance(0.1):
            return f"np.{one(*self.dtypes)}({n})"
        if kind == "b":
            return str(n > 4)
        if kind == "f" and self.traced and self.form.chance(0.5):
            return f"number({self.seed()})"
        text = {"f": f"{n / 2 - 2.25}", "c": f"{n / 2} - {n % 3 + 1}j"}.get(kind, f"{n}")
        return f"({text} + i)" if self.looping else f"({text})"

    def place(self, count):
        first = self.numbers.randrange(max(1, count))
        return f"{first} + {self.numbers.randrange(-1, 3)} * i" if self.looping else first

    def integer(self, size):
        if self.looping:
            return f"({self.place(size)}) % {size}"
        return str(self.numbers.randrange(-size, size))

    def slice_of(self, size, length):
        step = self.form.one(1, 1, 1, 1, 2, 3, -1, -2)
        if not length:
            return f"{self.place(size)}:0"
        if abs(step) * (length - 1) >= size:
            step //= abs(step)
        span = abs(step) * (length - 1)
        low = self.place(size - span)
        if self.looping:
            return f"cut({low}, {size}, {length}, {step})"
        if step > 0:
            return f"{low}:{low + span + 1}" + f":{step}" * (step > 1)
        return f"{low + span}:{low - 1 if low else ''}:{step}"

    def basic(self, n):
        """Return an index for one axis that makes a view."""
        length = max(1, self.form.one(n, n, n - 1, n - 1, n - 1, n - 2, n // 2, n // 2, 1))
        part = self.slice_of(n, 0 if self.form.chance(0.01) else min(n, length))
        return self.form.one(":", part, part, self.integer(n) if n else ":")

    def reinterpreted(self, x):
        """Return dtypes through which a write leaves ordinary values."""
        if x.dtype.kind == "c":
            return [x.real.dtype.name]
        return [d for d in (*self.dtypes, "uint8", "int32") if "int" in d and x.dtype.kind in "iu"]

    def view_step(self, x):
        """Return a template that makes a view of `x`, or a copy where NumPy's would be one."""
        one, axis = self.form.one, self.form.one(*range(x.ndim or 1))
        if not x.ndim:
            return one("{}[...]", "{}[None]", "{}.reshape(1, 1)", "{}")
        if self.form.chance(0.55):
            return f"{{}}[{', '.join(self.basic(n) for n in x.shape)}]"
        forms = ["{}.T", "{}.T", "{}[::-1]", "{}.reshape(-1)", "{}.ravel()", "{}.squeeze()"]
        forms += [f"np.moveaxis({{}}, {axis}, -1)", f"np.flip({{}}, {axis})"]
        forms += [f"{{}}.reshape({x.shape[::-1]})", f"{{}}[..., {self.basic(x.shape[-1])}]"]
        if x.ndim < 4:
            forms += [one("{}[None]", "{}[:, None]"), f"np.broadcast_to({{}}, {(3, *x.shape)})"]
        forms += ["{}.diagonal()"] * (x.ndim > 1)
        forms += ["{}.real", "{}.imag"] * 2 * (x.dtype.kind == "c")
        forms += [f"{{}}.view('{dtype}')" for dtype in self.reinterpreted(x)[:3]]
        return one(*forms)

    def view(self, source=None):
        source = source or self.form.one(*self.variables())
        for _ in range(self.form.one(0, 1, 1, 2)):
            source = self.view_step(self.value(source)).format(source)
        return source

    def operand(self, shape):
        """Return a view that broadcasts to `shape`, often of the array that is being written."""
        source = self.form.one(*self.variables()) + self.form.one("", "", "", ".T")
        x = self.value(source)
        wanted = ((None,) * x.ndim + shape)[len(shape) :]
        parts = [
            self.integer(n)
            if w is None
            else self.slice_of(n, w if self.form.chance(0.92) and w <= n else 1)
            for n, w in zip(x.shape, wanted)
        ]
        return f"{source}[{', '.join(parts)}]" if parts else source

    def other(self, x):
        """Return a second argument for an operation on `x`."""
        return self.scalar(x.dtype.kind) if self.form.chance(0.3) else self.operand(x.shape)

    def condition(self, first):
        x = self.value(first)
        if x.dtype.kind == "b":
            return first
        if self.smooth:
            return f"({first}.real {self.form.one('<', '>')} 0.7654321)"
        if not x.ndim:  # NumPy's complex scalars, unlike its arrays, overlook an imaginary NaN
            first = f"np.asarray({first})"
        return f"({first} {self.form.one(*COMPARISONS)} {self.other(x)})"

    def mask(self, shape):
        """Return a boolean array of just this shape."""
        kind = self.form.one("host", "input", "computed", "computed")
        if kind == "computed":
            return f"new(np.broadcast_to({self.condition(self.operand(shape))}, {shape}))"
        return f"flags({self.seed()}, {shape})" if kind == "host" else self.data(shape, "bool")

    def cast_safely(self, source, dtype):
        if self.value(source).dtype.kind in "fc" and numpy.dtype(dtype).kind in "iu":
            return f"fits({source}, '{dtype}')"
        return source

    def binary(self, a, b):
        """Return a ufunc's name, and its arguments."""
        kind = self.promoted(a, b).kind
        name = self.form.one(*(SMOOTH_BINARY if self.smooth else BINARY)[kind])
        return name, self.exact(2, a, b) if (name, kind) == ("multiply", "c") else f"{a}, {b}"

    def operation(self, first, depth):
        x, one = self.value(first), self.form.one
        kind = one(*["binary"] * 7, "unary", "unary", "cast", "where", "compare", "view", "bits")
        if kind == "unary":
            return f"({one(*(SMOOTH_UNARY if self.smooth else UNARY)[x.dtype.kind]).format(first)})"
        if kind == "cast":
            dtype = one(*self.dtypes)
            return f"{self.cast_safely(first, dtype)}.astype('{dtype}')"
        if kind == "view":
            return self.view(f"{first}.copy()")
        if kind == "compare" and not self.smooth:
            return self.condition(first)
        if kind == "bits" and not self.smooth:
            dtype = one(f"u{x.real.itemsize}", *(d for d in self.dtypes if d != "bool"))
            return f"ordinary(ordinary({first}.copy()).view('{dtype}')).copy()"
        other = self.other(x)
        if depth > 1 and other.startswith("v") and self.form.chance(0.4):
            other = self.expression(other, depth - 1)
        a, b = one((first, other), (first, other), (other, first))
        if kind == "where":
            return f"np.where({self.condition(self.operand(x.shape))}, {a}, {b})"
        name, arguments = self.binary(a, b)
        if name in OPERATORS and not arguments.startswith("*") and self.form.chance(0.8):
            return f"({a} {OPERATORS[name]} {b})"
        source = f"np.{name}({arguments})"
        return self.positive_zeros(source) if name in EXTREMA else source

    def expression(self, source, depth):
        for remaining in range(depth, 0, -1):
            source = self.operation(source, remaining)
        return source

    def indices(self, size, shape):
        """Return indices for an axis: a list, or a host, input or computed array."""
        one = self.form.one
        dtype, distinct = one(*INDEX_DTYPES), self.form.chance(0.25) and size < 128
        host = f"picks({self.seed()}, {size}, {shape}, '{dtype}', {distinct})"
        forms = [host, f"np.array({host})", f"(np.array({host}) + 0)"]
        forms += [f"({self.data(shape, one('int32', 'int64'))} % {size})"]
        return one(*forms, str(self.value(host).tolist()) if math.prod(shape) < 9 else host)

    def fancy(self, x, is_counted=True):
        """Return an index with arrays. Unless `is_counted`, no mask's trues need counting."""
        one, parts = self.form.one, [self.basic(n) for n in x.shape]
        axis = one(*range(x.ndim))
        if self.form.chance(0.3):
            stop = one(*range(axis + 1, x.ndim + 1))
            if not is_counted:
                return self.mask(x.shape[:stop])
            shape = x.shape[axis:stop]
            parts[axis:stop] = [
                f"flags({self.seed()}, {shape})" if self.traced else self.mask(shape)
            ]
        else:
            count = one(1, 3, 3, 5, 5, 7, min(x.shape[axis], 1100), 70)
            count = 0 if self.form.chance(0.02) else count
            parts[axis] = self.indices(x.shape[axis], one((count,), (count,), (2, count)))
            if self.form.chance(0.35):
                axis = one(*range(x.ndim))
                parts[axis] = self.indices(x.shape[axis], one((count,), (2, 1)))
        if self.form.chance(0.1):
            parts.insert(one(*range(len(parts) + 1)), one("None", "...", "True"))
        return f"np.s_[{', '.join(parts)}]"
