"""Time scikit-learn's fits on wgarray's arrays, beside NumPy's, and CuPy's where it is installed.

    python benchmarks/estimators.py [--rows N] [--only PATTERN] [--alone] [--json FILE]

The method is that of `run.py`, and the data is on the device before the clock starts. Each library
gets scikit-learn's default solver for it: `Ridge` takes a Cholesky factor with NumPy, and a dearer
SVD with the others. What each fit found is checked against NumPy's.
"""

import argparse
import json
import os
import pathlib
import re
import sys
import warnings
from functools import partial
from typing import Any

import numpy
from run import agrees, libraries, seconds_per_call

import wgarray

FEATURES = 100
RTOL = 2e-3  # of the largest value; L-BFGS stops on a gradient of 1e-4


def fits(rows: int) -> dict[str, tuple[Any, list[Any], str]]:
    """Each estimator, its data, and the attribute that holds its answer."""
    from sklearn.decomposition import PCA
    from sklearn.linear_model import LogisticRegression, Ridge

    rng = numpy.random.default_rng(0)
    x = rng.standard_normal((rows, FEATURES), "float32")
    x *= numpy.geomspace(4, 0.25, FEATURES, dtype="float32")
    y = x @ rng.standard_normal(FEATURES, "float32") / 8 + rng.standard_normal(rows, "float32")
    return {
        "PCA": (PCA(10), [x], "components_"),
        "Ridge": (Ridge(), [x, y], "coef_"),
        "LogisticRegression": (LogisticRegression(), [x, (y > 0).astype("int64")], "coef_"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000, help=f"of {FEATURES} float32 each")
    parser.add_argument("--only", default="", help="run the fits whose name matches this pattern")
    parser.add_argument("--alone", action="store_true", help="leave out CuPy")
    parser.add_argument("--json", help="also write the figures to this file")
    options = parser.parse_args()
    os.environ.update(WGARRAY_FALLBACK="error", SCIPY_ARRAY_API="1")  # before SciPy is imported
    warnings.filterwarnings("ignore", "Using Array API dispatch")  # which names Ridge's solver
    import sklearn

    peers = libraries(not options.alone, with_jax=False)
    print(wgarray.zeros(1).device, f"scikit-learn {sklearn.__version__}, {options.rows:,} rows")
    print(f"{'ms per fit':22}" + "".join(f"{x.name:>10}" for x in peers) + f"{'vs NumPy':>10}")
    figures: dict[str, dict[str, float]] = {}
    wrong = []
    for name, (estimator, inputs, answer) in fits(options.rows).items():
        if not re.search(options.only, name):
            continue
        times, want = figures.setdefault(name, {}), None
        for library in peers:
            fit = partial(estimator.fit, *map(library.upload, inputs))
            with sklearn.config_context(array_api_dispatch=library.name != "NumPy"):
                got = library.download(getattr(fit(), answer))
                times[library.name] = seconds_per_call(fit, library.wait)["single"]
            want = got if want is None else want
            if not agrees(got, want, RTOL):
                wrong.append(f"{library.name} on {name}")
        cells = "".join(f"{1e3 * seconds:10.1f}" for seconds in times.values())
        print(f"{name:22}{cells}{times['NumPy'] / times['wgarray']:9.2f}x", flush=True)
    if options.json:
        found = {"rows": options.rows, "seconds": figures}
        pathlib.Path(options.json).write_text(json.dumps(found, indent=1))
    if wrong:
        sys.exit("Answers that differ from NumPy's: " + "; ".join(wrong))


if __name__ == "__main__":
    main()
