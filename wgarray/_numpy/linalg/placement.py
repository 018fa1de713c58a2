"""The placement of large products and factorisations, which may be slow in emulated float64.

Only a call that would otherwise run on the device comes here, so small work never does.
"""

from __future__ import annotations

import contextvars
import dataclasses
import functools
import math
import typing
from collections.abc import Callable, Sequence

import numpy

from wgarray._array.core import Array, wrap
from wgarray._array.host_call import Arguments, Keywords, Operands, run_on_host
from wgarray._array.hosted import HOST_ARRAY, home_of_array, is_followed, is_on_host
from wgarray._core.device_only import is_device_only
from wgarray._core.home import Home, home_of
from wgarray._core.policy import policy
from wgarray._core.trace import in_progress
from wgarray._core.value import Value
from wgarray._dtypes import COMPLEX128, FLOAT64, DType, is_complex, is_inexact
from wgarray._engine.open_devices import stream_of
from wgarray._layouts import extent
from wgarray._names import Function
from wgarray._placement import accounts
from wgarray._placement.conventions import NeedsDevice
from wgarray._placement.linear_algebra import (
    DISCRETE,
    METHODS,
    Method,
    Prices,
    Speeds,
    product_prices,
    speeds_of,
)
from wgarray._placement.mirror import whole_layout
from wgarray._placement.rules import HostRule, rule_for
from wgarray._placement.work import PRODUCTS_PER_ELEMENT, broadcast_size
from wgarray._primitives.matmul import TINY_MATRIX, matmul
from wgarray._runtime.adapters import Device

T = typing.TypeVar("T")

MAX_COPIED_BYTES = 64 << 20  # the largest copy that NumPy may make of a matrix which repeats itself

_is_placed = contextvars.ContextVar("inside a factorisation", default=False)
_DOUBLES = FLOAT64, COMPLEX128
_MATMUL = HostRule(functools.partial(numpy.matmul, order="C"))


@functools.cache
def device_speeds(device: Device) -> Speeds | None:
    """Return the speeds of a device that emulates float64, and None for any other.

    One that offers float64 is opened, because only its probes can tell whether that will be used.
    """
    is_native = FLOAT64 in device.native_dtypes and stream_of(device).target.float64
    return None if is_native else speeds_of(device.kind)


def _emulation_speeds(home: Home) -> Speeds | None:
    """Return the speeds of a home's device, or None if the host is to get no large work now."""
    if policy.limit < 0 or (speeds := device_speeds(home.device)) is None:
        return None
    return None if in_progress() or is_device_only() or _is_placed.get() else speeds


def keeping_products(compute: Callable[[], T]) -> T:
    """Run a factorisation's device code, whose products must stay there, as they do in a replay."""
    context = contextvars.copy_context()  # so that no interrupt can leave the variable set
    context.run(_is_placed.set, True)
    return context.run(compute)


def _is_cheaper_on_host(prices: Prices, dtype: DType, arrays: Sequence[Array]) -> bool:
    """Return whether the host wins, if it fetches what it lacks and then uploads the results."""
    absent = {id(x._storage): x._storage for x in arrays if not is_on_host(x)}.values()
    fetches = sum(accounts.fetch_price(whole_layout(storage).nbytes) for storage in absent)
    upload = prices.results * dtype.itemsize / accounts.UPLOADED_PER_MICROSECOND
    return prices.host + fetches + upload < prices.device


def _on_host(rule: HostRule, home: Home, args: Arguments, kwargs: Keywords) -> object:
    """Return NumPy's result, or None if only the device may compute it."""
    try:
        operands = Operands(args, kwargs)
        if any(is_followed(x) or home_of_array(x) is not home for x in operands.arrays):
            return None
        with home.lock:
            home.is_busy = True
            return run_on_host(rule, rule.function, operands, home, args, kwargs)
    except NeedsDevice:
        return None


def _would_swell(x: Value) -> bool:
    """Return whether a matrix is a huge broadcast, or windows, which NumPy would copy for BLAS."""
    shape, strides = x.shape[-2:], x._layout.strides[-2:]
    size, (low, high) = math.prod(shape), extent(shape, strides)
    repeats = 0 in strides or size > 2 * (high - low + 1)
    return repeats and size * x.dtype.itemsize > MAX_COPIED_BYTES


def placed_matmul(a: Value, b: Value) -> Value:
    """Multiply (..., M, K) by (..., K, N), of one dtype, on the side where that is cheaper."""
    dtype = a._layout.dtype
    if dtype in _DOUBLES and (speeds := _emulation_speeds(home := home_of_array(a))):
        (m, k), n = a.shape[-2:], b.shape[-1]
        count = broadcast_size(a.shape[:-2], b.shape[:-2])
        is_large = count * m * n * max(1, k / PRODUCTS_PER_ELEMENT) > policy.limit
        # A thin product is limited by memory, and on the device it fuses with its operands.
        is_thin = min(m, n, k) <= 2 or m * n <= TINY_MATRIX
        if is_large and not is_thin and speeds is not DISCRETE:
            arrays = [x if isinstance(x, Array) else wrap(x) for x in (a, b)]
            prices = product_prices(speeds, count, m, n, k, is_complex(dtype))
            if _is_cheaper_on_host(prices, dtype, arrays) and not any(map(_would_swell, arrays)):
                found = _on_host(_MATMUL, home, arrays, {})
                if isinstance(found, Value):
                    return found
    return matmul(a, b)


def _host_home(method: Method, args: Arguments, kwargs: Keywords) -> Home | None:
    """Return the home of a factorisation that is cheaper on the host, and otherwise None."""
    given = [*args, *(kwargs[name] for name in "ab" if name in kwargs)][: method.operands]
    given = [x for x in given if isinstance(x, Array) or type(x) is HOST_ARRAY]
    if len(given) < method.operands or given[0].ndim < 2:
        return None
    sizes, dtypes = [x.size for x in given], [x.dtype for x in given]
    is_single = all(is_inexact(x) and x not in _DOUBLES for x in dtypes)
    if is_single or max(sizes) <= policy.limit or not min(sizes):
        return None
    arrays = [x for x in given if isinstance(x, Array)]
    home = home_of_array(arrays[0]) if arrays else home_of()
    if (speeds := _emulation_speeds(home)) is None:
        return None
    dtype = COMPLEX128 if any(map(is_complex, dtypes)) else FLOAT64
    prices = method.prices(speeds, [x.shape for x in given], is_complex(dtype))
    return home if _is_cheaper_on_host(prices, dtype, arrays) else None


def or_lapack(device_code: Function) -> Function:
    """Decorate the device code of a factorisation, so that LAPACK does it where that is cheaper."""
    name = device_code.__name__
    rule = rule_for(f"linalg.{name}", getattr(numpy.linalg, name), device_code, waits=False)
    assert rule is not None
    method, unlimited = METHODS[name], dataclasses.replace(rule, work=None)

    @functools.wraps(device_code)
    def call(*args: object, **kwargs: object) -> object:
        home = None if policy.limit < 0 else _host_home(method, args, kwargs)
        found = home and _on_host(unlimited, home, args, kwargs)
        return device_code(*args, **kwargs) if found is None else found

    return typing.cast(Function, call)
