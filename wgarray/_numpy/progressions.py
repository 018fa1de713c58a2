"""Geometric progressions."""

from typing import Any

import numpy

from wgarray._array.convert import device_dtype, tape_among, to_device
from wgarray._array.dispatch import implements
from wgarray._dtypes import FLOAT64, INT64
from wgarray._numpy import creation
from wgarray._numpy.operands import beside


@implements(numpy.logspace, creates=True)
def logspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    """`base` raised to `num` equally spaced powers from `start` to `stop`."""
    dtype, given = dtype if dtype is None else device_dtype(dtype), (start, stop, base)
    start, stop, base = (beside(x, *given) for x in given)
    tape = tape_among(given)
    if numpy.ndim(base):
        rank = max(map(numpy.ndim, (start, stop, base)))
        start, stop, base = (
            creation.array(to_device(x, None, tape), copy=None, ndmin=rank)
            for x in (start, stop, base)
        )
        base = numpy.expand_dims(base, axis)
    found = base ** creation.linspace(start, stop, num, endpoint, axis=axis, device=tape.device)
    return found if dtype is None else found.astype(dtype, copy=False)


@implements(numpy.geomspace, creates=True)
def geomspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0
) -> Any:
    """`num` numbers from `start` to `stop`, with a fixed ratio between neighbours."""
    ends = [beside(x, start, stop) for x in (start, stop)]
    if any(numpy.any(x == 0) for x in ends):
        raise ValueError("Geometric sequence cannot include zero")
    work = device_dtype(numpy.result_type(*ends, FLOAT64, device_dtype(dtype)))
    start, stop = (x.astype(work) if hasattr(x, "dtype") else work.type(x) for x in ends)
    # Turned so that it starts on the positive axis, the sequence needs no branch of the logarithm.
    turn = numpy.sign(start)
    start, stop = start / turn, stop / turn
    found = logspace(numpy.log10(start), numpy.log10(stop), num, endpoint)
    found[:1] = start
    if endpoint and num > 1:
        found[-1] = stop
    found = numpy.moveaxis(found * turn, 0, axis)
    return found if dtype is None else found.astype(dtype, copy=False)


@implements(numpy.vander)
def vander(x: Any, N: Any = None, increasing: bool = False) -> Any:
    """The matrix whose columns are powers of a vector, by default the highest first."""
    x = to_device(x)
    if x.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    shape, dtype = (len(x), len(x) if N is None else N), numpy.promote_types(x.dtype, INT64)
    powers = creation.ones(shape, dtype, device=x.device)
    factor, known, width = x.astype(dtype)[:, None], 1, powers.shape[1]
    while known < width:  # `factor` is x ** known, and doubles the columns that are done
        powers[:, known : 2 * known] = powers[:, : min(known, width - known)] * factor
        factor, known = factor * factor, 2 * known
    return powers if increasing else powers[:, ::-1].copy()
