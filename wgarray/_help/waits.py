"""The NumPy functions that wait for the device. tests/names/waits.py writes this."""

ALWAYS = {
    "allclose", "argwhere", "array2string", "array_repr", "array_str", "bincount", "emath.arccos",
    "emath.arcsin", "emath.arctanh", "emath.log", "emath.log10", "emath.log2", "emath.logn",
    "emath.power", "emath.sqrt", "flatnonzero", "fromiter", "histogram_bin_edges", "histogramdd",
    "intersect1d", "linalg.cholesky", "linalg.eig", "linalg.eigh", "linalg.eigvals",
    "linalg.eigvalsh", "linalg.inv", "linalg.lstsq", "linalg.matrix_rank", "linalg.pinv",
    "linalg.solve", "linalg.svd", "linalg.svdvals", "linalg.tensorinv", "linalg.tensorsolve",
    "mask_indices", "nonzero", "polydiv", "polyfit", "polymul", "put_along_axis", "save", "savetxt",
    "savez", "savez_compressed", "setdiff1d", "setxor1d", "union1d", "unique", "unique_all",
    "unique_counts", "unique_inverse", "unique_values",
}  # fmt: skip

SOMETIMES = {
    "array_equal", "array_equiv", "asarray_chkfinite", "average", "choose", "compress", "cov",
    "delete", "digitize", "extract", "geomspace", "histogram", "histogram2d", "insert",
    "iscomplexobj", "ix_", "linalg.cond", "linalg.matrix_norm", "linalg.matrix_power",
    "linalg.norm", "nanargmax", "nanargmin", "nanpercentile", "nanquantile", "percentile",
    "piecewise", "poly", "power", "put", "quantile", "ravel_multi_index", "real_if_close", "repeat",
    "roots", "trim_zeros", "unravel_index", "where",
}  # fmt: skip
