"""Spoil one argument of a valid call at a time, and check how each public callable takes it.

    python tests/names/misuse.py [PATTERN] [--sample N] [--seed N] [--values]

Each call that does not end as it does on NumPy is printed with one of these grades:

    FAULT      an abort, a hang, an exception that no caller would expect, or another result
    stricter   NumPy accepts the call, and wgarray refuses it
    lenient    NumPy refuses the call, and wgarray accepts it
    other      both refuse it, with different ordinary exceptions
    NumPy      NumPy itself hangs, or aborts; after an abort, wgarray is tried alone

Results are compared by shape and dtype, and with `--values` by value. The calls run in a child
process. The exit status is 1 if there is a FAULT.
"""

import argparse
import ast
import contextlib
import dis
import inspect
import multiprocessing
import operator
import os
import pathlib
import random
import re
import sys
import tempfile
import traceback
import warnings
from typing import NamedTuple

sys.path.append(str(pathlib.Path(__file__).parents[1]))

import numpy
from misuse_calls import UNSEEDED, WITH_TWINS, WITHOUT_TWINS, helpers
from names_table import Variant, assert_alike, load_cases, names_in, public_type, samples

import wgarray as wg

PACKAGE = os.path.dirname(wg.__file__)
PATIENCE = 10  # seconds for one call
DTYPES = ("float32", "int32", "uint8")  # a call is spoilt in the first that NumPy accepts

WRONG = (
    "None", "'text'", "object()", "{}", "True", "1.5", "2.0", "1j", "np.nan",
    "0", "-1", "7", "-7", "2**62", "2**70",
    "()", "(0, 0)", "(0, 7)", "(-1, -1)", "(1.5, 2)", "(None,)", "[]", "[0]", "[[1], [2, 3]]",
    "z", "v", "t", "m", "i", "a[:0]", "v[:0]", "a[:, :3] * 1j",
)  # fmt: skip

ENDLESS = re.compile(r"(num_layers=|8\), )2 ?\*\*")  # valid calls, for more layers than time allows

# NumPy's generators read `out` as an array without checking that it is one, so whether these end
# the process depends on what lies beside it in memory.
UNCHECKED_OUT = re.compile(
    r"(default_rng|Generator)\(.*\)\.(random|standard_\w+)\(.*out=(?!None|[a-z]\b)"
)

CALLS = load_cases()
for _name, _calls in (WITH_TWINS | WITHOUT_TWINS).items():
    CALLS[_name] = [*CALLS.get(_name, ()), *_calls]


class Trial(NamedTuple):
    name: str
    call: str
    dtype: str
    parameter: str  # the name of the spoilt parameter, or its position if it has no known name


def evaluate(call, dtype, library):
    code = compile(call, "<call>", "eval")
    given = {k: library.array(x) for k, x in samples(dtype).items() if k in names_in(code)}
    return eval(code, {"numpy": numpy, "operator": operator, **helpers(library), **given})


def outcome(call, dtype, library):
    with warnings.catch_warnings(), numpy.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            return evaluate(call, dtype, library)
        except Exception as error:
            return error


# Making the trials


def _targets(tree, name):
    """Yield the calls of a name in an expression, of its methods, and of what it returns."""
    word = name.rpartition(".")[2].strip("_")
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            parts = re.sub(r"\(.*\)", "", ast.unparse(node.func)).split(".")
            if word in (part.strip("_") for part in parts[-2:]) or parts[-1] == "__setattr__":
                yield node


def _parameters(callee, dtype, library):
    """Return the names of the parameters by position, and those that may be keywords."""
    try:
        function = outcome(callee, dtype, library)
        signature = inspect.signature(
            getattr(function, "forward", function) if "(" in callee else function
        )
    except (TypeError, ValueError):
        return [], []
    found = [p for p in signature.parameters.values() if not p.name.startswith("_")]
    return (
        [p.name for p in found if p.kind <= p.POSITIONAL_OR_KEYWORD],
        [p.name for p in found if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)],
    )


def _spoilt(name, call, dtype, library, seen):
    """Yield each spoilt form of a call, with the parameter that is spoilt in it.

    Each parameter is spoilt in the first call, and again in the first that gives it.
    """
    tree, hole = ast.parse(call), ast.Name("WRONG")
    for node in list(_targets(tree, name)):
        callee, args, keywords = ast.unparse(node.func), node.args, node.keywords
        by_position, by_name = _parameters(callee, dtype, library)
        positions = dict(enumerate(by_position))
        forms = {"no arguments": ([], []), "unknown": (args, [ast.keyword("unknown", hole)])}
        taken = {*by_position[: len(args)], *(x.arg for x in keywords)}
        for word in by_name:
            if word not in taken:
                forms[word, "added"] = args, [*keywords, ast.keyword(word, hole)]
        for n in range(len(args)):
            forms[n] = [*args[:n], hole, *args[n + 1 :]], keywords
        for n, keyword in enumerate(keywords):
            if keyword.arg:
                changed = ast.keyword(keyword.arg, hole)
                forms[keyword.arg] = args, [*keywords[:n], changed, *keywords[n + 1 :]]
        for key, (node.args, node.keywords) in forms.items():
            if (key, kind := callee.rpartition(".")[2]) not in seen:
                seen.add((key, kind))
                values = WRONG[:1] if key in ("no arguments", "unknown") else WRONG
                text = ast.unparse(tree)
                calls = (text.replace("WRONG", value) for value in values)
                parameter = key[0] if isinstance(key, tuple) else positions.get(key, str(key))
                yield from ((x, parameter) for x in calls if not ENDLESS.search(x))
        node.args, node.keywords = args, keywords


