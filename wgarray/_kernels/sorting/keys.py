"""Sort keys: for each dtype, unsigned words that compare as its elements do.

Sorting moves the stored words and derives keys from them as it goes, so every bit survives, and no
dtype needs emulated arithmetic.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy

from wgarray._codegen.scalar.value import Expr, select, u32
from wgarray._codegen.shader import Shader
from wgarray._codegen.step import Binder, Block, Word
from wgarray._dtypes import UINT32, DType, is_float, is_inexact, is_signed, is_unsigned, word_count

ONES = 0xFFFFFFFF

Words = tuple[Expr, ...]  # the words of a key, the least significant first


class SortOrder(NamedTuple):
    """The order in which to sort elements of one dtype. NaN is last in both directions."""

    dtype: DType
    descending: bool = False
    idle_bytes: int = 0  # the leading bytes that are known to be zero in every element

    @property
    def width(self) -> int:
        """The words in an element. A narrow one is widened with zeros before it is sorted."""
        return word_count(self.dtype)

    @property
    def passes(self) -> int:
        """The number of passes that a radix sort takes."""
        return self.dtype.itemsize - self.idle_bytes

    def bind(self, binder: Binder) -> DType:
        """Set the parameters of `key_of`, and return the dtype to give it.

        All integers of one `width` get the same dtype, so that they share their shaders.
        """
        dtype = self.dtype
        sign = 1 << min(32, 8 * dtype.itemsize) - 1 if is_signed(dtype) else 0
        binder.set(flip=ONES * self.descending, sign=sign)
        return dtype if is_inexact(dtype) else numpy.dtype(f"u{4 * self.width}")


class Records(NamedTuple):
    """Where the words of some elements lie in a block.

    Word `w` of element `i` is at `(offset + i) * step + w * plane`.
    """

    block: Block
    step: int
    plane: int
    offset: Word = Word()

    def bind(self, binder: Binder, name: str, mode: str = "read") -> int:
        """Bind the block, set the parameters of `address`, and return the buffer's number."""
        binder.set(**{f"{name}_step": self.step, f"{name}_plane": self.plane})
        binder.values[f"{name}_offset"] = self.offset
        return binder.bind(self.block, UINT32, mode)


def address(shader: Shader, name: str, index: Expr, word: Expr | int) -> Expr:
    """Return the position of one word of an element of the records bound under `name`."""
    offset, step, plane = (shader.parameter(f"{name}_{x}") for x in ("offset", "step", "plane"))
    return (offset + index) * step + plane * word


def load_key(shader: Shader, buffer: int, name: str, index: Expr, dtype: DType) -> Words:
    """Load one element of the records bound under `name`, and return its key."""
    words = [
        shader.load_real(buffer, address(shader, name, index, w)) for w in range(word_count(dtype))
    ]
    return key_of(shader, words, dtype)


def key_of(shader: Shader, words: Sequence[Expr], dtype: DType) -> Words:
    """Return the key of the element that is stored as `words`."""
    flip = shader.parameter("flip")
    if is_unsigned(dtype):
        return (*(x ^ flip for x in words[:-1]), words[-1] ^ (flip ^ shader.parameter("sign")))
    if is_float(dtype):
        return _real_key(words, dtype, flip)[0]
    half = len(words) // 2
    re, re_nan = _real_key(words[:half], dtype, flip)
    im, im_nan = _real_key(words[half:], dtype, flip)
    # NumPy's order is x + yj, x + nanj, nan + yj, nan + nanj. The second kind takes a leading key
    # between infinity's and NaN's, and is then ordered by its real part.
    between = (u32(ONES - 1), *[u32(ONES)] * (half - 1))
    return select(im_nan & ~re_nan, re + between, im + re)


def _real_key(words: Sequence[Expr], dtype: DType, flip: Expr) -> tuple[Words, Expr]:
    """Return the key of a float, and whether the float is NaN."""
    info = numpy.finfo(dtype)
    sign = 1 << min(32, info.bits) - 1
    infinity = sign - (sign >> info.nexp)
    *low, high = words
    size = high & sign - 1
    if low:  # All that matters here is whether the low word is zero.
        size |= (low[0] != 0).to(UINT32)
    is_nan, negative = size > infinity, (high >= sign) & (size != 0)
    flip ^= select(negative, u32(ONES), 0)
    top = ((high | sign) ^ flip) & 2 * sign - 1
    return tuple(select(is_nan, ONES, x) for x in (*(x ^ flip for x in low), top)), is_nan


def precedes(first: Words, second: Words, if_equal: Expr | None = None) -> Expr:
    """Return whether one key is less than another. Equal keys give `if_equal`, or else false."""
    less = if_equal
    for a, b in zip(first, second):
        less = a < b if less is None else (a < b) | ((a == b) & less)
    assert less is not None
    return less
