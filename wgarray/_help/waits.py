"""The NumPy functions that wait for the device. tests/names/waits.py writes this."""

ALWAYS = {
    "allclose", "argwhere", "array2string", "array_repr", "array_str", "extract", "flatnonzero",
    "intersect1d", "linalg.cholesky", "linalg.eig", "linalg.eigh", "linalg.eigvals",
    "linalg.eigvalsh", "linalg.inv", "linalg.lstsq", "linalg.matrix_rank", "linalg.pinv",
    "linalg.solve", "linalg.svd", "linalg.svdvals", "linalg.tensorinv", "linalg.tensorsolve",
    "mask_indices", "nonzero", "polydiv", "polyfit", "polymul", "put_along_axis", "save", "savetxt",
    "savez", "savez_compressed", "union1d", "unique", "unique_all", "unique_counts",
    "unique_inverse", "unique_values",
}  # fmt: skip

SOMETIMES = {
    "array_equal", "array_equiv", "asarray_chkfinite", "average", "bincount", "choose", "compress",
    "cov", "delete", "digitize", "emath.arccos", "emath.arcsin", "emath.arctanh", "emath.log",
    "emath.log10", "emath.log2", "emath.logn", "emath.power", "emath.sqrt", "fromiter", "geomspace",
    "histogram", "histogram2d", "histogram_bin_edges", "histogramdd", "insert", "interp",
    "iscomplexobj", "ix_", "linalg.cond", "linalg.matrix_norm", "linalg.matrix_power",
    "linalg.norm", "nanargmax", "nanargmin", "nanpercentile", "nanquantile", "percentile",
    "piecewise", "poly", "power", "put", "quantile", "ravel_multi_index", "real_if_close", "repeat",
    "roots", "searchsorted", "setdiff1d", "setxor1d", "trim_zeros", "unravel_index", "where",
}  # fmt: skip
