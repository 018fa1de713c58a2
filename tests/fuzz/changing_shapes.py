"""Random loops over changing shapes, beside NumPy and beside plans that are made afresh.

Run `python -m tests.fuzz.changing_shapes FIRST COUNT` for more seeds than the test has.

Each plan that a formula gives must equal the planner's. The results must have the bits that they
have when each flush is planned whole, and a second run must compile nothing.
"""

import contextlib
import os
import random
import sys
import warnings
from unittest import mock

import numpy

import wgarray as wg
from wgarray._engine.open_devices import stream_of
from wgarray._engine.plan import make_plan
from wgarray._engine.plan_cache import PlanCache

DTYPES = "int32", "int32", "float32", "float64", "uint8", "int64", "float16", "complex64"


class Writer:
    """Writes the body of a loop in which `i` and `j` are lengths from 0 to `n`."""

    def __init__(self, rng, is_exact):
        self.pick, self.chance, self.is_exact = rng.choice, lambda p: rng.random() < p, is_exact

    def length(self):
        return self.pick(["i", "i", "n - i", "j", "i // 2", "3"])

    def part(self, length):
        """Return a slice of some length, in an axis of `2 * n + 4`."""
        if self.chance(0.15):
            return f":2 * ({length}):2"
        start = self.pick(["0", "0", "1", "i", "i + 1", "n - i", "j", f"n + 2 - ({length})"])
        return f"{start}:{start} + {length}"

    def view(self, *lengths):
        parts = [self.part(length) for length in lengths]
        flip = "[::-1]" * self.chance(0.15)
        if len(parts) == 2:
            return f"{self.pick(['A', 'B', 'A.T'])}[{parts[0]}, {parts[1]}]{flip}"
        line = self.pick(["x", "y", "A[i]", "A[:, i]", "B[j]", "B[:, 0]"])
        return f"{line}[{parts[0]}]{flip}"

    def value(self, lengths, depth):
        """Return an expression whose axes have some lengths."""
        if not depth or self.chance(0.15):
            return self.view(*lengths) if lengths else self.pick(["x[i]", "A[i, j]", "s"])

        def of(*shape):
            return self.value(shape, depth - 1)

        k, rank = self.length(), len(lengths)
        forms = [
            lambda: f"({of(*lengths)} {self.pick('+-*')} {of(*lengths)})",
            lambda: f"({of(*lengths)} {self.pick('+*')} {self.pick(['2', of()])})",
            lambda: f"({of(*lengths[:1], k)} @ {of(k, *lengths[1:])})",
        ]
        if rank < 2:
            forms.append(lambda: f"{of(*lengths, k)}.sum(-1, dtype)")
            forms.append(lambda: f"{of(k, *lengths)}.sum(0, dtype)")
        if rank:
            own, rest = lengths[0], lengths[1:]
            forms += [
                lambda: f"{of(*lengths)}.cumsum(0, dtype)",
                lambda: f"{of(*lengths)}[::-1]",
                lambda: f"{of(own + ' + 1', *rest)}[1:]",
                lambda: f"np.full(({', '.join(lengths)},), 3, dtype)",
                lambda: f"{of('n', *rest)}[order[{self.part(own)}]]",
                lambda: f"centred({of(*lengths)})",
                lambda: f"np.roll({of(*lengths)}, 1, 0)",
            ]
        if rank == 1 and self.is_exact:
            forms.append(lambda: f"{of(*lengths, k + ' + 1')}.argmax(1).astype(dtype)")
            forms.append(lambda: f"np.sort({of(*lengths)})")
        if rank == 2:
            forms.append(lambda: f"np.outer({of(lengths[0])}, {of(lengths[1])})")
            forms.append(lambda: f"{of(*lengths[::-1])}.T")
        return self.pick(forms)()

    def statement(self):
        lengths = [self.length() for _ in range(self.pick([0, 1, 1, 2]))]
        value = self.value(lengths, self.pick([1, 2, 2]))
        if self.chance(0.2):
            return f"kept.append(np.{self.pick(['array', 'array', 'sum'])}({value}, dtype=dtype))"
        if not lengths:
            return f"{self.pick(['s', 'x[i]', 'A[j, i]'])} = {value}"
        return f"{self.view(*lengths)} {self.pick(['=', '+=', '-='])} np.array({value})"


