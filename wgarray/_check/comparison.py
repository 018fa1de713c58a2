"""One result of the device's beside the right one, and the words for a difference."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy

from wgarray._dtypes import is_complex, is_float
from wgarray._types import HostArray

SHOWN = 3  # the wrong elements that are shown, and the leading elements of an input


class Comparison(NamedTuple):
    """A result and what it should be.

    Attributes:
        label: The expression that gave the result.
        inputs: Its arguments.
        got: The device's result.
        want: The right result, which may be more precise unless it must be matched exactly.
        allowed: The greatest error of each element, or None if the bits must be the same.
        may_flush: Whether a zero will do where a subnormal number would be right.
        is_elementwise: Whether each element comes from those at its position in the inputs.
    """

    label: str
    inputs: Sequence[HostArray]
    got: HostArray
    want: HostArray
    allowed: HostArray | None = None
    may_flush: bool = False
    is_elementwise: bool = False

    def difference(self) -> list[str]:
        """Return lines that describe what is wrong, or none if the result is right."""
        got, want = self.got, self.want
        if got.shape != want.shape or (self.allowed is None and got.dtype != want.dtype):
            return [f"{self.label}: got {got.dtype}{got.shape}, want {want.dtype}{want.shape}"]
        with numpy.errstate(all="ignore"):
            wrong = numpy.argwhere(~self._agreement())
        if not len(wrong):
            return []
        lines = [f"{self.label}: {len(wrong):,} of {got.size:,} differ"]
        if not self.is_elementwise:
            lines += [f"  input {_summary(x)}" for x in self.inputs]
        return lines + [f"  {self._element(tuple(at.tolist()))}" for at in wrong[:SHOWN]]

    def _agreement(self) -> HostArray:
        """Return which elements are right."""
        got, want = self.got, self.want
        rounded = want.astype(got.dtype)
        good = _same(got, rounded)
        if self.allowed is not None:
            is_near = (abs(got - want) <= self.allowed) & numpy.isfinite(rounded)
            if self.is_elementwise and is_float(got.dtype):  # a true zero is exact, with its sign
                is_near &= want != 0
            good |= is_near
        if self.may_flush:
            least = abs(want) if self.allowed is None else abs(want) - self.allowed
            good |= (got == 0) & (want != 0) & (least < numpy.finfo(got.dtype).tiny)
        return numpy.asarray(good)

    def _element(self, at: tuple[int, ...]) -> str:
        place = str(list(at))
        if self.is_elementwise and self.inputs:
            place = f"({', '.join(str(x[at]) for x in self.inputs)})"
        text = f"at {place}: got {self.got[at]!s}, want {self.want[at].astype(self.got.dtype)!s}"
        if self.allowed is None or not numpy.isfinite(self.want[at]):
            return text
        return f"{text} within {float(numpy.broadcast_to(self.allowed, self.got.shape)[at]):.2g}"


def _same(got: HostArray, want: HostArray) -> HostArray:
    """Return where two arrays have the same bits, taking all NaNs as one."""
    if is_complex(got.dtype):
        return _same(got.real, want.real) & _same(got.imag, want.imag)
    if not is_float(got.dtype):
        return got == want
    is_equal = (got == want) & (numpy.signbit(got) == numpy.signbit(want))
    return is_equal | (numpy.isnan(got) & numpy.isnan(want))


def _summary(x: HostArray) -> str:
    first = ", ".join(map(str, x.flat[:SHOWN]))
    return f"{x.dtype}{list(x.shape)}: {first}{', ...' * (x.size > SHOWN)}"
