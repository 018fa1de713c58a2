"""The forms that shaders take for FXC give the same results as the usual ones, on any device."""

import numpy
import pytest
from support import assert_same, check, sample

import wgarray as wg
from wgarray._codegen.scalar.tracing import Var, counting, leave_if, otherwise, when
from wgarray._codegen.scalar.value import u32
from wgarray._codegen.shader import KernelBuffer, build
from wgarray._engine.plan_cache import PlanCache

pytestmark = pytest.mark.native_only

LANES = 8


@pytest.fixture(autouse=True)
def target(stream, monkeypatch):
    found = stream.target._replace(through_fxc=True, int64=False, float64=False)
    monkeypatch.setattr(stream, "target", found)
    monkeypatch.setattr(stream, "plans", PlanCache(found, stream.runtime))
    return found


@pytest.fixture
def run(stream, target):
    """Return a function that runs a kernel in place on rows that have a column for each lane."""

    def launch(kernel, rows):
        text = build(target, [KernelBuffer(rows.dtype, "write", 1)], kernel, LANES).text
        found = stream.run_locked(stream.runtime.probe, text, rows.tobytes())
        return numpy.frombuffer(found, rows.dtype).reshape(rows.shape), text

    return launch


def test_loops_that_are_empty_or_step_past_their_ends(run):
    def kernel(shader):
        start, stop, step = (shader.load(0, shader.lane + k * LANES) for k in range(3))
        total = Var(u32(0))
        with counting(start, stop, step) as i:
            total.set(total.get() + i + 1)
        shader.store(0, shader.lane, total.get())

    ranges = [(0, 0, 1), (5, 2, 1), (0, 1, 1), (0, 9, 3), (0, 10, 3), (3, 4, 256), (7, 7, 2)]
    ranges.append((2**31 - 2, 2**31 + 1, 1))
    found, _ = run(kernel, numpy.array(ranges, "uint32").T.copy())
    assert found[0].tolist() == [sum(i + 1 for i in range(*x)) % 2**32 for x in ranges]


def test_constant_shifts_of_pairs(run):
    counts = [1, 31, 32, 33, 63]

    def kernel(shader):
        x = shader.load(0, shader.lane)
        for row, y in enumerate([x << n for n in counts] + [x >> n for n in counts]):
            shader.store(0, shader.lane + row * LANES, y)

    x = numpy.random.default_rng(0).integers(0, 2**64, LANES, "uint64")
    found, _ = run(kernel, numpy.tile(x, (10, 1)))
    assert numpy.array_equal(found, [x << n for n in counts] + [x >> n for n in counts])


def test_variables_whose_values_wait_are_right_at_every_branch(run):
    def kernel(shader):
        x, totals = shader.load(0, shader.lane), [Var(shader.load(0, u32(k))) for k in range(4)]
        with counting(u32(0), u32(5)) as turn:
            for total in totals:
                total.set(total.get() * x + total.get())
            totals[0].set(-totals[0].get() * totals[1].get())
            totals[3].set(x)  # this replaces one that waits
            leave_if(turn == shader.lane)
            with when(turn < 2):
                totals[1].set(totals[1].get() * x)
            with otherwise():
                totals[1].set(totals[2].get())
            totals[2].set(totals[2].get() + x)
        for row, total in enumerate(totals, 1):
            shader.store(0, shader.lane + row * LANES, total.get())

    def expected(lane, x):
        totals = rows[0, :4].copy()
        for turn in range(5):
            totals = totals * x + totals
            totals[0], totals[3] = -totals[0] * totals[1], x
            if turn == lane:
                break
            totals[1] = totals[1] * x if turn < 2 else totals[2]
            totals[2] += x
        return totals

    rows = sample((5, LANES), "float64")
    found, text = run(kernel, rows)
    assert numpy.array_equal(found[1:].T, [expected(*x) for x in enumerate(rows[0])])
    assert text.count("= softfloat_multiply") == 2


def test_a_long_formula_has_numpys_bits():
    x = numpy.append(sample(60, "float64"), [0, -0.0, numpy.inf, numpy.nan, 5e-324])
    with numpy.errstate(all="ignore"):
        check(lambda np, x: np.sqrt(x * x + 2) / (x * 3 - 1) * -x + x * x * x - x / 7, x)


def test_a_function_whose_operations_share_a_loop():
    check(lambda np, x: np.exp(x), 9 * sample(65, "float64"), rtol=2**-51)


def test_loops_around_barriers():
    a = sample((9, 9))
    a = a @ a.T + 9 * numpy.eye(9, dtype="float32")
    assert_same(wg.linalg.cholesky(wg.array(a)), numpy.linalg.cholesky(a), scaled_atol=1e-6)


@pytest.mark.thorough
def test_rotations_that_are_found_ahead_of_their_branches():
    a = sample((9, 9), "float64")
    a[:, 4] = 0  # its cosines are NaN, and must not be used
    assert_same(wg.linalg.svdvals(wg.array(a)), numpy.linalg.svdvals(a), scaled_atol=1e-14)