def generate(seed, dtypes=DTYPES):
    """Return the source of a program, which leaves its results in `kept`."""
    rng = random.Random(seed)
    dtype, n = rng.choice(dtypes), rng.choice([24, 40, 70, 150, 300])
    writer = Writer(rng, numpy.dtype(dtype).kind in "iu")
    body = [writer.statement() for _ in range(rng.randint(1, 3))]
    if body[0].count("np.array(") == 1 and " = " in body[0] and "[::-1]" not in body[0]:
        lengths = [writer.length() for _ in range(rng.randint(1, 2))]
        body.append(f"{writer.view(*lengths)} = {writer.view(*lengths)} + 1")  # they may overlap
    if rng.random() < 0.4:
        body.append(rng.choice(["flush()", "flush()", "i % 20 or flush()"]))
    order = rng.choice(
        ["range(n + 1)[-150:]", "range(n, -1, -1)[:150]", "rng.integers(0, n, 60).tolist()"]
    )
    return "\n".join(
        [
            f"n, dtype, kept, rng = {n}, {dtype!r}, [], numpy.random.default_rng({seed})",
            "A, B = (np.array(rng.random((2 * n + 4,) * 2) * 9, dtype) for _ in 'AB')",
            "x, y = (np.array(rng.random(2 * n + 4) * 9, dtype) for _ in 'xy')",
            "s, order = x[0], np.array(rng.integers(0, n, 2 * n + 4))",
            f"for i in {order}:",
            f"    j = {rng.choice(['i', 'i * 7 % n', 'min(i, 9)', 'n - i // 3'])}",
            *(f"    {line}" for line in body),
            "kept += A, B, x, y, s",
        ]
    )


def run(source, np):
    names = {"np": np, "numpy": numpy, "flush": getattr(np, "synchronize", int)}
    names["centred"] = lambda x: x - x.sum(-1, x.dtype, keepdims=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        exec(source, names)
    return [numpy.array(x) for x in names["kept"]]


@contextlib.contextmanager
def checked_formulas(stream):
    """Give a stream an empty cache, in which each formula's plan is compared with the planner's."""
    plans = PlanCache(stream.target, stream.runtime)
    evaluate, wrong = plans.formulas.evaluate, []

    def compared(outline, words, max_effort):
        plan = evaluate(outline, words, max_effort)
        if plan and plan != make_plan(outline.program(), stream.target, plans.options, max_effort):
            wrong.append(outline.sizes)
        return plan

    def watched(program):
        try:
            return load(program)
        except Exception as error:  # the stream would hide it, by retrying the flush in halves
            errors.append(error)
            raise

    load, errors = plans._load, []
    plans.formulas.evaluate, plans._load = compared, watched
    with mock.patch.object(stream, "plans", plans):
        yield plans
    assert errors == [], f"planning failed: {errors[0]!r}"
    assert wrong == [], "a formula gave another plan than the planner"


def _bits(x):
    return numpy.where(x == x, x, numpy.nan).tobytes() if x.dtype.kind in "fc" else x.tobytes()


def check(source):
    """Assert that a program gives the right results. Return how many formulas were refused."""
    stream = stream_of()
    with checked_formulas(stream) as plans:
        found = run(source, wg)
        compiles = wg.stats()["compiles"]
        plans._variants.clear()
        assert list(map(_bits, run(source, wg))) == list(map(_bits, found)), "a second run differs"
        assert wg.stats()["compiles"] == compiles, "a second run compiled"
    if found[-1].dtype.kind in "iu":
        wanted = run(source, numpy)
    else:
        fresh = PlanCache(stream.target, stream.runtime)
        with (
            mock.patch.object(stream, "plans", fresh),
            mock.patch.object(fresh, "find", fresh.make),
        ):
            wanted = run(source, wg)
    assert list(map(_bits, found)) == list(map(_bits, wanted)), "the results differ"
    return plans.formulas.refused


if __name__ == "__main__":
    os.environ["WGARRAY_PLACEMENT"], failures = "device", 0
    first, count = map(int, sys.argv[1:3])
    for seed in range(first, first + count):
        try:
            if refused := check(generate(seed)):
                print(f"seed {seed}: {refused} formulas were refused", flush=True)
        except Exception as error:
            failures += 1
            print(f"seed {seed}: {error!r}\n{generate(seed)}", flush=True)
    sys.exit(bool(failures))
