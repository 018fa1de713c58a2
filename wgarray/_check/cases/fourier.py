"""Fourier transforms, in lengths that choose each kind of pass."""

import math
from collections.abc import Callable, Iterator

import numpy

from wgarray._check import samples
from wgarray._check.case import Case, for_dtypes
from wgarray._check.comparison import Comparison
from wgarray._check.promises import doubled, in_norm, on_device
from wgarray._dtypes import DType
from wgarray._types import HostArray


def _transforms(
    name: str, function: Callable[[HostArray], HostArray], shape: tuple[int, ...], dtypes: str
) -> list[Case]:
    """Return cases in which each halving of the length may add one epsilon to the error."""

    def run(dtype: DType) -> Iterator[Comparison]:
        x = samples.normal(dtype, *shape)
        for label, got in on_device(lambda x: {function.__name__: function(x)}, x).items():
            yield in_norm(math.log2(shape[-1]), label, [x], got, function(doubled(x)))

    return for_dtypes(name, run, dtypes)


CASES = [
    *_transforms("fft-short", numpy.fft.fft, (5, 840), "complex64 complex128"),
    *_transforms("fft-prime", numpy.fft.fft, (3, 331), "complex64"),
    *_transforms("fft-prime-rows", numpy.fft.ifft, (600, 127), "complex64"),
    *_transforms("fft-long", numpy.fft.ifft, (3 << 16,), "complex64"),
    *_transforms("fft-rows", numpy.fft.fft, (1100, 120), "complex128"),
    *_transforms("fft-real", numpy.fft.rfft, (256, 560), "float32"),
    *_transforms("fft-hermitian", numpy.fft.irfft, (256, 257), "complex64"),
]
