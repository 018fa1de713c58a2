"""Loans: writes to `numpy.asarray(x)` and its kin reach `x`, until wgarray next writes `x`."""

import ctypes
import gc
import io
import pickle
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from faults.test_interrupts import sweep
from placements import PLACEMENTS, placement
from support import assert_same, counted

import wgarray as wg
from wgarray import _report
from wgarray._array import lending
from wgarray._placement import loans

LARGE = 1 << 20  # float32 elements, too many to be given a shadow before the device needs one


def computed(size):
    """Return the numbers from 1, which only the device has if they are many."""
    return wg.arange(size, dtype="float32") + 1


def through_address(x):
    address, _ = x.__array_interface__["data"]
    return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_float)), x.shape)


BORROWERS = {
    "asarray": np.asarray,
    "__array__": lambda x: x.__array__(),
    "data": lambda x: x.data,
    "interface": through_address,
    "ctypes": lambda x: x.ctypes.data_as(ctypes.POINTER(ctypes.c_float)),
    "dlpack": np.from_dlpack,
    "masked array": np.ma.masked_array,
    "subclass": lambda x: x.view(np.recarray),
    "frombuffer": lambda x: wg.frombuffer(x, "float32"),
    "asmatrix": lambda x: wg.asmatrix(x).flat,
}
if sys.version_info >= (3, 12):
    BORROWERS["memoryview"] = memoryview


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("size", [4, LARGE])
@pytest.mark.parametrize("borrow", BORROWERS.values(), ids=BORROWERS)
def test_every_write_to_a_loan_arrives(borrow, size, either, allow_fallback):
    x = computed(size)
    loan = borrow(x)
    for value in (7.0, 8.0):
        loan[1] = value
        assert (x * 2)[:3].tolist() == [2, 2 * value, 6]
    loan[2] = 9.0
    del loan
    assert (-x)[:3].tolist() == [-1, -8, -9]


WRITES = {
    "operator": lambda x: x.__iadd__(1),
    "element": lambda x: x.__setitem__(0, 2),
    "slice": lambda x: x.__setitem__(slice(None), x + 1),
    "view": lambda x: x[::-1].__iadd__(1),
    "out": lambda x: wg.add(x, 1, out=x),
    "fill": lambda x: x.fill(2),
    "at": lambda x: wg.add.at(x, [0], 1),
    "jit": wg.jit(lambda x: x.__iadd__(1)),
    "masked operand": lambda x: x.__iadd__(np.ma.ones(1, "float32")),
}


@pytest.mark.parametrize("size", [4, LARGE])
@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_write_by_wgarray_cuts_a_loan_loose(write, size, either):
    x = computed(size)
    before = np.asarray(x)
    write(x)
    assert before[0] == 1 and x[0] == 2
    before[0] = 5
    assert x[0] == 2 and not np.shares_memory(before, x)


def test_loans_share_memory_with_the_array_and_with_each_other(either):
    x = computed(LARGE).reshape(-1, 4)
    row, column = np.asarray(x[1]), np.asarray(x[:3, 2])
    assert np.shares_memory(row, column) and np.shares_memory(row, x)
    assert not np.shares_memory(row, x[0]) and not np.may_share_memory(np.array(x), x)
    row[2] = 0
    assert column.tolist() == [3, 0, 11] and np.asarray(x)[1, 2] == 0


def test_a_loan_has_the_layout_and_the_flags_of_its_array(either):
    x = wg.arange(12.0).reshape(3, 4)
    for view in (x.T, x[::-1, 1::2], wg.broadcast_to(x[0], (2, 4)), x[1, 2, ...]):
        loan = np.asarray(view)
        assert (loan.strides, loan.flags.writeable) == (view.strides, view.flags.writeable)
        assert_same(view, loan)


