"""An error that a kernel finds belongs to the values that depend on it, and to no others."""

import collections
import contextlib
import io
import logging
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy
import pytest
from fuzz import bad_indices
from placements import PLACEMENTS, placement
from support import counted

import wgarray as wg
from wgarray import nn
from wgarray._array.index_bounds import known_facts
from wgarray._engine import late_errors


@pytest.fixture(autouse=True)
def leave_no_error():
    yield
    with contextlib.suppress(IndexError, ValueError):
        wg.synchronize()


def index(*values):
    """Return an index whose values only the device knows."""
    return wg.array(values, "i4") + 0


def bad(size=3):
    return wg.ones((4, size), "f4")[index(0, 4)]


def in_another_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


READS = [
    repr, numpy.asarray, numpy.array, pickle.dumps, bytes,
    lambda y: y.tolist(), lambda y: float(y[0, 0]), lambda y: bool((y > 0).any()),
    lambda y: len(y[y > 0]), lambda y: float(y[y > 0].sum()),
    lambda y: wg.save(io.BytesIO(), y), lambda y: numpy.from_dlpack(y),
    lambda y: in_another_thread(y.tolist), lambda y: numpy.arange(9)[y.argmax()],
]  # fmt: skip


@pytest.mark.parametrize("size", [3, 20_000])
def test_every_read_raises_again(size):
    y, good = bad(size), wg.ones(3, "f4") + 1
    for read in READS:
        with pytest.raises(IndexError, match=r'test_late_errors.py", line \d+'):
            read(y)
        assert good.tolist() == [2, 2, 2]


def test_an_error_that_logging_swallows_is_raised_again(capsys):
    y = bad()
    logging.StreamHandler(io.StringIO()).emit(logging.makeLogRecord({"msg": y}))
    assert "IndexError" in capsys.readouterr().err
    with pytest.raises(IndexError):
        y.tolist()


def test_other_values_are_read_as_usual():
    class Rows:
        def __getitem__(self, row):
            return float(wg.arange(3, dtype="f4")[row] * 2)

    y = bad()
    assert list(Rows()) == [0, 2, 4]
    assert in_another_thread(lambda: (wg.synchronize(), float(wg.ones(5, "f4").sum()))[1]) == 5
    with pytest.raises(IndexError):
        y.tolist()


def test_each_run_of_one_line_has_its_own_outcome():
    x, pick = wg.arange(4, dtype="f4"), wg.jit(lambda x, i: x[i])
    for gather in (pick, pick.__wrapped__):
        found = [gather(x, index(n % 5, 0)) for n in range(80)]
        for n, y in enumerate(found):
            with pytest.raises(IndexError) if n % 5 == 4 else contextlib.nullcontext():
                assert y.tolist() == [n % 5, 0]


def test_each_value_has_its_own_error():
    y, z = bad(), wg.jit(wg.linalg.inv)(wg.zeros((2, 2), "f4"))
    for x, kind in [(z, wg.linalg.LinAlgError), (y, IndexError)] * 2:
        with pytest.raises(kind):
            x.tolist()


def test_checks_cost_no_read_back():
    x, total = wg.arange(4, dtype="f4"), 0
    with counted() as counts:
        for n in range(100):
            total += x[index(n % 4)]
            wg.flush()
        assert total.item() == 150
    assert counts["downloads"] == 1


def test_a_long_run_that_reads_nothing_keeps_its_errors_apart(monkeypatch):
    monkeypatch.setattr(late_errors, "ROUND_BITS", 8)
    x, add = wg.arange(4, dtype="f4"), wg.jit(lambda total, i: total + x[i])
    totals = [wg.zeros(1, "f4")]
    for n in range(50):
        totals.append(add(totals[-1], index(9 if n == 20 else 1)))
    assert len(totals[-1]._storage.node.stream.late_errors._round.checks) <= 8
    assert totals[20].item() == 20
    for total in totals[21:]:
        with pytest.raises(IndexError):
            total.item()


def test_synchronize_raises_an_error_that_nothing_else_has():
    y = bad()
    assert wg.ones(3, "f4").sum() == 3
    with pytest.raises(IndexError):
        wg.synchronize()
    wg.synchronize()
    with pytest.raises(IndexError):
        y.tolist()


def test_a_kernel_passes_an_error_on():
    first = wg.kernel("""
        @group(0) @binding(0) var<storage, read> x: array<f32>;
        @group(0) @binding(1) var<storage, read_write> y: array<f32>;
        @compute @workgroup_size(1) fn main() { y[0] = x[0]; }
    """)
    y, z = (first(x, outputs=[((1,), "f4")], workgroups=1)[0] for x in (bad(), wg.ones(1, "f4")))
    assert z.item() == 1
    with pytest.raises(IndexError):
        y.item()


