"""Changes the surroundings of random jitted functions, and compares them with the plain ones.

Each seed gives the source of a small script. It is run twice, once with `jit` and once without, and
the same changes are then made to both. For a long run: python -m tests.fuzz.surroundings 0 10000
"""

import argparse
import collections
import contextlib
import io
import random
import sys
import types
import warnings
from typing import NamedTuple

import numpy

import wgarray as wg

PRELUDE = """
import argparse, collections, copy, dataclasses, functools, operator, types, numpy, wgarray as wg
from wgarray import nn

class Plain:
    def __init__(self, value, spare):
        self.value, self.spare = value, spare
    def get(self):
        return self.value
    @property
    def shown(self):
        return self.value

class Child(Plain):
    def get(self):
        return super().get()

class Slotted:
    __slots__ = "value", "spare"
    def __init__(self, value, spare):
        self.value, self.spare = value, spare

@dataclasses.dataclass(eq=False)
class Config:
    value: object
    spare: int

class Forwarding:
    def __init__(self, value, spare):
        vars(self)["items"] = {"value": value, "spare": spare}
    def __getattr__(self, name):
        return self.items[name]
    def __setattr__(self, name, value):
        self.items[name] = value

class Net(nn.Module):
    def __init__(self, value, spare):
        self.box, self.spare = Plain(value, 0), spare
    def forward(self):
        return self.box.value

def with_class(value, spare):
    return type("Shared", (), {"value": unbound(value), "spare": spare})()

def unbound(value):
    return staticmethod(value) if callable(value) else value

def as_module(value, spare):
    module = types.ModuleType("settings")
    module.value, module.spare = value, spare
    return module

def closure(value, spare):
    def read():
        return value
    def put(new):
        nonlocal value
        value = new
    def put_spare(new):
        nonlocal spare
        spare = new
    return Plain(read, Plain(put, put_spare))

def value_of(holder):
    return holder.value

def same(x):
    return x

def constant(n):
    return lambda: n
"""


class Holder(NamedTuple):
    """A kind of object that holds a value, and a spare number that no function reads.

    A change to the spare must not retrace after the `exact` reads. It may after the `loose` ones.
    """

    make: str
    exact: list[str]
    loose: list[str]
    put: str
    put_spare: str


def _with_attributes(make, exact=(), loose=()):
    reads = "{}.value", "getattr({}, 'value')", *exact
    loose = ["value_of({})", "operator.attrgetter('value')({})", "same({}).value", *loose]
    return Holder(make, list(reads), loose, "{}.value = {}", "{}.spare = {}")


def _with_keys(make, exact=()):
    loose = ["dict({})['value']", "[v for k, v in {}.items() if k == 'value'][0]"]
    return Holder(make, ["{}['value']", *exact], loose, "{}['value'] = {}", "{}['spare'] = {}")


HOLDERS = [
    _with_attributes("Plain({}, 0)", ["{}.get()"], ["{}.shown", "copy.copy({}).value"]),
    _with_attributes("Child({}, 0)", [], ["{}.get()", "vars({})['value']"]),
    _with_attributes("Slotted({}, 0)"),
    _with_attributes("Config({}, 0)", [], ["dataclasses.replace({}).value"]),
    _with_attributes("types.SimpleNamespace(value={}, spare=0)", ["{}.__dict__['value']"]),
    _with_attributes("argparse.Namespace(value={}, spare=0)"),
    _with_attributes("as_module({}, 0)"),
    _with_attributes("Forwarding({}, 0)"),
    Holder(
        "with_class({}, 0)",
        ["{}.value"],
        ["type({}).value"],
        "type({}).value = unbound({})",
        "type({}).spare = {}",
    ),
    Holder("Net({}, 0)", ["{}()", "{}.forward()"], [], "{}.box.value = {}", "{}.spare = {}"),
    Holder("closure({}, 0)", ["{}.value()"], [], "{}.spare.value({})", "{}.spare.spare({})"),
    _with_keys("dict(value={}, spare=0)", ["{}.get('value')", "{}[KEY]"]),
    _with_keys("collections.OrderedDict(value={}, spare=0)"),
    _with_keys("collections.defaultdict(int, value={}, spare=0)"),
    _with_keys("collections.UserDict(value={}, spare=0)")._replace(exact=[]),
    Holder(
        "[{}, 0]", ["{}[0]", "{}[-2]"], ["next(iter({}))", "{}[:1][0]"], "{}[0] = {}", "{}[1] = {}"
    ),
    Holder("collections.deque([{}, 0])", ["{}[0]"], ["list({})[0]"], "{}[0] = {}", "{}[1] = {}"),
]


