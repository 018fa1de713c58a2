"""`python -m wgarray` lists the adapters, checks one with `--check`, or runs a script."""

import argparse
import os
import sys

from wgarray import __version__, _dtypes
from wgarray._errors import DeviceError
from wgarray._runtime.adapters import all_devices, default_device
from wgarray._script.importlib_bootstrap import redirected
from wgarray._script.launch import CODE, MODULE, PATH, PIPED, EntryPoint
from wgarray._script.ownership import Choices, choose, files_of, needs_numpy, places_of
from wgarray._script.workers import redirect

_CHOOSING = {
    "--own": "give wgarray to this package, module or path, though it is installed",
    "--library": "leave the real NumPy to this package, module or path, though it is not installed",
}
_UNUSED = (
    "wgarray: none of your files imported numpy in this process, and installed libraries keep "
    "the real one. If {0} is your own package, add --own {0}"
)


def list_adapters() -> None:
    try:
        default = default_device()
    except (DeviceError, ValueError) as error:
        sys.exit(str(error))
    print(f"wgarray {__version__}")
    for device in all_devices():
        native = device.native_dtypes
        emulated = [dtype.name for dtype in _dtypes.ALL if dtype not in native]
        print(f"\n{device.index}: {device.name}{' (default)' if device is default else ''}")
        print(f"   adapter:  {device.kind}, {device.backend}, {device.driver}")
        print(f"   native:   {' '.join(dtype.name for dtype in native)}")
        print(f"   emulated: {' '.join(emulated) or 'none'}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m wgarray",
        usage="%(prog)s [options] [script | -m module | -c code | -] [arguments]\n"
        "       %(prog)s --check [name ...]",
        description="Run a NumPy program on the GPU, unedited. With none, list the adapters.",
        epilog="The program is named as for python. Python's own options go before -m wgarray.",
    )
    parser.add_argument(
        "--report",
        action="store_true",
        help="afterwards, say where the time went, and which lines cost most",
    )
    parser.add_argument(
        "--check",
        action="store_true",
        help="test every family of kernel against NumPy on the default device, and print a report; "
        "names, or parts of names, choose some of its cases",
    )
    for option, purpose in _CHOOSING.items():
        parser.add_argument(option, action="append", default=[], metavar="NAME", help=purpose)
    return parser


def _split(words: list[str]) -> tuple[list[str], list[str]]:
    """Split the command line into wgarray's options, and the program with its arguments."""
    for n, word in enumerate(words):
        is_value = n > 0 and words[n - 1] in _CHOOSING
        is_option = word.startswith("-") and word[:2] not in (MODULE, CODE, PIPED) and word != "--"
        if not is_value and not is_option:
            return words[:n], words[n:]
    return words, []


def _entry_point(words: list[str], parser: argparse.ArgumentParser) -> EntryPoint:
    """Read the part of the command line that names a program."""
    first, *rest = words
    if (kind := first[:2]) in (MODULE, CODE):
        rest = [first[2:], *rest] if first[2:] else rest
        if not rest:
            parser.error(f"{kind} needs an argument")
        return EntryPoint(kind, rest[0], rest[1:])
    if first == "--":
        if not rest:
            parser.error("-- needs a script after it")
        first, *rest = rest
    if first != PIPED and not os.access(first, os.R_OK):
        reason = "permission denied" if os.path.exists(first) else "no such file"
        parser.error(f"cannot open {first!r}: {reason}")
    return EntryPoint(PIPED if first == PIPED else PATH, first, rest)


def _named(names: list[str], is_own: bool, parser: argparse.ArgumentParser) -> Choices:
    """Return the choices that `--own` or `--library` makes."""
    places = []
    for name in names:
        found = places_of(name) or ([name] if os.path.exists(name) else [])
        if not found:
            parser.error(f"{name!r} is neither a package that can be imported nor a path")
        if is_own and any(map(needs_numpy, found)):
            parser.error(f"{name!r} must keep the real NumPy")
        places += found
    return choose(places, is_own)


def _run(entry: EntryPoint, chosen: Choices, is_reported: bool) -> None:
    is_own = redirect({**entry.choices, **chosen})
    try:
        if is_reported:
            from wgarray._verdict.run import run_with_report  # other runs do without its imports

            run_with_report(entry, is_own)
        else:
            entry.run()
    finally:
        tool = entry.tool
        if tool and not redirected and not all(map(is_own, files_of(tool))):
            print(_UNUSED.format(tool), file=sys.__stderr__)


def _check(names: list[str], parser: argparse.ArgumentParser) -> None:
    from wgarray._check.run import report, select  # other runs do without its imports

    try:
        cases, workloads = select(names)
    except ValueError as error:
        parser.error(str(error))
    if not report(cases, workloads):
        sys.exit(1)


def main() -> None:
    parser = _parser()
    ours, theirs = _split(sys.argv[1:])
    options = parser.parse_args(ours)
    if options.check:
        if options.report or options.own or options.library:
            parser.error("--check runs no script, and takes no other option")
        _check(theirs, parser)
    elif theirs:
        entry = _entry_point(theirs, parser)
        chosen = {**_named(options.own, True, parser), **_named(options.library, False, parser)}
        _run(entry, chosen, options.report)
    elif ours:
        parser.error(f"{ours[0]} needs a script")
    else:
        list_adapters()


if __name__ == "__main__":
    main()
