"""Random programs of selections by masks, which run beside NumPy.

    python -m fuzz.selections FIRST_SEED LAST_SEED [PLACEMENT]

A program keeps selections in variables, and meanwhile writes their sources and masks, takes views
of them, and makes them real. All its arrays are compared at the end. The elements are small whole
numbers, so that the order of a sum changes nothing.
"""

import random
import sys
import warnings

import numpy
from placements import placement

import wgarray

# Each family has sources, and the form of an index for a mask. A family's selections are alike.
FAMILIES = [
    (("a", "b", "a.T.copy().T", "k", "big[1:-1, ::2]"), ("m", "~m", "a > 0", "(a < b) & m"), "{}"),
    (("a", "b", "k"), ("r", "~r", "a[:, 0] > 0"), "{}"),
    (("a", "b", "k"), ("r", "b[:, 1] < 1"), "{}, 2"),
    (("a", "b", "k"), ("r", "~r"), "{}, 1:3"),
    (("a", "b", "k"), ("c", "~c"), ":, {}"),
    (("t", "t[::-1]"), ("m", "a > 0"), "..., {}"),
    (("t", "t[::-1]"), ("c", "~c"), "1, :, {}"),
    (("t", "t[::-1]"), ("r",), "None, :, {}, -1"),
]
UNARY = [
    "-{}", "abs({})", "{} % 3", "2 - {}", "np.float32(2) * {}", "{} * a[0, 0]", "{} + zero_d",
    "np.clip({}, -1, 2)", "({}).clip(0)", "({}).astype('f4')", "({}).astype('i4')", "({}).copy()",
    "np.asarray({})", "np.round({} / 2)", "({} % 3) ** 2", "np.ones_like({})", "({} * 1j).imag",
    "({})[..., None][..., 0]", "({}).real", "np.where(a[0, 1] > 0, {}, 1)",
    "{0} - ({0}).sum(-1, keepdims=True)", "{} + np.array([1.0])",
]  # fmt: skip
BINARY = ["{} + {}", "{} - {}", "np.maximum({}, {})", "np.where({} > 0, {}, 3)", "({} < {}) * 1"]
REDUCTIONS = [
    "({}).sum()", "({}).sum(0)", "({}).sum(axis=-1, keepdims=True)", "({}).mean()", "({}).max()",
    "np.min({}, axis=0)", "({}).max(initial=1)", "({}).any()", "np.all({})", "({}).std()",
    "np.count_nonzero({})", "np.var({}, axis=0, ddof=1)", "np.linalg.norm({})", "len({})",
    "np.nanmean({})", "np.nanmax({})", "np.sign({}).prod()", "np.sort({})", "({}).argmax()",
    "({}).mean(keepdims=True)", "np.vdot({0}, {0})", "({}).shape", "({}).dtype", "({}).ndim",
]  # fmt: skip
DISTURBANCES = [
    "a[0] = 1", "b += 1", "m[1] = ~m[1]", "r[:2] = False", "r[:] = False", "c ^= True", "k -= 1",
    "zero_d[...] += 1", "t[0] *= -1", "m = b > 0", "flush()", "big[2] = 0",
]  # fmt: skip


def arrays(seed):
    rng = numpy.random.default_rng(seed)
    shapes = {"a": (5, 4), "b": (5, 4), "big": (7, 8), "t": (2, 5, 4), "zero_d": ()}
    found = {name: numpy.array(rng.integers(-3, 4, shape), "f4") for name, shape in shapes.items()}
    masks = {"m": (5, 4), "r": (5,), "c": (4,)}
    found |= {name: rng.random(shape) < 0.5 for name, shape in masks.items()}
    return found | {"k": rng.integers(-3, 4, (5, 4), "i4")}


def program(seed, length=8):
    rng, lines, names = random.Random(seed), [], []
    sources, masks, form = rng.choice(FAMILIES)
    usual = rng.choice(masks)

    def selection():
        mask = usual if rng.random() < 0.92 else rng.choice(masks)
        return f"{rng.choice(sources)}[{form.format(mask)}]"

    def expression(depth):
        choice = rng.random()
        if not depth or choice < 0.25:
            return rng.choice(names) if names and rng.random() < 0.5 else selection()
        if choice < 0.65:
            return f"({rng.choice(UNARY).format(expression(depth - 1))})"
        return f"({rng.choice(BINARY).format(expression(depth - 1), expression(depth - 1))})"

    for number in range(length):
        choice, update = rng.random(), rng.choice(["=", "=", "+=", "-="])
        if choice < 0.25:
            lines.append(f"s{number} = {expression(2)}")
            names.append(f"s{number}")
        elif choice < 0.5:
            lines.append(f"{selection()} {update} {rng.choice([expression(2)] * 3 + ['2'])}")
        elif choice < 0.7:
            lines.append(f"out{number} = {rng.choice(REDUCTIONS).format(expression(1))}")
        elif choice < 0.85 or not names:
            lines.append(rng.choice(DISTURBANCES))
        else:
            name, index = rng.choice(names), rng.choice(["", "", "", "[:1]", "[...]"])
            lines.append(f"{name}{index} += {rng.choice([expression(1), '1'])}")
    return lines


def outcome(library, seed, lines):
    """Return the type of each line's error, and the variables at the end."""
    scope, errors = {name: library.array(x) for name, x in arrays(seed).items()}, []
    tools = {"np": library, "flush": lambda: float(library.ones(2).cumsum()[1])}
    for line in lines:
        try:
            with warnings.catch_warnings(action="ignore"):
                exec(line, tools, scope)
            errors.append(None)
        except (TypeError, ValueError, IndexError, NameError) as error:
            errors.append(next(x for x in type(error).__mro__ if x.__module__ == "builtins"))
    return errors, scope


def check(seed):
    lines = program(seed)
    (errors, want), (our_errors, got) = outcome(numpy, seed, lines), outcome(wgarray, seed, lines)
    text = "\n".join([f"seed {seed}", *lines])
    assert our_errors == errors, f"{text}\n{our_errors}\n{errors}"
    for name, x in want.items():
        if isinstance(x, numpy.ndarray | numpy.generic):
            found = numpy.array(got[name])
            numpy.testing.assert_allclose(found, x, 1e-5, 1e-6, err_msg=text + name, strict=True)
        else:
            assert got[name] == x, text


if __name__ == "__main__":
    with placement((*sys.argv, "device")[3]):
        for number in range(int(sys.argv[1]), int(sys.argv[2]) + 1):
            check(number)
