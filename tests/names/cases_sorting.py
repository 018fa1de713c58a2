"""Sorting, searching and sets."""

import numpy
from numpy.lib import NumpyVersion

# Only the element at `kth` has a fixed place, so each side is sorted before it is compared.
_SIDES = "[np.sort(x, {1}) for x in np.split({0}, [1, 2], {1})]"

CASES = {
    "sort": [
        "np.sort(n)",
        "np.sort(a, None, 'stable')",
        "np.sort(a, 0, stable=True)",
        "np.sort(a, order='x')",
        "np.sort(z)",
    ],
    "argsort": [
        "np.argsort(n, stable=True)",
        "np.argsort(a, None, 'stable')",
        "np.argsort(z)",
        "np.argsort(a, order='x')",
    ],
    "sort_complex": ["np.sort_complex(a)", "np.sort_complex(z)"],
    "partition": [
        _SIDES.format("np.partition(n, 1)", 1),
        _SIDES.format("np.partition(a, [1, -1], None, 'introselect')", 0),
        "np.partition(v, i)[:3]",
        "np.partition(a, 4)[:, :0]",
        "np.partition(a, 1.0)",
        "np.partition(a, 1, order='x')",
    ],
    "argpartition": [
        _SIDES.format("np.take_along_axis(np.asarray(a), np.argpartition(a, 1), 1)", 1),
        "np.sort(np.argpartition(a, -2, None, 'introselect'))",
        "np.argpartition(z, 0)",
        "np.argpartition(a, 1, kind='stable')",
        "np.argpartition(a, 1, order='x')",
    ],
    "lexsort": [
        "np.lexsort((v, i))",
        "np.lexsort(n)",
        "np.lexsort([a, m], 0)",
        "np.lexsort(v)",
        "np.lexsort((v, a))",
    ],
    "searchsorted": [
        "np.searchsorted(r, a)",
        "np.searchsorted(r, 4, 'right')",
        "np.searchsorted(v, w, sorter=np.argsort(v))",
        "np.searchsorted(a, 1)",
    ],
    "isin": [
        "np.isin(a, v)",
        "np.isin(n, n, False, True, kind='sort')",
        "np.isin(a, v, kind='table')",
    ],
    "unique": [
        "np.unique(n)",
        "np.unique(a, True, True, True, sorted=True)",
        "np.unique(n, equal_nan=False)",
        "np.unique(np.concatenate([n, a, n, a]), True, True, True, 0)",
        "np.unique(np.greater(t, 0), return_counts=True, axis=-1)",
        "np.unique(a, axis=2)",
    ],
    "unique_all": ["np.unique_all(a)", "np.unique_all(z)", "np.unique_all()"],
    "unique_counts": ["np.unique_counts(n)", "np.unique_counts(a, 0)"],
    "unique_inverse": ["np.unique_inverse(a)", "np.unique_inverse(a, 0)"],
    "unique_values": ["np.sort(np.unique_values(n))", "np.unique_values(a, 0)"],
    "union1d": [
        "np.union1d(a, v)",
        "np.union1d(n, i)",
        "np.union1d(v, 3)",
        "np.union1d(a, [[1], 2])",
    ],
    "intersect1d": [
        "np.intersect1d(n, n)",
        "np.intersect1d(a, t, return_indices=True)",
        "np.intersect1d(r, [7, 3, 1], True, True)",
        "np.intersect1d(a, [[1], 2])",
    ],
    "setdiff1d": [
        "np.setdiff1d(t, a)",
        "np.setdiff1d(r[::-1], [2, 3], True)",
        "np.setdiff1d(a, [[1], 2])",
    ],
    "setxor1d": [
        "np.setxor1d(t, n)",
        "np.setxor1d(r, [7, 3, 1], True)",
        "np.setxor1d(a, [[1], 2])",
    ],
}

if NumpyVersion(numpy.__version__) >= "2.5.0":
    for _name in ("sort", "argsort"):
        CASES[_name] += [f"np.{_name}(n, stable=True, descending=True)"]
