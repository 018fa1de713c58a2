"""Loops over changing shapes get their plans from formulas, which give what the planner would."""

import math
import random

import fuzz
import numpy
import pytest
from fuzz import changing_shapes
from support import assert_same, counted, sample, use_own_plans

import wgarray as wg
from wgarray._codegen.step import ceil_div
from wgarray._codegen.target import Target
from wgarray._engine import plan_cache
from wgarray._engine.plan import make_plan
from wgarray._engine.program import Options, Program
from wgarray._engine.resizing import formulas
from wgarray._engine.resizing.outlines import Outline
from wgarray._engine.resizing.passes import find_cuts
from wgarray._primitives.reduce import UNROLLED_OUTPUTS
from wgarray._sizes import SizeTape, called_afresh


@called_afresh
def halves(n):
    return ("even", n // 2) if n % 4 else ("round", n // 2 if n > 8 else n)


FUNCTIONS = {
    "arithmetic": lambda a, b: (a * b + 0, 1 * a - b, 0 - a, divmod(a, b), divmod(50, a), a / b),
    "bits": lambda a, b: (1 << (a - 1).bit_length(), a << 2, 99 >> b % 4, abs(a - b), a * 0),
    "branches": lambda a, b: (max(a, b), a % 3 or b, math.prod(sorted([a, 7, b])[1:])),
    "conversions": lambda a, b: (len(range(a)), f"{b % 5}", int(b / 4), math.ceil(a / 3)),
    "keys": lambda a, b: (len({a, b, a - 3, 0, 1}), {(b,): a}.get((2 * a,), b)),
    "counts": lambda a, b: (
        ceil_div(a, b) * a,
        len({ceil_div(a, 9), ceil_div(b, 9) + 1, a}),
        a // b,
    ),
    "calls": lambda a, b: (halves(a), b),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_tape_gives_the_function_s_answer_or_none(name):
    function, pairs = FUNCTIONS[name], [(a, b) for a in range(2, 20) for b in range(2, 30)]
    answers = 0
    for pair in pairs[::13]:
        tape = SizeTape((0, 1))
        formula = tape.function("ab", function(*map(tape.variable, "ab", pair)))
        assert formula(*pair) == function(*pair)
        found = {other: formula(*other) for other in pairs}
        assert all(x is None or x == function(*other) for other, x in found.items())
        answers += sum(x is not None for x in found.values()) - 1
    assert answers or name == "conversions"


def test_a_cache_gives_no_size_to_other_code():
    cache = {}
    for size in (SizeTape((0, 1)).variable("a", 5), SizeTape((0, 1)).variable("a", 5), 5):
        assert cache.setdefault((size, 1), size) is size


def substitute(np, a, x):
    for i in range(len(x)):
        x[i] = (x[i] - a[i, :i] @ x[:i]) // (a[i, i] | 1)
    return x


def eliminate(np, a, x):
    for i in range(len(x) - 1):
        a[i + 1 :, i + 1 :] -= np.outer(a[i + 1 :, i], a[i, i + 1 :])
    return a


def add_up(np, a, x):
    return sum(x[:i].max() for i in range(1, len(x)))


def read_each_pass(np, a, x):
    return np.array([int(x[:i].max()) for i in range(1, len(x))])


@pytest.mark.parametrize(
    "loop, dispatches", [(substitute, 2), (eliminate, 1), (add_up, 2), (read_each_pass, 1)]
)
def test_a_loop_is_planned_a_few_times_and_then_never(loop, dispatches, stream, monkeypatch):
    use_own_plans(stream, monkeypatch)
    a, x = sample((300, 300), "int32"), sample(300, "int32")
    plans, counts = stream.plans, []
    for _ in range(2):
        plans._variants.clear()
        made, ours = plans.made, (wg.array(a), wg.array(x))
        with counted() as work, numpy.errstate(all="ignore"):
            assert_same(loop(wg, *ours), loop(numpy, a.copy(), x.copy()))
        counts.append((plans.made - made, work["compiles"]))
        assert work["dispatches"] <= dispatches * 300 + 2
    assert counts[0][0] <= 30 and counts[1][0] <= 15 and counts[1][1] == 0
    assert 0 < plans.formulas.made <= 6 and not plans.formulas.refused


@pytest.mark.native_only
def test_attention_over_a_growing_cache_needs_few_plans(stream):
    keys, queries = wg.array(sample((4, 200, 16))), wg.array(sample((4, 8, 16)))
    with changing_shapes.checked_formulas(stream) as plans:
        for length in range(40, 200):
            scores = queries @ keys[:, :length].transpose(0, 2, 1)
            weights = scores - scores.max(-1, keepdims=True)
            wg.synchronize()
    assert weights.shape == (4, 8, 199) and plans.made <= 40 and not plans.formulas.refused


def test_a_formula_declines_sizes_at_which_an_operation_has_fewer_words(stream):
    """Only an unrolled reduction has a scalar."""
    x = sample((UNROLLED_OUTPUTS + 10, 3), "int32")
    with changing_shapes.checked_formulas(stream) as plans:
        ours = wg.array(x)
        for rows in range(len(x) - 1, UNROLLED_OUTPUTS - 3, -1):
            found, wanted = ((a[1 : rows + 1] ^ a[:rows]).max(1) for a in (ours, x))
            assert_same(found, wanted)
    assert plans.formulas.made and not plans.formulas.refused


def test_loops_of_fixed_shapes_and_short_series_of_shapes_are_planned_whole(stream):
    x = wg.ones(40, "int32")
    for _ in range(20):
        for length in range(30, 36):
            x[:length] += 1
    assert find_cuts(Program(stream.nodes, ())) == []
    for length in range(10, 30):
        x[:length] += 1
    assert len(find_cuts(Program(stream.nodes, ()))) >= 19
    del x


def test_a_large_running_total_stays_fused(stream):
    x, total = wg.ones(40, "int32"), wg.zeros(1 << 19, "int32")
    for length in range(10, 30):
        total = total + x[:length].max()
    assert find_cuts(Program(stream.nodes, ())) == []
    del total


def test_a_bad_index_in_one_pass_spoils_only_that_pass(stream, monkeypatch):
    use_own_plans(stream, monkeypatch)
    x, index = wg.arange(60, dtype="int32"), wg.full(60, 20, "int32") | wg.zeros(60, "int32")
    found = {length: x[:length][index[:length]] for length in range(50, 15, -1)}
    for length, picked in found.items():
        if length > 20:
            assert picked.tolist() == [20] * length
        else:
            with pytest.raises(IndexError, match="out of bounds"):
                picked.tolist()
    assert stream.plans.formulas.made


def test_a_formula_that_differs_from_the_planner_is_dropped(stream, monkeypatch):
    use_own_plans(stream, monkeypatch)
    monkeypatch.setattr(formulas, "make_formula", lambda *_: lambda *_: "another plan")
    x = sample(200, "int32")
    assert_same(read_each_pass(wg, None, wg.array(x)), read_each_pass(numpy, None, x))
    assert 0 < stream.plans.formulas.refused <= 5  # each wait is twice as long


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(n, marks=pytest.mark.slow) for n in range(4, 10))]
)
@pytest.mark.native_only
def test_random_loop(seed):
    assert changing_shapes.check(changing_shapes.generate(seed, ("int32", "float32"))) == 0


