"""Counting the traces of `jit`, and checking that it follows changes around a function."""

import wgarray as wg


def compiled(f):
    traces = []
    return wg.jit(lambda: traces.append(0) or f(wg.ones(1, "f4"))), traces


def assert_follows(f, *changes):
    """Assert that each change alters the result of `f` under jit, as it does without."""
    jitted, traces = compiled(f)
    before = jitted().tolist()
    for change in changes:
        change()
        found = jitted().tolist()
        assert before != found == f(wg.ones(1, "f4")).tolist()
        before = found
    jitted()
    count = len(traces)
    assert jitted().tolist() == before and len(traces) == count


def setter(owner, name, value):
    return lambda: setattr(owner, name, value)
