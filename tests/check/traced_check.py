"""Run `python -m wgarray --check` on the names given, and then print what it reached, as JSON.

That is the functions of `_kernels/` that were called, and the files whose steps each case took.
Shaders are cached, so only a new process shows this. After `--plan`, they are written but neither
compiled nor run, so the results are wrong.
"""

import collections
import importlib.util
import json
import pathlib
import sys

FOLDER = pathlib.Path(importlib.util.find_spec("wgarray").origin).with_name("_kernels")
FILES = {str(path): path.relative_to(FOLDER).as_posix() for path in FOLDER.rglob("*.py")}
called, launched, running = set(), collections.defaultdict(set), [None]


def note_call(frame, event, argument):
    code = frame.f_code
    if file := FILES.get(code.co_filename):
        called.add(f"{file}:{code.co_qualname}")
        if code.co_name == "launch":
            launched[running[-1]].add(file)


def idle_device():
    from wgarray._engine.open_devices import stream_of
    from wgarray._runtime.interface import Pipeline

    runtime = stream_of().runtime
    runtime.compile = lambda source: Pipeline(None, None, False)
    runtime.bind = lambda *_: None
    runtime.enqueue = lambda commands, settle: settle()


def main(*names):
    sys.settrace(note_call)  # some functions are called at import
    from wgarray._check import run

    def run_named(case):
        running.append(case.name)
        if only_plans:  # not sooner, since the head of the report probes the device
            idle_device()
        return run_case(case)

    only_plans, run_case, run.run_case = names[0] == "--plan", run.run_case, run_named
    run.report(*run.select(names[only_plans:]))
    print(json.dumps({"called": called, "launched": launched}, default=sorted))


if __name__ == "__main__":
    main(*sys.argv[1:])
