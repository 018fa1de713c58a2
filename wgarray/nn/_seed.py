"""The random stream from which layers draw their first weights."""

from typing import Any

import numpy

from wgarray._numpy.creation import asarray

_generator = numpy.random.default_rng()


def manual_seed(seed: int) -> None:
    """Make the weights of layers built from now on repeatable."""
    _generator.bit_generator.state = numpy.random.default_rng(seed).bit_generator.state


def uniform(bound: float, shape: tuple[int, ...], dtype: Any, device: Any) -> Any:
    dtype = numpy.float32 if dtype is None else dtype
    return asarray(_generator.uniform(-bound, bound, shape), dtype, device=device)
