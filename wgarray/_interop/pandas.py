"""How pandas recognises another library's arrays, and how it ranks them as operands."""

# An operator of pandas defers to an operand with a higher `__pandas_priority__`, and a DataFrame
# has 4000. It cannot take another library's matrix as an operand, so matrices must outrank it.
ABOVE_DATA_FRAME = 5000


class UnwrappedByPandas:
    """A base class for arrays that pandas should convert by calling their `to_numpy`.

    The mark is that of pandas' own wrapper of NumPy arrays. Without it, pandas would take a mask
    for a list of the labels or positions 0 and 1.
    """

    __slots__ = ()

    _typ = "npy_extension"


def is_pandas_object(x: object) -> bool:
    """Return whether `x` is a Series, DataFrame, Index or extension array of pandas.

    wgarray's own arrays pass this test too, so rule them out first.
    """
    return hasattr(type(x), "__pandas_priority__")
