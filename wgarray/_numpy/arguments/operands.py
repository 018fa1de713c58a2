"""Operands of formulas in which a Python number must keep its weak type."""

from typing import Any

from wgarray._array.convert import stream_among, to_device
from wgarray._array.ufunc import is_host_scalar


def beside(x: Any, *others: Any) -> Any:
    """A host scalar as it is; anything else on the device of the first array among `others`."""
    return x if is_host_scalar(x) else to_device(x, None, stream_among(others))
