"""Random programs with some bad indices, in which just the values that depend on one must raise.

Run `python -m tests.fuzz.bad_indices FIRST COUNT` for more seeds than the test has.
"""

import collections
import contextlib
import os
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy

import wgarray as wg

SHAPE = (4, 4)


def _apart(a, b, i):
    return a[i] + 1, b * 2


def _update(a, b, i):
    a[1] = b[i][0]


def _scanned(np, a, b, i):
    if np is numpy:
        return a + b[:, i].sum(0)
    return wg.scan(lambda total, row: (total + row[i], None), a, b)[0]


def _slope(np, a, i):
    if np is wg:
        return wg.grad(lambda x: (x[i] * x[i]).sum())(a)
    return 2 * a * numpy.bincount(i % 4, minlength=4)[:, None]


JITTED = {
    "apart": wg.jit(_apart),
    "update": wg.jit(_update),
    "rows": wg.vmap(lambda x, i: x[i], (0, None)),
}
PLAIN = {"apart": _apart, "update": _update, "rows": lambda x, i: x[:, i]}

# Each statement, and what each array that it makes or changes then depends on. `i` is an index.
STATEMENTS = {
    "y = a[i]": {"y": "ai"},
    "y = np.take(a, i, 1)": {"y": "ai"},
    "y = a + b[i][:1, :1]": {"y": "abi"},
    "y = a - b": {"y": "ab"},
    "y = np.where(a > 3, a, b)": {"y": "ab"},
    "y = np.minimum(a @ b, 9).clip(-9)": {"y": "ab"},
    "y = np.sort(a, 0)": {"y": "a"},
    "y = a - b.max()": {"y": "ab"},
    "y = a + b[1, 2]": {"y": "ab"},
    "y = np.concatenate([a[:2], b[2:]])": {"y": "ab"},
    "y = a.T.copy()": {"y": "a"},
    "y = np.ones_like(a)": {"y": ""},
    "a[0] = b[1]": {"a": "ab"},
    "a += b": {"a": "ab"},
    "a[...] = b": {"a": "b"},
    "a.T[::-1] = b": {"a": "b"},
    "y, z = apart(a, b, i)": {"y": "ai", "z": "b"},
    "update(a, b, i)": {"a": "abi"},
    "y = rows(a, i)": {"y": "ai"},
    "y = scanned(np, a, b, i)": {"y": "abi"},
    "y = slope(np, a, i)": {"y": "ai"},
}
READS = [
    numpy.array,
    lambda x: numpy.array(x.tolist(), "f4"),
    lambda x: numpy.array([[float(v) for v in row] for row in x], "f4"),
    lambda x: numpy.frombuffer(x.tobytes(), "f4").reshape(SHAPE),
]

# `host` is NumPy's value, which means nothing if `is_bad`.
Variable = collections.namedtuple("Variable", "device host is_bad")


def _check(x, rng, pool, tally):
    read = rng.choice(READS)
    try:
        found = pool.submit(read, x.device).result() if rng.random() < 0.3 else read(x.device)
    except IndexError:
        assert x.is_bad, "a value that depends on no bad index raised"
        tally["raised"] += 1
    else:
        assert not x.is_bad, "a value that depends on a bad index was read"
        numpy.testing.assert_allclose(found, x.host, 1e-5)
        tally["read"] += 1


def _step(variables, rng, may_raise_early):
    statement, effects = rng.choice(list(STATEMENTS.items()))
    index = numpy.array([rng.randrange(-4, 4) for _ in range(4)], "i4")
    is_bad = rng.random() < 0.25
    planted = index + numpy.roll([rng.choice([8, -8, 2**20]) * is_bad, 0, 0, 0], rng.randrange(4))
    given = dict(zip("ab", rng.sample(variables, 2)))
    given["i"] = Variable(wg.array(planted, "i4") + 0, index, is_bad)
    shared = {"scanned": _scanned, "slope": _slope}
    ours = {name: x.device for name, x in given.items()} | JITTED | shared | {"np": wg}
    theirs = {name: x.host for name, x in given.items()} | PLAIN | shared | {"np": numpy}
    try:
        exec(statement, ours)
    except IndexError:
        assert may_raise_early and any(given[x].is_bad for x in "".join(effects.values())), (
            statement
        )
        return
    exec(statement, theirs)
    for name, sources in effects.items():
        if name in given:
            variables[:] = [x for x in variables if x is not given[name]]
        variables.append(Variable(ours[name], theirs[name], any(given[x].is_bad for x in sources)))


def run(seed, may_raise_early=False):
    """Run one program, and count the reads that raised and those that did not.

    Where small work runs on the host, a statement may itself raise, and then changes nothing.
    """
    rng, tally, variables = random.Random(seed), collections.Counter(), []
    with ThreadPoolExecutor(1) as pool:
        for _ in range(40):
            while len(variables) < 3:
                host = numpy.float32([rng.sample(range(9), 4) for _ in range(4)])
                variables.append(Variable(wg.array(host) + 0, host, False))
            _step(variables, rng, may_raise_early)
            action = rng.random()
            if action < 0.15:
                _check(rng.choice(variables), rng, pool, tally)
            elif action < 0.3:
                wg.flush()
            elif action < 0.6:
                del variables[rng.randrange(len(variables))]
        for x in variables * 2:
            _check(x, rng, pool, tally)
    with contextlib.suppress(IndexError):  # that of a value that was never read
        wg.synchronize()
    return tally


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:3])
    total = collections.Counter()
    for number in range(first, first + count):
        print(f"\rseed {number}", end="", flush=True)
        total += run(number, os.environ.get("WGARRAY_PLACEMENT") != "device")
    print("", dict(total))
