"""Run the tests' table of NumPy's names, and write docs/coverage.md from what happens."""

import collections
import os
import pathlib
import sys
import textwrap

import wgarray as wg

ROOT = pathlib.Path(__file__).resolve().parent.parent
MEANINGS = {
    "Device": "Every case agreed with NumPy, with no host fallback.",
    "Host": "The cases agreed with NumPy through the counted host fallback.",
    "Missing": "There is no case, or one failed.",
}
INTRODUCTION = """# Coverage

These are NumPy's functions and array methods that compute on numbers. `python
scripts/coverage_table.py` writes this page by running the cases in `tests/names`. They use each
parameter of each function, on dense, strided and empty arrays and on lists, and compare values,
dtypes, shapes, views and exceptions with NumPy's.

Every other public name of NumPy resolves too; see [usage](usage.md#on-the-host).
"""


def place_of(name):
    from names_table import compare
    from test_names import CASES, QUICK, THOROUGH

    wg.reset_stats()
    try:
        for call in CASES[name]:
            for variant in QUICK + THOROUGH:
                compare(call, variant)
    except KeyboardInterrupt:
        raise
    except BaseException:  # pytest's failures are no Exception
        return "Missing"
    return "Host" if wg.stats()["host_fallbacks"] else "Device"


def main():
    os.environ.update(WGARRAY_FALLBACK="ignore", WGARRAY_PLACEMENT="device")
    sys.path += [str(ROOT / "tests"), str(ROOT / "tests/names")]
    from names_table import LISTED

    places = {place: collections.defaultdict(list) for place in MEANINGS}
    for name in sorted(LISTED):
        module, _, last = name.rpartition(".")
        places[place_of(name)][module or "numpy"].append(f"`{last}`")
    lines = [INTRODUCTION, "| Where | Names | Meaning |", "|---|---:|---|"]
    for place, modules in places.items():
        lines.append(f"| {place} | {sum(map(len, modules.values()))} | {MEANINGS[place]} |")
    for place, modules in places.items():
        lines += [f"\n## {place}"] * bool(modules)
        for module, names in sorted(modules.items(), key=lambda pair: -len(pair[1])):
            lines.append("\n" + textwrap.fill(f"**{module}:** {', '.join(names)}", 100))
    (ROOT / "docs/coverage.md").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
