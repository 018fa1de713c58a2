"""Type aliases that name the array class, which `wgarray._types` cannot import."""

from collections.abc import Sequence
from typing import TypeAlias

from wgarray._array.ndarray import ndarray
from wgarray._types import ArrayLike, HostArray

AnyArray: TypeAlias = ndarray | HostArray  # an array on either side
Arrays: TypeAlias = Sequence[ArrayLike] | AnyArray  # a sequence of arrays, or the rows of one
