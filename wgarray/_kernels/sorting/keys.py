"""Sort keys: for each dtype, unsigned words that compare as its elements do.

Sorting moves the stored words and derives keys from them as it goes, so every bit survives, and no
dtype needs emulated arithmetic.
"""

import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy

from wgarray._codegen.direct_step import BufferUse
from wgarray._codegen.scalar.tracing import wgsl_function
from wgarray._codegen.scalar.value import Expr, select, smaller, u32
from wgarray._codegen.shader import PAIR, QUAD, Shader
from wgarray._codegen.step import Block, Word
from wgarray._dtypes import (
    UINT32,
    DType,
    is_float,
    is_inexact,
    is_signed,
    is_unsigned,
    word_count,
)

ONES = 0xFFFFFFFF
WHOLE = {1: UINT32, 2: PAIR, 4: QUAD}  # the dtype that loads a whole element, by its words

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

    @property
    def key_dtype(self) -> DType:
        """The dtype to give `key_of`. Integers of one `width` share it, and so share shaders."""
        return self.dtype if is_inexact(self.dtype) else numpy.dtype(f"u{4 * self.width}")

    @property
    def top_bit(self) -> int:
        """The number of a key's most significant bit, within its last word."""
        return min(32, 8 * self.dtype.itemsize) - 1

    @property
    def parameters(self) -> dict[str, int]:
        """The parameters of `key_of`."""
        return {"flip": ONES * self.descending, "sign": is_signed(self.dtype) << self.top_bit}


class Records(NamedTuple):
    """Some contiguous elements that fill whole words, from element `offset` of a block."""

    block: Block
    width: int
    offset: Word = Word()

    @property
    def use(self) -> BufferUse:
        """The binding through which `load_words` reads each element with one load."""
        return BufferUse(self.block, WHOLE[self.width], "read")


def load_words(shader: Shader, buffer: int, index: Expr) -> Words:
    """Load the words of one element from a buffer whose dtype is among `WHOLE`."""
    if shader.buffers[buffer].dtype == UINT32:
        return (shader.load_real(buffer, index),)
    return tuple(shader.load_quad(buffer, index))


def word_of(words: Sequence[Expr], number: Expr) -> Expr:
    """Return the word that has a number which is known only at run time."""
    found = words[0]
    for other, word in enumerate(words[1:], 1):
        found = select(number == other, word, found)
    return found


def key_of(shader: Shader, words: Sequence[Expr], dtype: DType) -> Words:
    """Return the key of the element that is stored as `words`."""
    flip = shader.parameter("flip")
    if is_unsigned(dtype):
        return (*(x ^ flip for x in words[:-1]), words[-1] ^ (flip ^ shader.parameter("sign")))
    return _inexact_key(tuple(words), flip, dtype)


@wgsl_function
def _inexact_key(words: Words, flip: Expr, dtype: DType) -> Words:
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
    marked = high | smaller(low[0], 1) if low else high  # all that matters is if the low word is 0
    is_nan, negative = marked & sign - 1 > infinity, marked > sign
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


def equals(first: Words, second: Words) -> Expr:
    """Return whether two keys are equal."""
    return functools.reduce(operator.and_, (a == b for a, b in zip(first, second)))