def trials(name):
    library, seen = wg if name in WITHOUT_TWINS else numpy, set()
    for call in CALLS[name]:
        for dtype in DTYPES:
            if not isinstance(outcome(call, dtype, library), Exception):
                for spoilt, parameter in _spoilt(name, call, dtype, library, seen):
                    yield Trial(name, spoilt, dtype, parameter)
                break


# Judging one


def _described(found):
    if not isinstance(found, Exception):
        return "a result"
    frames = [x for x in traceback.extract_tb(found.__traceback__) if PACKAGE in x.filename]
    place = f" at {frames[-1].filename[len(PACKAGE) + 1 :]}:{frames[-1].lineno}" if frames else ""
    return f"{type(found).__name__}({str(found)[:90]!r}){place}"


ORDINARY = (TypeError, ValueError, IndexError, OverflowError, MemoryError)
GRADES = ("FAULT", "stricter", "lenient", "other", "NumPy")


def _is_expected(error):
    """Return whether an error is of an ordinary type, or is from a `raise` or the caller's code."""
    last = error.__traceback__
    while last.tb_next:
        last = last.tb_next
    code = last.tb_frame.f_code
    is_raise = dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    is_internal = isinstance(error, AssertionError | wg.DeviceError)
    return not is_internal and (
        isinstance(error, ORDINARY) or is_raise or not code.co_filename.startswith(PACKAGE)
    )


def _outline(x):
    if isinstance(x, tuple | list):
        return [_outline(item) for item in x]
    if type(x) is float:  # where NumPy gives one, a device scalar may stand for it
        x = numpy.float64(x)
    if hasattr(x, "shape") and hasattr(x, "dtype"):
        return x.shape, x.dtype, isinstance(x, numpy.ndarray | wg.ndarray)
    return type(x).__name__


def _finished(call, dtype):
    found = outcome(call, dtype, wg)
    late = outcome("np.synchronize()", dtype, wg)
    return late if late is not None and not isinstance(found, Exception) else found


def reference(trial):
    if UNCHECKED_OUT.search(trial.call):
        return TypeError("out is not an array")
    return None if trial.name in WITHOUT_TWINS else outcome(trial.call, trial.dtype, numpy)


def departure(trial, want, values=False):
    """Return a grade and a description if a trial ends otherwise than on NumPy, or else None."""
    name, call, dtype, _ = trial
    is_late = isinstance(want, ValueError) and name.startswith("random.") and name in UNSEEDED
    is_run = values or is_late or isinstance(want, IndexError)
    got = _finished(call, dtype) if is_run else outcome(call, dtype, wg)
    is_refused, text = isinstance(want, Exception), f"{_described(got)}, not {_described(want)}"
    if isinstance(got, Exception):
        if is_refused and isinstance(got, public_type(want)):
            return None
        if not _is_expected(got):
            return "FAULT", text
        return None if name in WITHOUT_TWINS else ("other" if is_refused else "stricter", text)
    if name in WITHOUT_TWINS:
        return None
    if is_refused:
        return "lenient", text
    if _outline(got) != _outline(want):
        return "FAULT", f"{_outline(got)}, not {_outline(want)}"[:200]
    if values and name not in UNSEEDED and not name.startswith("empty"):
        try:
            assert_alike(got, want, Variant(dtype, "dense"), cancels=True)
        except Exception as error:
            return "FAULT", f"other values: {_described(error)}"
    return None


# The command


def _work(chosen, alone, position, is_ours, counts, values):
    os.environ.update(WGARRAY_FALLBACK="ignore", WGARRAY_MEMORY_LIMIT="1 GiB", GALLIVM_PERF="nopt")
    if sys.platform == "linux":  # some of the wrong values are sizes, and NumPy takes them
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (6 << 30,) * 2)
    while position.value < len(chosen):
        trial = chosen[position.value]
        is_ours.value = False
        want = Exception("an abort") if position.value == alone else reference(trial)
        is_ours.value = True
        if found := departure(trial, want, values):
            print(f"{found[0]}  {trial.call}  [{trial.dtype}]  {found[1]}", flush=True)
            counts[GRADES.index(found[0])] += 1
        position.value += 1


def sweep(chosen, values):
    """Count each grade. A child that dies or stalls is replaced by one at the next trial."""
    processes = multiprocessing.get_context("spawn")
    position, counts = processes.RawValue("q"), processes.RawArray("q", len(GRADES))
    is_ours, alone = processes.RawValue("b"), None
    while position.value < len(chosen):
        child = processes.Process(
            target=_work, args=(chosen, alone, position, is_ours, counts, values)
        )
        child.start()
        before = None
        while child.is_alive() and before != position.value:
            before = position.value
            child.join(PATIENCE)
        ending = "hangs" if child.is_alive() else f"ends the process with status {child.exitcode}"
        child.kill()
        child.join()
        if position.value < len(chosen):
            grade = "FAULT" if is_ours.value else "NumPy"
            print(f"{grade}  {chosen[position.value].call}  {ending}", flush=True)
            alone = None if is_ours.value or ending == "hangs" else position.value
            position.value += alone is None
            counts[GRADES.index(grade)] += 1
    return dict(zip(GRADES, counts))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for names")
    parser.add_argument("--sample", type=int, help="try only this many calls")
    parser.add_argument("--seed", type=int, default=0, help="of the sample")
    parser.add_argument("--values", action="store_true", help="evaluate the accepted calls too")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        chosen = [x for name in CALLS if re.search(options.pattern, name) for x in trials(name)]
        if options.sample is not None and options.sample < len(chosen):
            chosen = random.Random(options.seed).sample(chosen, options.sample)
        counts = sweep(chosen, options.values)
    print(f"{len(chosen)} calls: {counts}")
    sys.exit(bool(counts["FAULT"]))


if __name__ == "__main__":
    main()