def test_copies_and_own_reads_lend_nothing(either):
    x = computed(LARGE)
    x.sum()
    np.array(x)[0], x.to_numpy()[0], np.from_dlpack(x, copy=True)[0] = 7, 7, 7
    assert (x + 0)[0] == 1
    with counted() as counts:
        repr(x), x.tolist(), x.tobytes(), bytes(x), x.to_numpy(), pickle.dumps(x)
        wg.save(io.BytesIO(), x)
        wg.testing.assert_array_equal(x, x)
        assert (x + 0)[0] == 1
    assert counts["uploads"] == 0


def test_a_small_view_is_lent_without_the_rest(either):
    x = computed(LARGE).reshape(-1, 4)
    wg.synchronize()
    with _report.recording() as ledger:
        np.asarray(x[5])[:2] = 0
        assert (x + 0)[5].tolist() == [0, 0, 23, 24]
    assert sum(cost.nbytes for cost in ledger.values()) < 1000


def test_a_loan_that_is_not_written_is_uploaded_at_most_once(either):
    x = computed(LARGE)
    loan = np.asarray(x)
    with counted() as counts, _report.recording() as ledger:
        for _ in range(5):
            x + 1
    checks = sum(cost.calls for (what, _), cost in ledger.items() if what == _report.LOAN)
    assert (counts["uploads"], checks) == (1, 5)
    del loan
    with _report.recording() as ledger:
        x + 1, x + 1
    assert not any(cost.calls for (what, _), cost in ledger.items() if what == _report.LOAN)


@pytest.mark.parametrize("part", [slice(None), slice(4)])
def test_old_snapshots_do_not_fill_the_device(part, monkeypatch):
    monkeypatch.setattr(loans, "KEPT_BYTES", 0)
    gc.collect()
    before, x, snapshots = wg.stats()["bytes_in_use"], computed(LARGE), []
    for _ in range(12):
        snapshots.append(np.asarray(x[part]))
        x = x + 1
        wg.synchronize()
    assert wg.stats()["bytes_in_use"] - before <= 4 * x.nbytes
    assert [snapshot[0] for snapshot in snapshots] == list(range(1, 13))


def fill_through_a_loan(row, number, step):
    loan = np.asarray(row)
    for start in range(0, len(loan), step):
        loan[start : start + step] = number


def test_threads_may_write_the_rows_that_they_borrow(either):
    x = wg.zeros((16, 1 << 14), "float32") + 0

    def fill(number):
        fill_through_a_loan(x[number], number, 64)

    threads = [threading.Thread(target=fill, args=(number,)) for number in range(16)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_same(x + 0, np.repeat(np.arange(16, dtype="float32"), 1 << 14).reshape(16, -1))


def test_transforms_see_what_was_written_to_a_loan():
    x = computed(4)
    loan, scaled = np.asarray(x), wg.jit(lambda y: x * y)
    for value in (7, 8):
        loan[0] = value
        assert scaled(x)[0] == value**2
        assert wg.grad(lambda y: (y * y).sum())(x)[0] == 2 * value


def test_an_array_under_a_transform_is_not_lent():
    constant = computed(4)

    def write(x):
        assert not hasattr(x, "__array_interface__")
        np.asarray(constant)[0] = 7

    with pytest.raises((ValueError, wg.TracingError)):
        wg.jit(write)(constant + 1)
    assert constant[0] == 1


def is_marked_as_a_copy(capsule):
    get = ctypes.pythonapi["PyCapsule_GetPointer"]
    get.restype, get.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]
    flags = get(capsule, b"dltensor_versioned") + 8 + 2 * ctypes.sizeof(ctypes.c_void_p)
    return bool(ctypes.c_uint64.from_address(flags).value & 2)


def test_dlpack_marks_a_copy_as_one():
    x = computed(4)
    exports = [(x, None), (x, True), (x[::-1], None), (x[0], None)]
    marks = [is_marked_as_a_copy(y.__dlpack__(max_version=(1, 0), copy=c)) for y, c in exports]
    assert marks == [False, True, True, True]
    with pytest.raises(BufferError):
        np.from_dlpack(x[::-1], copy=False)


def test_bytes_are_those_of_the_elements():
    for host in (np.arange(6, dtype="int16").reshape(2, 3).T, np.array(3), np.array(1.5)):
        assert bytes(wg.array(host)) == bytes(host)


