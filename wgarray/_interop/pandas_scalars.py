"""Having pandas take wgarray's scalars for NumPy's, as labels and as the values of a column.

Its compiled code knows only Python's and NumPy's numbers, and it has no hook for others. Left to
itself, it would add a second row under a label that it has, and miss NaN in a column of objects.
"""

import functools
from collections.abc import Callable

import numpy
import pandas
from pandas._libs import lib
from pandas.core import common
from pandas.core.generic import NDFrame

from wgarray._array.hosted import PLACED_SCALARS
from wgarray._array.lending import copy_out
from wgarray._types import HostArray


def _plain(key: object) -> object:
    """Return a scalar, or a key that has some, with NumPy's in the place of wgarray's."""
    if type(key) in PLACED_SCALARS:
        return copy_out(key)[()]  # type: ignore[arg-type]
    if type(key) is slice:
        return slice(_plain(key.start), _plain(key.stop), _plain(key.step))
    if type(key) is tuple:
        return tuple(map(_plain, key))
    if type(key) is list and not PLACED_SCALARS.isdisjoint(map(type, key)):
        return list(map(_plain, key))
    return key


def _with_plain_argument(function: Callable[..., object], position: int) -> Callable[..., object]:
    @functools.wraps(function)
    def call(*args: object, **kwargs: object) -> object:
        if len(args) > position:
            args = (*args[:position], _plain(args[position]), *args[position + 1 :])
        return function(*args, **kwargs)

    return call


def _with_plain_elements(convert: Callable[..., HostArray]) -> Callable[..., HostArray]:
    @functools.wraps(convert)
    def call(objects: HostArray, *args: object, **kwargs: object) -> HostArray:
        found = convert(objects, *args, **kwargs)
        if found.dtype != object or PLACED_SCALARS.isdisjoint(map(type, objects)):
            return found
        plain = numpy.fromiter(map(_plain, objects), object, len(objects))
        return convert(plain, *args, **kwargs)

    return call


# Every indexer first passes its key through the one, and every column is inferred by the other.
common.apply_if_callable = _with_plain_argument(common.apply_if_callable, 0)
lib.maybe_convert_objects = _with_plain_elements(lib.maybe_convert_objects)
# This would give its default for a label that has a late IndexError.
NDFrame.get = _with_plain_argument(NDFrame.get, 1)
for _kind in (
    pandas.Index, pandas.RangeIndex, pandas.MultiIndex, pandas.CategoricalIndex,
    pandas.IntervalIndex,
):  # fmt: skip
    for _name in vars(_kind).keys() & {"__contains__", "get_loc"}:
        setattr(_kind, _name, _with_plain_argument(vars(_kind)[_name], 1))