@pytest.mark.parametrize("wrap", [lambda f: f, wg.jit], ids=["eager", "jit"])
def test_a_step_on_a_bad_label_leaves_no_plausible_weights(wrap, either, tmp_path):
    model, x = nn.Linear(2, 3), wg.ones((2, 2), "f4")
    optimizer = nn.optim.SGD(model, lr=0.1)

    @wrap
    def step(labels):
        optimizer.step(wg.grad(lambda m: nn.functional.cross_entropy(m(x), labels))(model))

    nn.save(model, tmp_path / "good.safetensors")
    before = model.weight.tolist()
    for _ in range(2):
        step(wg.jit(lambda: index(0, 3))())
    for read in (model.weight.tolist, model.bias.tolist, lambda: nn.save(model, tmp_path / "bad")):
        with pytest.raises(IndexError):
            read()
    model.load_state_dict(nn.load(tmp_path / "good.safetensors"))
    assert model.weight.tolist() == before
    step(index(0, 2))
    assert model.weight.tolist() != before


def placed(x):
    wg.place(x, x > 0, [])
    return x


CHECKED = {
    "solve": lambda x: wg.linalg.solve(wg.diag(x), x),
    "its slope": wg.grad(lambda x: wg.linalg.solve(wg.diag(x), wg.ones_like(x)).sum()),
    "cholesky": lambda x: wg.linalg.cholesky(wg.diag(x)),
    "quantile": lambda x: wg.quantile(x, x),
    "weighted quantile": lambda x: wg.quantile(x, 0.5, weights=x, method="inverted_cdf"),
    "cov": lambda x: wg.cov(x, aweights=x),
    "histogram": lambda x: wg.histogram(x, x[::-1])[0],
    "chkfinite": lambda x: wg.asarray_chkfinite(1 / x),
    "choose": lambda x: wg.choose(x.astype("i4"), [x, x]),
    "unravel_index": lambda x: wg.unravel_index(x.astype("i4"), (1, 2))[0],
    "searchsorted": lambda x: wg.searchsorted(x, x, sorter=x.astype("i4")),
    "place": lambda x: placed(x.copy()),
    "normal": lambda x: wg.random.device_rng(0).normal(0, x),
    "integers": lambda x: wg.random.device_rng(0).integers(x.astype("i4"), 1),
    "choice": lambda x: wg.random.device_rng(0).choice(3, 2, p=x),
}


@pytest.mark.slow
@pytest.mark.parametrize("function", CHECKED.values(), ids=CHECKED)
def test_a_traced_check_belongs_to_its_function_s_result(function):
    x = wg.array([-1, 0, 2], "f4")
    found, other = wg.jit(lambda x: (function(x), x * 2))(x)
    assert other.tolist() == [-2, 0, 4] and x.tolist() == [-1, 0, 2]
    for _ in range(2):
        with pytest.raises(ValueError, match="test_late_errors"):
            found.tolist()


@pytest.mark.parametrize("where", PLACEMENTS)
def test_just_the_values_that_depend_on_a_bad_index_raise(where):
    with placement(where):
        runs = [bad_indices.run(seed, may_raise_early=where != "device") for seed in range(2)]
    tally = sum(runs, collections.Counter())
    assert tally["read"] > 10 and (tally["raised"] > 10 or where != "device")


def test_an_error_is_late_whatever_an_equal_upload_was_used_for():
    x = wg.ones(4, "f4")
    for _ in range(2):
        found = x[index(3, 41)]
        with pytest.raises(IndexError, match="line"):
            found.tolist()
        with pytest.raises(IndexError, match="index 41"):
            x[wg.array([3, 41], "i4")]


@pytest.mark.parametrize("derive", [lambda i: i + 1, lambda i: wg.take_along_axis(i, i, 0)])
def test_an_index_made_from_a_small_upload_needs_no_check_at_its_first_use(derive, stream):
    stream.constants.clear()
    assert known_facts(derive(wg.array([2, 0, 1], "i4"))).is_within(4)


def test_a_pool_of_processes_reports_an_argument_that_has_an_error():
    """Its queue would take an IndexError for its own, and drop the task."""
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    try:
        error = pool.submit(len, [bad()]).exception(60)
        assert isinstance(error, pickle.PicklingError) and "out of bounds" in str(error)
        assert pool.submit(len, [1]).result(60) == 1
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
