"""Lets `sqlite3` store device scalars as numbers, and arrays as their bytes."""

import sqlite3

from wgarray._array.ndarray import IntegerScalar, RealScalar, Scalar, ndarray

for _kind in Scalar, IntegerScalar, RealScalar:
    sqlite3.register_adapter(_kind, _kind.item)
sqlite3.register_adapter(ndarray, lambda x: x.data)
