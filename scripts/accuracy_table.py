"""Measure the worst error of each inexact function, and write the table in docs/numerics.md."""

import argparse
import importlib
import math
import os
import pathlib
import sys

import wgarray as wg

ROOT = pathlib.Path(__file__).resolve().parent.parent
START, END = "<!-- accuracy table -->", "<!-- end of accuracy table -->"
DTYPES = ["float16", "float32", "float64", "complex64", "complex128"]


def cell(error):
    """Rounded up, so that the figure is a bound."""
    return f"{math.ceil(error * 100) / 100:.2f}" if math.isfinite(error) else "wrong"


def ufunc_rows():
    from accuracy_cases import UFUNCS, case_of
    from accuracy_errors import measure

    for name in UFUNCS:
        cases = [case_of(name, dtype) for dtype in DTYPES]
        if any(case.promise in ("real", "complex") for case in cases):
            words = {"exact": "exact", "refused": "-"}
            yield name, [words.get(c.promise) or cell(measure(c).errors.max()) for c in cases]


def special_rows():
    worst = importlib.import_module("test_special").worst_errors()
    for name in dict.fromkeys(name for name, _ in worst):
        yield (
            f"special.{name}",
            [cell(worst[name, t]) if (name, t) in worst else "-" for t in DTYPES],
        )


def table():
    device = wg.zeros(1, "float32").device
    lines = [
        f"Worst error in ulp on {device.name} ({device.backend}), driver {device.driver}, "
        f"with `WGARRAY_FEATURES` {features()}.",
        "",
        f"| Function | {' | '.join(DTYPES)} |",
        "|---|" + "--:|" * len(DTYPES),
    ]
    rows = [*ufunc_rows(), *special_rows()]
    return "\n".join(lines + [f"| `{name}` | {' | '.join(cells)} |" for name, cells in rows])


def features():
    setting = os.environ.get("WGARRAY_FEATURES")
    return f"set to `{setting}`" if setting else "unset"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--output",
        type=pathlib.Path,
        default=ROOT / "docs" / "numerics.md",
        metavar="FILE",
        help="the page to update; one that does not exist is made with the table alone",
    )
    parser.add_argument("--print", action="store_true", help="print the table and write nothing")
    options = parser.parse_args()
    # Without these settings the table could show NumPy's errors.
    os.environ.update(WGARRAY_FALLBACK="error", WGARRAY_PLACEMENT="device")
    sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "tests" / "accuracy")]
    if options.print:
        print(table())
        return
    page = options.output.read_text("utf-8") if options.output.exists() else f"{START}\n{END}\n"
    before, _, rest = page.partition(START)
    _, found, after = rest.partition(END)
    if not found:
        parser.error(f"{options.output} needs a line {START} and, after it, a line {END}")
    options.output.write_text(f"{before}{START}\n{table()}\n{END}{after}", "utf-8")


if __name__ == "__main__":
    main()