class Leaf(NamedTuple):
    """A kind of value: how to make it from a number, to use it, and to change it in place."""

    make: str
    uses: list[str]
    change: str | None = None
    is_device: bool = False


LEAVES = [
    Leaf("{}", ["{}"]),
    Leaf("{} / 4", ["{}", "abs({})"]),
    Leaf("'x' * {}", ["len({})"]),
    Leaf("({}, 1)", ["{}[0]", "sum({})"]),
    Leaf("constant({})", ["{}()"]),
    Leaf("functools.partial(same, {})", ["{}()"]),
    Leaf("[{}]", ["sum({})", "len({})", "{}[-1]"], "{}.append({})"),
    Leaf("set(range({}))", ["len({})", "(5 in {})"], "{}.add({})"),
    Leaf("numpy.full(3, {})", ["int({}.sum())", "int({}[1])", "int({}[1:].max())"], "{}[1] = {}"),
    Leaf("numpy.full(3, {}, 'f4')", ["wg.asarray({})"], "{}[2] = {}", True),
    Leaf("wg.reshape(numpy.full(4000, {}), (2, -1))", ["int({}.sum())"], "{}.base[3999] = {}"),
    Leaf("numpy.full((900, 4), {})[:, ::3]", ["int(numpy.sum({}))"], "{}[899, 1] = {}"),
    Leaf("wg.full(3, {}, 'f4')", ["{}"], "{}[...] = {}", True),
    Leaf("wg.full(3, {}, 'f4')", ["{}", "{}[::-1]"], "{}[0] = {}", True),
]

# How the function gets at the first holder. Each has the name by which it knows it.
ROOTS = "global", "closure", "default", "keyword", "partial", "method", "static"
# Statements that set `v` to the end of a chain of reads, and whether they leave it exact.
SPELLINGS = [
    ("v = {}", True),
    ("if KEY:\n    v = {}\nelse:\n    v = UNREAD", True),
    ("v = (lambda: {})()", False),
    ("v, = [{} for _ in range(1)]", False),
    ("v = next({} for _ in 'a')", False),
    ("try:\n    v = (\n        {}\n    )\nfinally:\n    pass", True),
    ("def inner():\n    return {}\nv = inner()", False),
]
WRAPPERS = ["body(x)", "wg.grad(lambda y: (body(y) * y).sum())(x)", "wg.vmap(body)(x[None])[0]"]


class Place(NamedTuple):
    """A value in the surroundings, inside some holders."""

    name: str
    holders: list[Holder]
    leaf: Leaf

    def make(self, depth, number):
        source = self.leaf.make.format(number)
        for holder in reversed(self.holders[depth:]):
            source = holder.make.format(source)
        return source

    def path(self, depth):
        source = self.name
        for holder in self.holders[:depth]:
            source = (holder.exact or ["{}['value']"])[0].format(source)
        return source

    def put(self, depth, number):
        """Return the statement that rebinds what lies inside some of the holders."""
        return self.holders[depth - 1].put.format(self.path(depth - 1), self.make(depth, number))

    def dump(self):
        return self.leaf.uses[0].format(self.path(len(self.holders)))


class Script(NamedTuple):
    """The source of a case, its places, and the changes to make between calls.

    Each change is a statement, and whether it may retrace.
    """

    source: str
    places: list[Place]
    changes: list[tuple[str, bool]]
    has_effect: bool
    sees_lines: bool


