"""Write the shaders of `python -m wgarray --check` for other devices, and compile them.

    python scripts/compilers FOLDER                        # every target, and every compiler found
    python scripts/compilers FOLDER --target metal --case solve
    python scripts/compilers FOLDER --written --compiler fxc

It lists the failures, the slowest compiles and the spills of registers. The status is 1 if a shader
fails, or if a compiler that was asked for by name cannot run.
"""

import argparse
import pathlib
import sys
import textwrap
from collections.abc import Mapping, Sequence

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[1]))
sys.path.insert(1, str(pathlib.Path(__file__).resolve().parents[2]))

from compilers import lint, tools
from compilers.running import MOST_ERROR_LINES, Outcome, WorkerError, compile_all
from compilers.shaders import write_shaders
from compilers.targets import TARGETS
from wgarray._check.run import select

MOST_LISTED = 5


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python scripts/compilers",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("folder", type=pathlib.Path, help="where the shaders and the compilers' logs go")
    add("--target", nargs="+", choices=TARGETS, default=list(TARGETS), help="only these targets")
    add("--compiler", nargs="*", choices=tools.COMPILERS, help="only these compilers, or none")
    add("--case", nargs="+", default=[], metavar="NAME", help="only these cases, as for --check")
    add("--written", action="store_true", help="take the shaders that are already in the folder")
    add("--patience", type=float, default=60, metavar="SECONDS", help="the limit for a compile")
    tools.add_options(parser)
    return parser


def _report(title: str, outcomes: Mapping[str, Outcome]) -> bool:
    """Print how some shaders fared, and return whether there were some and all passed."""
    failed = {name: x.error for name, x in outcomes.items() if x.error}
    seconds = sum(x.seconds for x in outcomes.values())
    print(f"{title}: {len(outcomes) - len(failed)} of {len(outcomes)}, in {seconds:.0f} s")
    for name, error in failed.items():
        lines = [x for x in error.splitlines() if x.strip() and " warning X" not in x]
        print(f"  FAILED {name}\n" + textwrap.indent("\n".join(lines[:MOST_ERROR_LINES]), "    "))
    slow = sorted(((x.seconds, name) for name, x in outcomes.items()), reverse=True)
    for seconds, name in slow[:MOST_LISTED]:
        if seconds >= 0.5:
            print(f"  {seconds:6.1f} s       {name}")
    for spills, name in sorted(((x.spills, name) for name, x in outcomes.items()), reverse=True):
        if spills:
            print(f"  {spills:6} spills  {name}")
    sys.stdout.flush()
    return bool(outcomes) and not failed


def _files(options: argparse.Namespace, target: str, cases: Sequence[str]) -> list[str]:
    """Return a target's shaders, by their paths within the folder."""
    names = sorted(path.name for path in (options.folder / target).glob("*.wgsl"))
    return [f"{target}/{x}" for x in names if not cases or x.partition(".")[0] in cases]


def _lint(folder: pathlib.Path, target: str, files: Sequence[str]) -> bool:
    found = {x: lint.complaints((folder / x).read_text("utf-8"), TARGETS[target]) for x in files}
    return _report(f"lint, {target}", {x: Outcome("\n".join(found[x])) for x in files})


def _compile(name: str, files: Mapping[str, list[str]], options: argparse.Namespace) -> bool:
    """Give one compiler its targets' shaders, and return False if anything failed."""
    compiler, passed = tools.COMPILERS[name], True
    targets = [target for target in compiler.targets if target in files]
    try:
        if not targets:
            raise tools.MissingError(f"it takes only the targets {', '.join(compiler.targets)}")
        launcher = compiler.find(options)
        for target in targets:
            inputs = [x.removesuffix("wgsl") + compiler.reads for x in files[target]]
            present = [x for x in inputs if (options.folder / x).exists()]
            if inputs and not present:
                raise tools.MissingError(f"it needs the output of naga-{compiler.reads}")
            stem, reuse = options.folder / f"{name}-{target}", not compiler.translates
            version, outcomes = compile_all(launcher, stem, present, options.patience, reuse)
            absent = dict.fromkeys(inputs, Outcome("it was not translated"))
            passed &= _report(f"{name} ({version}), {target}", absent | outcomes)
    except tools.MissingError as reason:
        print(f"{name}: skipped, since {reason}", flush=True)
        return passed and options.compiler is None
    except (WorkerError, OSError) as error:
        print(f"{name}: FAILED to run\n{textwrap.indent(str(error), '    ')}", flush=True)
        return False
    return passed


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    try:
        cases, _ = select(options.case)
    except ValueError as error:
        parser.error(str(error))
    if not options.patience > 0:
        parser.error("--patience must be positive")
    failures = []
    if not options.written:
        failures = write_shaders(options.folder, {x: TARGETS[x] for x in options.target}, cases)
    for failure in failures:
        print(f"FAILED: {failure}")
    chosen = [case.name for case in cases] if options.case and options.written else []
    files = {target: _files(options, target, chosen) for target in options.target}
    passes = [_lint(options.folder, target, files[target]) for target in files]
    names = [x for x in tools.COMPILERS if options.compiler is None or x in options.compiler]
    passes += [_compile(name, files, options) for name in names]
    if failures or not all(passes):
        sys.exit(1)


if __name__ == "__main__":
    main()