VIEWS = [
    lambda a: a, lambda a: a.T, lambda a: a[1], lambda a: a[5], lambda a: a[:, 2],
    lambda a: a[::-3, :2], lambda a: a[3, 1:2], lambda a: a[1].view("int32"),
]  # fmt: skip


@pytest.mark.parametrize("where", PLACEMENTS)
def test_random_loans_act_as_views_that_a_write_cuts_loose(where, monkeypatch):
    monkeypatch.setattr(lending, "HOST_COPY_BYTES", 0)  # so that small views are lent alone
    monkeypatch.setattr(loans, "MAX_PARTS", 3)
    rng = np.random.default_rng(0)
    with placement(where):
        for _ in range(40):
            model = np.arange(48, dtype="float32").reshape(8, 6)
            x, pairs = wg.array(model) + 0, []
            for step in range(30):
                action, view = rng.integers(7), VIEWS[rng.integers(len(VIEWS))]
                if action < 2:
                    pairs.append((np.asarray(view(x)), view(model)))
                elif action == 2 and pairs:
                    for array in pairs[rng.integers(len(pairs))]:
                        array[..., -1] = 2**30 + 128 * step  # as bits too, no GPU flushes this
                elif action == 3 and pairs:
                    del pairs[rng.integers(len(pairs))]
                elif action == 4 and rng.integers(2):
                    if any(np.shares_memory(view(model), theirs) for _, theirs in pairs):
                        model = model.copy()
                    view(x)[...], view(model)[...] = 2**30 + 128 * step, 2**30 + 128 * step
                elif action == 5:
                    assert_same(view(x).copy(), view(model))
                elif action == 6:
                    assert_same(x + 0, model)
                assert all(np.array_equal(*pair) for pair in pairs)
            assert_same(x + 0, model)


def test_numpy_s_array_causes_no_upload_and_asarray_does_not_keep_the_array():
    x = computed(LARGE)
    with counted() as counts:
        np.array(x)
        x + 1
    assert counts["uploads"] == 0
    loan, reference = np.asarray(x), weakref.ref(x)
    del x
    loan.flags.writeable = False
    loan.flags.writeable = True
    assert reference() is None and loan[0] == 1


def test_an_array_is_no_dtype():
    with pytest.raises(TypeError, match="dtype from an array"):
        np.empty(2, wg.ones(2))


INTERRUPTED = {
    "lending more": lambda x: np.asarray(x[2:]),
    "lending another part": lambda x: np.asarray(x[1:3]),
    "an upload": lambda x: x + 1,
    "a write": lambda x: x[:1].fill(1),
}


@pytest.mark.parametrize("where", ["device", "thrifty"])
@pytest.mark.parametrize("part", [slice(None), slice(4)], ids=["whole", "part"])
@pytest.mark.parametrize("work", INTERRUPTED.values(), ids=INTERRUPTED)
def test_an_interrupt_loses_no_write_to_a_loan(work, part, where, monkeypatch):
    monkeypatch.setattr(lending, "HOST_COPY_BYTES", 0)

    def scenario():
        x, want = computed(64), np.arange(1, 65, dtype="float32")
        loan = np.asarray(x[part])
        loan[1] = want[1] = 7
        yield lambda: work(x)
        if work is not INTERRUPTED["a write"]:
            loan[2] = want[2] = 8
        assert_same(x + 0, want)
        x[:] = want[:] = 9
        assert_same(x + 0, want)
        assert loan[3] == 4

    with placement(where):
        assert sweep(scenario, 1) >= 7