def _reading(rng, place, name):
    """Return statements that read a place into `v`, and whether they read nothing else."""
    lines, is_exact = [], True
    for holder in place.holders:
        reads = (
            holder.exact if holder.exact and rng.random() < 0.7 else holder.loose or holder.exact
        )
        is_exact &= reads is holder.exact
        name = rng.choice(reads).format(name)
        if rng.random() < 0.3:
            alias = f"a{len(lines)}_{place.name}"
            is_loop = rng.random() < 0.3
            lines.append(f"for {alias} in [{name}]: pass" if is_loop else f"{alias} = {name}")
            name, is_exact = alias, is_exact and not is_loop
    spelling, keeps_exact = rng.choice(SPELLINGS)
    is_exact &= keeps_exact and len(place.holders) == 1
    return [*lines, *spelling.format(name).split("\n")], is_exact


def _effect(rng, place, name):
    """Return a statement by which the function itself changes a place."""
    place, depth = place._replace(name=name), len(place.holders)
    if place.leaf.change and not place.leaf.is_device and rng.random() < 0.6:
        return place.leaf.change.format(place.path(depth), "COUNT[0] + 1")
    if place.leaf.make.startswith("wg.full") and rng.random() < 0.5:
        return place.holders[-1].put.format(place.path(depth - 1), f"{place.path(depth)} + x")
    return place.put(depth, "(COUNT[0] % 5 + 1)")


def generate(seed):
    """Return the script for a seed."""
    rng = random.Random(seed)
    places = [
        Place(f"p{n}", rng.choices(HOLDERS, k=rng.choice([1, 1, 2, 3])), rng.choice(LEAVES))
        for n in range(rng.randint(1, 3))
    ]
    root, sees_lines, has_effect = rng.choice(ROOTS), rng.random() < 0.7, rng.random() < 0.2
    names = [place.name for place in places]
    names[0] = {"global": "p0", "method": "self.first", "static": "given.value"}.get(root, "given")
    body, exact = ["total = 0.5"], []
    for place, name in zip(places, names):
        lines, is_exact = _reading(rng, place, name)
        exact += [place] * (is_exact and sees_lines and not has_effect)
        term = rng.choice(place.leaf.uses).format("v")
        body += [
            *lines,
            f"x = x + {term}" if place.leaf.is_device else f"total = total * 3 + {term}",
        ]
    if has_effect:
        n = rng.randrange(len(places))
        body += ["COUNT[0] += 1", _effect(rng, places[n], names[n])]
    wrapper = "body(x)" if has_effect else rng.choices(WRAPPERS, [6, 1, 1])[0]
    parameters, make = {
        "global": ("x", "jit(f)"),
        "closure": ("x", "jit(f)"),
        "default": ("x, given=p0", "jit(f)"),
        "keyword": ("x, *, given=p0", "jit(f)"),
        "partial": ("given, x", "jit(functools.partial(f, p0))"),
        "method": ("self, x", "jit(type('Owner', (), dict(f=f, first=p0))().f)"),
        "static": ("x, given", "functools.partial(jit(f, static_argnums=1), given=Plain(p0, 0))"),
    }[root]
    if root not in ("global", "closure"):  # a default or a partial's argument escapes whole
        exact = [place for place in exact if place is not places[0]]
    lines = [
        "KEY, COUNT, UNREAD = 'value', [0], 0",
        *(f"{place.name} = {place.make(0, rng.randint(1, 9))}" for place in places),
        "def build(given):",
        f"    def f({parameters}):",
        "        print(end='.', file=TRACES)",
        "        def body(x):",
        *(f"            {line}" for line in [*body, "return x * float(total)"]),
        f"        return {wrapper}",
        f"    return {make}",
        "function = build(p0)",
    ]
    changes = []
    for _ in range(8):
        place, number, dice = rng.choice(places), rng.randint(1, 9), rng.random()
        depth = len(place.holders)
        if dice < 0.2:
            changes.append(("UNREAD += 1", not sees_lines) if dice < 0.1 else ("pass", False))
        elif dice < 0.4:
            n = rng.randrange(depth)
            change = place.holders[n].put_spare.format(place.path(n), rng.randint(1, 999))
            changes.append((change, not any(place is x for x in exact)))
        elif dice < 0.65 and place.leaf.change:
            changes.append((place.leaf.change.format(place.path(depth), number), True))
        elif dice < 0.75 and (root == "global" or place is not places[0]):
            changes.append((f"{place.name} = {place.make(0, number)}", True))
        else:
            changes.append((place.put(rng.randint(1, depth), number), True))
    return Script("\n".join(lines), places, changes, has_effect, sees_lines)