@pytest.mark.native_only
@pytest.mark.parametrize("seed", range(4))
def test_any_program_may_be_cut_anywhere(seed, stream, monkeypatch):
    def random_cuts(program):
        return [n for n in range(1, len(program.nodes)) if rng.random() < 0.3]

    rng = random.Random(seed)
    use_own_plans(stream, monkeypatch)
    monkeypatch.setattr(plan_cache, "find_cuts", random_cuts)
    monkeypatch.setattr(formulas, "FORMULA_COST", 1)
    fuzz.assert_agrees(fuzz.generate(seed, mode="plain"))
    assert stream.plans.formulas.made


LARGE_WORK = {
    "product": lambda a, m, n: a[:m, :n] @ a[:n, 1:m],
    "deep product": lambda a, m, n: a[:70, : m * 2] @ a[: m * 2, :50],
    "rows": lambda a, m, n: a[:m, :n] - a[:m, :n].max(1, keepdims=True),
    "columns": lambda a, m, n: (a[:m, :n].T + a[:n, :m]).argmax(0),
    "scan": lambda a, m, n: a.ravel()[: m * n].cumsum(),
    "shift": lambda a, m, n: wg.add(a[1:m, :n], a[: m - 1, m : m + n], out=a[1:m, :n]),
}


@pytest.mark.native_only
@pytest.mark.parametrize("name", LARGE_WORK)
def test_formulas_of_large_work_give_the_planner_s_plans(name, stream):
    """Nothing is run, so the sizes can be those at which kernels split and join their work."""
    rng, target, known, hits = random.Random(0), Target(), {}, 0
    for _ in range(60):
        dtype = "float64" if name == "product" and rng.random() < 0.3 else "float32"
        sizes = rng.randrange(900, 1300), rng.randrange(600, 1100)
        result = LARGE_WORK[name](wg.empty((2700, 2700), dtype), *sizes)
        program = Program(stream.nodes, ())
        outline, words = Outline(program.nodes, program.kept), program.words.tolist()
        plan = make_plan(program, target, Options(), 1e9)
        found = [f(outline.sizes, words, 1e9) for f in known.setdefault(outline.key, [])]
        assert all(x in (None, plan) for x in found)
        hits += plan in found
        if plan not in found:
            known[outline.key].append(formulas.make_formula(outline, words, target, Options(), 1e9))
        del result
        stream.nodes.clear()
        stream.weight = 0
    assert hits >= 30
