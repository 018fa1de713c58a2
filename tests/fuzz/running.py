"""Runs a program on NumPy and on wgarray, as it is or under transforms, and compares."""

import contextlib
import re
import traceback
import warnings
from typing import NamedTuple

import numpy

import wgarray as wg
from wgarray._engine.open_devices import stream_of
from wgarray._engine.program import Options

from .names import Unspecified, namespace, number, require_normal, sample

if __package__ == "fuzz":  # pytest has put the folder of tests on the path
    import placements
else:
    from .. import placements

PLACEMENTS = tuple(placements.PLACEMENTS)
NEXT = "# next program"  # a line that parts programs which run one after the other
LANES = 3
SHORT_STREAM = 34  # automatic flushes then fall in the middle of expressions
FEW_ELEMENTS = 2000  # NumPy may reuse a large temporary, which gives a result another order
STEPS = 1e-6, 1e-7  # of finite differences; the second is tried if the first crosses a kink
SLOPE_TOLERANCE = 1e-6


class InvalidProgram(Exception):
    """NumPy raised an error on the program, so the program itself is wrong."""


class Case(NamedTuple):
    lines: tuple[str, ...]
    mode: str = "plain"
    fuse: bool = True
    reuse: bool = True
    short_stream: bool = False
    placement: str = "device"

    def script(self):
        """Return Python that fails as the case does, when run in the root of the repository."""
        options = ", ".join(f"{name}={x!r}" for name, x in zip(self._fields[1:], self[1:]))
        body = "\n".join(self.lines)
        return f'from tests.fuzz import check\n\ncheck("""\n{body}\n""", {options})'


@contextlib.contextmanager
def quietly(under="raise"):
    """Silence warnings, but raise on underflow, since subnormals follow the driver."""
    with warnings.catch_warnings(), numpy.errstate(all="ignore", under=under):
        warnings.simplefilter("ignore")
        yield


class Program:
    """Source as a function, from its inputs to the variables that it leaves."""

    def __init__(self, source):
        self.code = compile(source, "<program>", "exec")
        self.calls = [eval(x) for x in re.findall(r"\bdata(\(\d+, \(.*?\), .*?\))", source)]
        self.calls = list({call[0]: call for call in self.calls}.values())
        self.seeds = [int(x) for x in re.findall(r"\bnumber\((\d+)\)", source)]

    def inputs(self, lane, np=numpy):
        found = {call[0]: sample(lane, *call) for call in self.calls}
        # There is always something to map and to differentiate.
        return {n: np.array(x) for n, x in (found | {-1: numpy.ones(1)}).items()}

    def numbers(self, lane):
        return {seed: number(lane, seed) for seed in self.seeds}

    def __call__(self, inputs, numbers, np=wg):
        names = namespace(np) | {"data": lambda n, *_: inputs[n], "number": numbers.get}
        exec(self.code, names)
        self.orders = names["orders"]  # those of the latest run's results
        return {name: x for name, x in names.items() if name.startswith("v")}

    def reference(self, inputs, numbers):
        """Return the variables on NumPy, and the inputs as the program leaves them."""
        inputs = {n: x.copy() for n, x in inputs.items()}
        try:
            with quietly():
                found = self(inputs, numbers, numpy)
                require_normal(found.values())
                return found, inputs
        except Unspecified:
            raise
        except FloatingPointError as error:  # an underflow
            raise Unspecified from error
        except Exception as error:
            raise InvalidProgram(f"NumPy raised {error!r}") from error


def _valid(function):
    """Return the results of `function` on LANES lanes. The first fills in for unspecified ones."""
    found = [function(0)]
    for lane in range(1, 2 * LANES):
        if len(found) < LANES:
            # The program was written for the first lane. Another's scalar may not fit its target.
            with contextlib.suppress(Unspecified, InvalidProgram):
                found.append(function(lane))
    return (found * LANES)[:LANES]


def _stacked(trees, axis=0):
    return wg.tree.map(lambda *xs: numpy.stack(xs, axis), *trees)


def _compare(got, want, label=""):
    """Require the same shapes, dtypes and bits, but for those of NaN, and count the elements."""
    if isinstance(want, dict | tuple | list):
        keys = want if isinstance(want, dict) else range(len(want))
        return sum(_compare(got[key], want[key], f"{label}[{key!r}]") for key in keys)
    got, want = numpy.asarray(got), numpy.asarray(want)
    assert (got.shape, got.dtype) == (want.shape, want.dtype), (
        f"{label} is {got.dtype}{got.shape}, not {want.dtype}{want.shape}"
    )
    if got.tobytes() != want.tobytes():
        wrong = numpy.zeros(want.shape, bool)
        for a, b in (got.real, want.real), (got.imag, want.imag):
            wrong |= ((a != b) | (numpy.signbit(a) != numpy.signbit(b))) & ((a == a) | (b == b))
        assert not wrong.any(), (
            f"{label} differs at {wrong.sum()} of {wrong.size} places, first "
            f"{numpy.argwhere(wrong)[0]}: {got[wrong][:4]}, not {want[wrong][:4]}"
        )
    return want.size


