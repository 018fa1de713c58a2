"""Work that traced code hands to another thread is right or refused, and other threads go on."""

import contextlib
import contextvars
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import wgarray as wg

pytestmark = pytest.mark.native_only

WAYS = {
    "jit": wg.jit,
    "scan": lambda f: lambda x: wg.scan(lambda y, _: (f(y), None), x, None, length=1)[0],
    "cond": lambda f: wg.jit(lambda x: wg.cond(x.sum() > 0, f, f, x)),
    "checkpoint": lambda f: wg.grad(lambda x: wg.checkpoint(lambda y: f(y * 1))(x).sum()),
}


@pytest.fixture
def pool():
    with ThreadPoolExecutor(2) as found:
        yield found


@pytest.fixture(params=WAYS)
def way(request):
    return WAYS[request.param]


def in_thread(work):
    """Run some work in a new thread that swallows its errors."""

    def quietly():
        with contextlib.suppress(wg.TracingError):
            work()

    thread = threading.Thread(target=quietly)
    thread.start()
    thread.join()


def assert_refused(way, f):
    with pytest.raises(
        wg.TracingError, match=r"another thread.*threads\.py\", line.*calling thread"
    ):
        way(f)(wg.ones(3))


def test_a_pool_s_work_on_traced_arrays_is_refused(way, pool):
    assert_refused(way, lambda x: sum(pool.map(lambda k: x * k, [1, 2])))
    assert_refused(way, lambda x: pool.submit(x.copy).result())
    assert_refused(way, lambda x: pool.submit(contextvars.copy_context().run, lambda: -x).result())


@pytest.mark.parametrize("key", [0, ...])
def test_a_thread_s_write_is_refused_even_if_it_swallows_the_error(way, key):
    outside = wg.zeros(3)

    def to_local(x):
        out = wg.zeros(3)
        in_thread(lambda: out.__setitem__(key, wg.ones(3)[key]))
        return out + x

    assert_refused(way, to_local)
    assert_refused(way, lambda x: in_thread(lambda: outside.__setitem__(key, x[key])) or x)
    assert not outside.any()


def test_a_pool_s_work_on_closed_over_arrays_is_right(way, pool):
    weights = wg.ones(3)
    f = way(lambda x: x * pool.submit(lambda: weights * 2).result())
    for value in (1, 5):
        weights[...] = value
        assert f(wg.ones(3)).tolist() == [2 * value] * 3


def test_a_pool_s_work_on_the_argument_of_a_checkpoint_has_its_gradient(pool):
    f = wg.checkpoint(lambda x: sum(pool.map(lambda k: (x * k).sum(), [1, 2])))
    assert wg.grad(f)(wg.ones(3)).tolist() == [3] * 3


def test_a_thread_may_not_write_what_jit_has_read():
    weights = wg.ones(3)

    def f(x):
        x = x * weights
        in_thread(lambda: weights.__imul__(2))
        return x

    assert_refused(wg.jit, f)


def test_threads_make_their_first_calls_at_once(pool):
    total, is_tracing = wg.zeros(3), threading.Event()

    @wg.jit
    def bump():
        total[...] += 1
        is_tracing.set()
        time.sleep(0.05)  # the other thread calls meanwhile

    first = pool.submit(bump)
    assert is_tracing.wait(60)
    bump(), first.result()
    assert total.tolist() == [2] * 3


def test_an_unrelated_thread_uses_the_same_weights_meanwhile(way, pool):
    weights, inside, done = wg.full(3, 2.0), threading.Event(), threading.Event()

    def unrelated():
        try:
            assert inside.wait(60)
            return (weights * 3).tolist(), wg.jit(lambda x: x * weights)(wg.ones(3)).tolist()
        finally:
            done.set()

    def f(x):
        x = x * weights
        inside.set()
        assert done.wait(60)
        return x

    other = pool.submit(unrelated)
    assert way(f)(wg.ones(3)).tolist() == [2] * 3
    assert other.result() == ([6] * 3, [2] * 3)


LOOPS = {
    "scan": lambda f: wg.scan(lambda x, _: (f(x), None), wg.ones(3), length=2),
    "while_loop": lambda f: wg.while_loop(lambda x: x[0] < 3, f, wg.ones(3)),
    "jit": lambda f: wg.jit(lambda: wg.fori_loop(0, 2, lambda _, x: f(x), wg.ones(3)))(),
}


@pytest.mark.parametrize("is_placed", [False, True])
@pytest.mark.parametrize("loop", LOOPS.values(), ids=LOOPS)
def test_a_loop_may_not_share_writes_with_a_thread(loop, pool, is_placed, request):
    if is_placed:
        request.getfixturevalue("auto")
    state = {"count": wg.ones(3)}

    def thread_writes(x):
        in_thread(lambda: state["count"].__iadd__(1))
        return x + 1

    def thread_reads(x):
        x = x + pool.submit(lambda: state["count"] * 2).result()
        state["count"] += 1
        return x

    for body in (thread_writes, thread_reads):
        with pytest.raises(wg.TracingError, match=r"another thread.*threads\.py.*calling thread"):
            loop(body)
