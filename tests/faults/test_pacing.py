"""Long work is split, so that a desktop's watchdog never resets the GPU."""

import numpy
import pytest
from support import assert_same, counted, sample, use_own_plans

import wgarray as wg
from wgarray._runtime import pacing
from wgarray._runtime.interface import Command, Pipeline
from wgarray._runtime.pacing import MAX_SUBMISSION_SECONDS

WORK = {
    "elementwise": lambda a: a * 3 + a.T,
    "in place": lambda a: a.copy().__iadd__(a[::-1]),
    "product": lambda a: a @ a,
    "reduction": lambda a: (a[:, None, :40] * a[None, :, :40]).sum(2),
    "scan": lambda a: a.cumsum(1),
    "sort": lambda a: wg.sort(a.ravel()),
    "scatter": lambda a: wg.bincount(abs(a * 9).astype("i4").ravel()),
    "fft": lambda a: wg.fft.fft(a),
    "solve": lambda a: wg.linalg.solve(a[:80, :80], a[:80]),
    "attention": lambda a: wg.nn.functional.scaled_dot_product_attention(
        *[a.reshape(8, -1, 32)] * 3
    ),
}


@pytest.fixture
def slow_device(stream, monkeypatch):
    """Return a function that makes all work look long.

    It returns a list, which gains the estimated seconds of each submission.
    """
    queue = stream.runtime.queue
    submit, seconds = queue.driver.submit, []

    def noting(pending, count, copies):
        seconds.append(sum(command.seconds for command in pending[:count]))
        return submit(pending, count, copies)

    def slow_down():
        monkeypatch.setattr(queue.pace, "rate", 4e6)
        monkeypatch.setattr(queue.pace, "learn", lambda *_: None)
        monkeypatch.setattr(queue.driver, "submit", noting)
        use_own_plans(stream, monkeypatch)
        return seconds

    return slow_down


@pytest.mark.thorough
@pytest.mark.parametrize("name", WORK)
def test_parts_give_the_same_bits(name, slow_device):
    a = wg.array(sample((256, 256)))
    with counted() as whole:
        want = numpy.asarray(WORK[name](a))
    slow_device()
    with counted() as parts:
        assert_same(WORK[name](a), want)
    assert parts["submits"] > whole["submits"] and parts["dispatches"] == whole["dispatches"]


def test_no_submission_is_long(slow_device):
    x, seconds = wg.array(sample(300_000)), slow_device()
    small = [x[:5000] * n for n in range(40)]
    assert_same([x * 2, small[-1]], [sample(300_000) * 2, sample(300_000)[:5000] * 39])
    assert max(seconds) <= MAX_SUBMISSION_SECONDS < sum(seconds) / 10


def test_submissions_on_metal_are_ten_times_shorter(slow_device, stream, monkeypatch):
    monkeypatch.setattr(stream.runtime.queue, "pace", pacing.Pace("integrated", "Metal"))
    x, seconds = wg.array(sample(300_000)), slow_device()
    # On other backends, the shorter array is done in one part.
    for size in 300_000, 12_000:
        assert_same(x[:size] * 2, sample(300_000)[:size] * 2)
        assert max(seconds) <= 0.05 < sum(seconds) / 2
        seconds.clear()


def test_a_profile_shows_the_parts_as_one_dispatch(slow_device):
    x = wg.array(sample(300_000))
    slow_device()
    with wg.profile() as found:
        y = x * 2
    assert len(found.dispatches) == 1 and y[0] == 2 * x[0]


def test_parts_cover_each_workgroup_once():
    class Handle:
        pass

    pipeline, pace = Pipeline(Handle(), None, True, True), pacing.Pace("discrete", "Vulkan")
    for x, y, seconds in ((1000, 1, 3.0), (65535, 3, 0.8), (65535, 3, 40.0), (2, 1, 99.0)):
        waiting, done = [Command(pipeline, None, bytes(8), x, y, 1, seconds)], 0
        while waiting:
            if not pace.fitting(waiting[:1]):
                waiting[:1] = pace.split(waiting[0])
            part = waiting.pop(0)
            assert pacing.first_group(part) == done
            done += part.x * part.y
        assert done == x * y