def _plain(program):
    want, _ = program.reference(program.inputs(0), program.numbers(0))
    names = namespace(wg)  # here an input is uploaded at its line, and dies with its variable
    exec(program.code, names)
    compared = _compare(names, want)
    if max(x.size for x in (*program.inputs(0).values(), *want.values())) <= FEW_ELEMENTS:
        assert names["orders"] == program.orders, f"orders {names['orders']}, not {program.orders}"
    for name, x in want.items():
        assert wg.is_wgarray(names[name]) or not isinstance(x, numpy.ndarray), name
    return compared


def _jit(program, closes=False):
    """Check a program under `jit`. Each call's results are held, and read only after the last."""
    lanes = _valid(lambda n: (n, program.reference(program.inputs(n), program.numbers(n))))
    state, found = program.inputs(0, wg), []
    compiled = wg.jit((lambda _, numbers: program(state, numbers)) if closes else program)
    for lane, _ in lanes:
        inputs = program.inputs(lane, wg)
        if closes:
            for n, x in inputs.items():
                state[n][...] = x
            results = compiled(None, program.numbers(lane)), state
            found.append(wg.tree.map(lambda x: x.copy(), results))
        else:
            found.append((compiled(inputs, program.numbers(lane)), inputs))
    _compare([inputs for _, inputs in found], [inputs for _, (_, inputs) in lanes], "input")
    return _compare([variables for variables, _ in found], [want for _, (want, _) in lanes])


def _vmap(program, outer=lambda f: f):
    """Check a program under `vmap`.

    Every third input is the same in all lanes, and every third is mapped along its last axis.
    """
    first, numbers = program.inputs(0), program.numbers(0)
    axes = {n: (0, None, -1)[place % 3] for place, n in enumerate(first)} | {-1: 0}

    def is_written(n):
        return axes[n] == 0 and first[n].ndim  # the lanes of a vector are immutable scalars

    def lane_of(lane):
        inputs = {n: first[n] if axes[n] is None else x for n, x in program.inputs(lane).items()}
        return inputs, *program.reference(inputs, numbers)

    def function(inputs):
        found = program(
            {n: x if is_written(n) else wg.array(x) for n, x in inputs.items()}, numbers
        )
        return {name: wg.asarray(x) for name, x in found.items()}

    lanes, want, left = zip(*_valid(lane_of))
    mapped = outer(wg.vmap(function, (axes,)))
    for _ in range(2):
        batch = {
            n: wg.array(first[n] if axis is None else _stacked([x[n] for x in lanes], axis))
            for n, axis in axes.items()
        }
        compared = _compare(mapped(batch), _stacked(want))
        _compare(batch, {n: x for n, x in _stacked(left).items() if is_written(n)}, "input")
    return compared


def _inexact(tree):
    return {key: x for key, x in tree.items() if x.dtype.kind in "fc"}


def _like(tree, lane):
    return {
        key: sample(lane, n, x.shape, x.dtype, "smooth") for n, (key, x) in enumerate(tree.items())
    }


def _dot(a, b):
    return sum(numpy.vdot(numpy.asarray(a[key]), b[key]).real for key in b)


def _size(tree):
    return max([1.0, *(float(abs(x).max(initial=0)) for x in tree.values())])