@pytest.mark.parametrize("width", [4, LARGE // 8])
def test_a_write_to_other_elements_leaves_loans_attached(width, either):
    x, rows = computed(8 * width).reshape(8, -1), []
    for number in range(8):
        x[number] = x[number] * 0 + number
        rows.append(np.asarray(x[number]))
    for row in rows:
        row[0] += 10
    assert (x + 0)[:, :2].tolist() == [[number + 10, number] for number in range(8)]
    assert all(np.shares_memory(row, x) for row in rows)


LASTING = {
    "masked array": np.ma.masked_array,
    "matrix": lambda x: np.asarray(wg.asmatrix(x))[0],
    "subclass": lambda x: x.view(np.recarray),
    "buffer": lambda x: wg.ndarray(x.shape, x.dtype, x),
    "frombuffer": lambda x: wg.frombuffer(x, "float32"),
}


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("size", [4, LARGE])
@pytest.mark.parametrize("make", LASTING.values(), ids=LASTING)
def test_a_script_s_own_views_show_writes_both_ways(make, size, either, allow_fallback):
    x = computed(size)
    view = make(x)
    x += 1
    x[1:2] = 7
    view[2] = 8
    x[wg.array([3])] = 9
    assert view[:4].tolist() == (x + 0)[:4].tolist() == [2, 7, 8, 9]


def doubling(x):
    x *= 2


def doubling_by(x, factor):
    x *= factor
    return x.sum()


DOUBLINGS = {
    "jit": wg.jit(doubling),
    "jit of a closure": lambda x: wg.jit(lambda: doubling(x))(),
    "vmap": lambda x: wg.vmap(doubling)(x.reshape(2, -1)),
    "grad": lambda x: wg.grad(lambda factor: doubling_by(x, factor))(2.0),
    "jvp": lambda x: wg.jvp(lambda factor: doubling_by(x, factor), (2.0,), (1.0,)),
    "loop": lambda x: wg.fori_loop(0, 1, lambda i, carry: doubling(x) or carry, 0),
    "cond": lambda x: wg.cond(x[0] > 0, lambda: doubling(x), lambda: None),
    "beside a loan": lambda x: (np.asarray(x), doubling(x)),
}


@pytest.mark.parametrize("size", [4, LARGE])
@pytest.mark.parametrize("double", DOUBLINGS.values(), ids=DOUBLINGS)
def test_a_script_s_own_views_outlast_any_write(double, size, either):
    x = computed(size)
    view = np.ma.masked_array(x)
    double(x)
    assert view[:4].tolist() == [2, 4, 6, 8]
    view[1] = 5
    double(x)
    double(x)
    view[2] = 1
    assert view[:4].tolist() == (x + 0)[:4].tolist() == [8, 20, 1, 32]


def test_a_script_s_own_views_outlast_a_trace_that_fails(either):
    x = computed(4)
    view = np.ma.masked_array(x)
    with pytest.raises(ZeroDivisionError):
        wg.jit(lambda: doubling(x) or 1 / 0)()
    view[0] = 7
    assert view.tolist() == (x + 0).tolist() == [7, 2, 3, 4]


@pytest.mark.parametrize("size", [4, LARGE])
def test_a_write_to_a_view_that_a_transform_has_left_behind_raises(size, either):
    x = computed(size)
    view = np.ma.masked_array(x)
    with pytest.raises(wg.TracingError, match="write to the array itself"):
        wg.grad(lambda factor: (doubling_by(x, factor), view.fill(0))[0])(2.0)
    assert view[:2].tolist() == (x + 0)[:2].tolist() == [2, 4]


def copying_from(view):
    def step(x):
        x += 10
        x[0] = view[1]
        return x.sum()

    return step


STALE_READS = {
    "jit": lambda x, step: wg.jit(step)(x),
    "jit of a closure": lambda x, step: wg.jit(lambda: step(x))(),
    "a replay": lambda x, step: [*map(wg.jit(step), [x + 0, x])],
    "vmap": lambda x, step: wg.vmap(step)(x.reshape(2, -1)),
    "grad": lambda x, step: wg.grad(lambda factor: doubling_by(x, factor) + step(x))(2.0),
    "jvp": lambda x, step: wg.jvp(lambda factor: doubling_by(x, factor) + step(x), (2.0,), (1.0,)),
    "loop": lambda x, step: wg.fori_loop(0, 2, lambda i, carry: step(x), 0.0),
    "checkpoint": lambda x, step: wg.grad(wg.checkpoint(lambda factor: step(x) * factor))(2.0),
    "cond": lambda x, step: wg.jit(lambda y: wg.cond(y > 0, lambda: step(x), x.sum))(1.0),
}


@pytest.mark.parametrize("run", STALE_READS.values(), ids=STALE_READS)
def test_a_transform_may_not_read_the_view_of_an_array_that_it_writes(run, either):
    x = computed(4)
    with pytest.raises(wg.TracingError, match="would keep the old values"):
        run(x, copying_from(np.ma.masked_array(x)))


class Holder:
    __slots__ = ("__dict__", "slot")

    def __init__(self, **attributes):
        for name, value in attributes.items():
            setattr(self, name, value)


def held_by(holder):
    return holder.view


HIDING_PLACES = {
    "a helper's attribute": (lambda view: Holder(view=view), lambda x: held_by(x)),
    "a slot": (lambda view: Holder(slot=view), lambda x: x.slot),
    "getattr": (lambda view: Holder(view=view), lambda x: getattr(x, "VIEW".lower())),
    "a long list": (lambda view: [*(Holder() for _ in range(300)), view], lambda x: x[-1]),
    "a memoryview": (lambda view: memoryview(view.data), lambda x: x),
    "flat": (lambda view: view.flat, lambda x: x),
}


@pytest.mark.parametrize("hide, find", HIDING_PLACES.values(), ids=HIDING_PLACES)
def test_a_stale_view_is_found_wherever_the_function_keeps_it(hide, find):
    x = computed(4)
    place = hide(np.ma.masked_array(x))

    def step(*_):
        x[:] += 10
        return float(find(place)[1])

    for run in wg.jit(step), lambda: wg.fori_loop(0, 2, step, 0.0):
        with pytest.raises(wg.TracingError, match="would keep the old values"):
            run()


def test_a_stale_view_may_be_a_keyword_s_or_the_function_s_own():
    x, y = computed(4), computed(4)

    def own(factor):
        view = np.ma.masked_array(y)
        return doubling_by(y, factor) * view[1]

    with pytest.raises(wg.TracingError, match="would keep the old values"):
        wg.grad(own)(2.0)
    with pytest.raises(wg.TracingError, match="would keep the old values"):
        wg.jit(lambda of: doubling(x) or float(of.view[1]))(of=Holder(view=np.ma.masked_array(x)))


def test_a_write_that_the_view_shows_at_once_is_allowed(either):
    x = computed(4)
    view = np.ma.masked_array(x)

    def step(factor):
        view[2] = 5
        return copying_from(view)(x) * factor

    assert wg.grad(step)(2.0) == 12 + 12 + 15 + 14


def test_a_view_that_no_code_names_is_not_in_use(either):
    x = computed(4)
    state = Holder(x=x, unused=np.ma.masked_array(x))
    wg.jit(lambda: doubling(state.x))()
    assert state.unused.tolist() == [2, 4, 6, 8]


def test_a_transform_may_read_an_array_beside_its_view(either):
    x, y = computed(4), computed(4)
    view = np.ma.masked_array(x)

    def step(factor):
        y[:] = x * factor + view[1]
        return y.sum()

    assert wg.jit(step)(2.0) == wg.fori_loop(0, 1, lambda i, carry: step(carry), 2.0) == 28
    assert wg.grad(step)(2.0) == 10


def test_ctypeslib_takes_an_array():
    x = computed(4)
    np.ctypeslib.as_ctypes(x)[0] = 7
    assert x[0] == 7


def test_a_conversion_keeps_no_local_alive():
    import numpy

    other = computed(4)
    reference = weakref.ref(other)
    numpy.asarray(other), other.__array__()
    del other
    assert reference() is None


def test_threads_may_write_their_own_rows_both_ways(either):
    x = wg.zeros((16, 1 << 16), "float32") + 0

    def work(number):
        fill_through_a_loan(x[number], number, 256)
        x[number] *= 2

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(16)))
    assert_same(x + 0, np.repeat(np.arange(0, 32, 2, dtype="float32"), 1 << 16).reshape(16, -1))