@contextlib.contextmanager
def hook_taken(is_taken=True):
    """Take the hook of `sys.settrace`, as a debugger does, unless something already has."""
    is_ours = is_taken and sys.gettrace() is None
    try:
        if is_ours:
            sys.settrace(lambda *_: None)
        yield
    finally:
        if is_ours:
            sys.settrace(None)


def _world(script, jit):
    module = types.ModuleType("script")
    vars(module).update(jit=jit, TRACES=io.StringIO(), __name__=__name__)
    exec(compile(PRELUDE, "<prelude>", "exec"), vars(module))
    exec(compile(script.source, "<script>", "exec"), vars(module))
    return vars(module)


def _state(script, world):
    dumps = ["COUNT", *(place.dump() for place in script.places)]
    return [numpy.array(eval(source, world)).tolist() for source in dumps]


def check(script):
    """Run a script both ways, assert that they agree, and count what was compared."""
    counts = collections.Counter()
    ours, plain = _world(script, wg.jit), _world(script, lambda f, **_: f)
    x, is_hook_free = wg.arange(3, dtype="f4"), sys.gettrace() is None
    for number, (change, may_retrace) in enumerate([("pass", True), *script.changes]):
        for world in ours, plain:
            exec(change, world)
        traces, where = ours["TRACES"].tell(), f"after change {number}"
        try:
            with hook_taken(not script.sees_lines):
                found = ours["function"](x)
        except wg.TracingError as error:
            assert script.has_effect and "in place" in str(error), f"{error} {where}"
            counts["refused"] += 1
        else:
            want = plain["function"](x)
            assert numpy.allclose(found.tolist(), want.tolist(), 1e-6), (
                f"{found}, not {want} {where}"
            )
            counts["compared"] += 1
        assert _state(script, ours) == _state(script, plain), f"the states differ {where}"
        has_retraced = ours["TRACES"].tell() > traces
        if not (may_retrace or script.has_effect) and (is_hook_free or change == "pass"):
            assert not has_retraced, f"it retraced {where}"
            counts["kept"] += 1
        counts["retraced" if has_retraced else "replayed"] += 1
    return counts


def describe(seed):
    script = generate(seed)
    changes = [f"# change {n}: {change}" for n, (change, _) in enumerate(script.changes, 1)]
    return "\n".join([f"# seed {seed}, lines seen: {script.sees_lines}", script.source, *changes])


def require_mostly_compared(counts):
    """Assert that a run compared most calls, and saw plenty of both replays and retraces."""
    calls = counts["compared"] + counts["refused"]
    assert counts["compared"] > 0.9 * calls, counts
    assert min(counts["retraced"], counts["replayed"]) > 0.2 * calls, counts
    assert counts["kept"] > 0.1 * calls, counts


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz.surroundings", description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, help="the number of seeds")
    options, counts = parser.parse_args(), collections.Counter()
    warnings.simplefilter("ignore", wg.PerformanceWarning)
    for seed in range(options.first, options.first + options.count):
        try:
            counts += check(generate(seed))
        except Exception as error:
            counts["different"] += 1
            print(f"{describe(seed)}\n# {error!r}\n", flush=True)
    print("#", ", ".join(f"{count} {name}" for name, count in sorted(counts.items())))
    require_mostly_compared(counts)
    return counts["different"] > 0


if __name__ == "__main__":
    sys.exit(main())