class Slopes:
    """The derivative of each variable along one direction, by finite differences on NumPy."""

    def __init__(self, program, lane):
        self.program, self.fixed = program, program.inputs(0)
        self.point = _inexact(program.inputs(lane))
        self.direction = _like(self.point, 100 + lane)
        self.values = self._at(0.0)
        self.weights = _like(self.values, 200)
        self.count = sum(x.size for x in self.values.values())
        if not any(self._measure(step) for step in STEPS) or self.scale > 1e9:
            raise Unspecified

    def _differences(self, step):
        """Return the central slope of each variable, and how much it bends within the step."""
        below, above = self._at(-step), self._at(step)
        return (
            {key: (above[key] - below[key]) / (2 * step) for key in self.values},
            {key: (above[key] - 2 * x + below[key]) / step for key, x in self.values.items()},
        )

    def _measure(self, step):
        """Find the slopes with one step, and return whether the line is smooth within it.

        Halving the step keeps the slope of a smooth line, and halves its bend. A kink or a jump
        breaks one of those rules by at least a third of the error that it causes, wherever it lies.
        """
        (self.slopes, bends), (near_slopes, near_bends) = map(self._differences, (step, step / 2))
        self.scale = max(_size(self.values), _size(self.slopes))
        limit = SLOPE_TOLERANCE * self.scale / 4
        return all(
            (abs(self.slopes[key] - near_slopes[key]) <= limit).all()
            and (abs(bends[key] - 2 * near_bends[key]) <= limit).all()
            for key in self.values
        )

    def _at(self, step):
        moved = {n: numpy.asarray(x + step * self.direction[n]) for n, x in self.point.items()}
        return _inexact(self.program.reference(self.fixed | moved, self.program.numbers(0))[0])

    def function(self, point):
        fixed = {n: wg.array(x) for n, x in self.fixed.items() if n not in point}
        lanes = {n: wg.array(x) for n, x in point.items() if not x.ndim}  # perhaps scalars
        found = self.program(fixed | point | lanes, self.program.numbers(0))
        return {key: wg.asarray(found[key]) for key in self.values}

    def loss(self, point):
        found = self.function(point)
        return sum(
            ((found[k] * w.conj()).real.sum() for k, w in self.weights.items()), point[-1][0] * 0
        )

    def check_tangents(self, values, tangents):
        for got, want, tolerance in (
            (values, self.values, 1e-11),
            (tangents, self.slopes, SLOPE_TOLERANCE),
        ):
            for key, x in want.items():
                numpy.testing.assert_allclose(
                    numpy.asarray(got[key]), x, 0, tolerance * self.scale, err_msg=key, strict=True
                )

    def check_gradient(self, gradient):
        got, want = _dot(gradient, self.direction), _dot(self.weights, self.slopes)
        assert abs(got - want) <= SLOPE_TOLERANCE * self.scale * (1 + self.count) ** 0.5, (
            f"the gradient gives the slope {got}, not {want}"
        )


def _jvp(program):
    want = Slopes(program, 0)
    want.check_tangents(*wg.jvp(want.function, (want.point,), (want.direction,)))
    return want.count


def _grad(program, transform=wg.grad):
    lanes = _valid(lambda lane: Slopes(program, lane))
    function = transform(lanes[0].loss)
    for want in lanes[:2]:
        want.check_gradient(function(want.point))
    return lanes[0].count


def _batched_grad(program, transform):
    lanes = _valid(lambda lane: Slopes(program, lane))
    found = transform(lanes[0].loss)(_stacked([want.point for want in lanes]))
    for lane, want in enumerate(lanes):
        want.check_gradient({n: numpy.asarray(x)[lane] for n, x in found.items()})
    return lanes[0].count


DERIVATIVES = {
    "jvp": _jvp,
    "grad": _grad,
    "jit-grad": lambda p: _grad(p, lambda f: wg.jit(wg.grad(f))),
    "grad-checkpoint": lambda p: _grad(p, lambda f: wg.grad(wg.checkpoint(f))),
    "jit-vmap-grad": lambda p: _batched_grad(p, lambda f: wg.jit(wg.vmap(wg.grad(f)))),
    "grad-vmap": lambda p: _batched_grad(p, lambda f: wg.grad(lambda x: wg.vmap(f)(x).sum())),
}
# Each runs a program in one mode, and returns how many elements of its variables were compared.
RUNNERS = {
    "plain": _plain,
    "jit": _jit,
    "jit-closure": lambda p: _jit(p, closes=True),
    "vmap": _vmap,
    "jit-vmap": lambda p: _vmap(p, wg.jit),
    **DERIVATIVES,
}


def run(case, keep_plans=False):
    """Run a case on both libraries, and return how many elements were compared.

    This raises `Unspecified`, `InvalidProgram`, or whatever shows a difference. With `keep_plans`,
    the engine stays as the last such run with the same options left it.
    """
    with quietly():
        stream, options = stream_of(), Options(case.fuse, case.reuse)
    max_weight = stream.max_weight
    if not keep_plans or stream.plans.options != options:
        stream.plans.configure(options)
    stream.max_weight = min(max_weight, SHORT_STREAM) if case.short_stream else max_weight
    compared = 0
    try:
        with quietly(under="ignore"), placements.placement(case.placement):
            for source in "\n".join(case.lines).split(NEXT):
                compared += RUNNERS[case.mode](Program(source))
                wg.synchronize()
    except ValueError as error:
        if "must be aligned" in str(error):  # a documented limit of `view`
            raise Unspecified from error
        raise
    finally:
        stream.max_weight = max_weight
        with contextlib.suppress(Exception):  # what a failed program left pending
            wg.synchronize()
        if not keep_plans:
            stream.plans.configure(Options())
    return compared


def describe(error):
    frames = traceback.extract_tb(error.__traceback__)
    place = "" if isinstance(error, AssertionError) else f" in {frames[-1].name}"
    return f"{type(error).__name__}{place}: {str(error).strip()}"


def difference(case):
    """Return what wgarray does wrong on a case, or None if no fault can be shown."""
    try:
        run(case)
    except (Unspecified, InvalidProgram):
        return None
    except Exception as error:
        return describe(error)
    return None


def check(source, **options):
    """Run a program that is given as text, as in the scripts that the fuzzer prints."""
    run(Case(tuple(source.strip().splitlines()), **options))
