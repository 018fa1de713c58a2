"""Copies, indexing and writes, which move elements and so must keep their bits."""

from collections.abc import Iterator

import numpy

import wgarray
from wgarray._check import samples
from wgarray._check.case import Case, for_dtypes
from wgarray._check.comparison import Comparison
from wgarray._check.promises import Results, exactly, on_device
from wgarray._dtypes import FLOAT32, INT32, INT64, DType
from wgarray._types import HostArray


def _numbered(dtype: DType, *shape: int) -> HostArray:
    return samples.whole(dtype, *shape, low=-120, high=120)


def _transpose(dtype: DType) -> Iterator[Comparison]:
    return exactly(lambda x: {"x.T.copy()": x.T.copy()}, _numbered(dtype, 301, 270))


def _subnormal_copies(dtype: DType) -> Iterator[Comparison]:
    x = numpy.append(samples.special_floats(dtype), numpy.finfo(dtype).smallest_subnormal)
    return exactly(lambda x: {"x[::-1].copy()": x[::-1].copy()}, x)


def _writes(dtype: DType) -> Iterator[Comparison]:
    def formula(x: HostArray) -> Results:
        x[1:] += x[:-1]
        x[::3, 1::2] = 7
        x[:, 2:-1] -= 1
        return {"x[1:] += x[:-1]; x[::3, 1::2] = 7; x[:, 2:-1] -= 1": x}

    return exactly(formula, _numbered(dtype, 61, 67))


def _rearrange() -> Iterator[Comparison]:
    def formula(x: HostArray) -> Results:
        return {
            "roll": numpy.roll(x, (5, -9), (0, 1)),
            "pad": numpy.pad(x, ((1, 2), (3, 0))),
            "concatenate": numpy.concatenate([x, x[::-2]]),
        }

    return exactly(formula, _numbered(FLOAT32, 61, 67))


def _indices(dtype: DType) -> Iterator[Comparison]:
    def formula(x: HostArray, i: HostArray) -> Results:
        taken = x[i]
        x[i] = taken[::-1]
        return {"x[i]": taken, "x[i] = y": x}

    return exactly(formula, _numbered(dtype, 999), samples.whole(INT64, 3001, low=-999, high=999))


def _wrapped_indices() -> Iterator[Comparison]:
    i = samples.whole(INT64, 3001, low=-9999, high=9999)
    return exactly(lambda x, i: {"take": x.take(i, mode="wrap")}, _numbered(FLOAT32, 999), i)


def _bad_index() -> Iterator[Comparison]:
    """Check that a kernel reports an index that is out of range."""

    def formula(x: HostArray, i: HostArray) -> Results:
        try:
            x[i + 1].tolist()
        except IndexError:
            return {"x[i + 1] raises IndexError": wgarray.array(True)}
        return {"x[i + 1] raises IndexError": wgarray.array(False)}

    inputs = _numbered(FLOAT32, 999), numpy.arange(999, dtype=INT64)
    for label, got in on_device(formula, *inputs).items():
        yield Comparison(label, inputs, got, numpy.array(True))


def _masks() -> Iterator[Comparison]:
    def formula(x: HostArray) -> Results:
        return {"x[x > 0]": x[x > 0], "flatnonzero(x > 0)": numpy.flatnonzero(x > 0)}

    return exactly(formula, _numbered(FLOAT32, 30_011))


def _scatter_add(dtype: DType, points: int = 3001) -> Iterator[Comparison]:
    def formula(x: HostArray, i: HostArray, y: HostArray) -> Results:
        numpy.add.at(x, i, y)
        return {"add.at(x, i, y)": x}

    i = samples.whole(INT32, points, low=0, high=points // 20)
    i[::3] = 7
    x = samples.whole(dtype, points // 20 + 1)
    return exactly(formula, x, i, samples.whole(dtype, points, seed=1))


def _tally(dtype: DType) -> Iterator[Comparison]:
    """Add to more cells than a workgroup keeps, and to one of them far more often."""
    return _scatter_add(dtype, 60_011)


CASES = [
    *for_dtypes("transpose", _transpose, "int8 float32 complex128"),
    *for_dtypes("copy", _subnormal_copies, "float32 float64"),
    *for_dtypes("write", _writes, "int8 float32"),
    Case("roll-pad-join", _rearrange),
    *for_dtypes("index", _indices, "int16 float64"),
    Case("index-wrapped", _wrapped_indices),
    Case("index-out-of-range", _bad_index),
    Case("mask", _masks),
    *for_dtypes("scatter-add", _scatter_add, "int32 float32"),
    *for_dtypes("tally", _tally, "int32 int64 float32 float64"),
]
