"""The value of `ndarray.flags`."""

from wgarray import _layouts
from wgarray._array.core import Array
from wgarray._core.links import apparent_layout


class Flags:
    """The value of `ndarray.flags`: the memory layout, and whether the array may be written."""

    __slots__ = ("_array",)

    _SHORT = (
        ("c", "c_contiguous"), ("f", "f_contiguous"), ("o", "owndata"),
        ("w", "writeable"), ("a", "aligned"), ("x", "writebackifcopy"),
    )  # fmt: skip

    def __init__(self, array: Array) -> None:
        self._array = array

    @property
    def c_contiguous(self) -> bool:
        return apparent_layout(self._array).contiguous

    @property
    def f_contiguous(self) -> bool:
        layout = apparent_layout(self._array)
        return _layouts.is_contiguous(layout.shape[::-1], layout.strides[::-1])

    @property
    def owndata(self) -> bool:
        return self._array._base is None

    @property
    def writeable(self) -> bool:
        return self._array._writeable

    @writeable.setter
    def writeable(self, allowed: bool) -> None:
        x = self._array
        overlaps = not _layouts.is_injective(x.shape, x._layout.strides) and x.size > 0
        if allowed and (overlaps or (x._base is not None and not x._base._writeable)):
            raise ValueError("cannot set WRITEABLE flag to True of this array")
        x._point_at(x)  # its NumPy view may be read-only
        x._writeable = bool(allowed)

    @property
    def forc(self) -> bool:
        """Whether the array is contiguous in Fortran order or in C order."""
        return self.f_contiguous or self.c_contiguous

    @property
    def fnc(self) -> bool:
        """Whether the array is contiguous in Fortran order but not in C order."""
        return self.f_contiguous and not self.c_contiguous

    @property
    def carray(self) -> bool:
        """Whether the array is contiguous in C order, and may be written."""
        return self.c_contiguous and self.writeable

    @property
    def farray(self) -> bool:
        """Whether the array is contiguous in Fortran order alone, and may be written."""
        return self.fnc and self.writeable

    behaved = property(writeable.fget)  # type: ignore[attr-defined]
    contiguous, fortran = c_contiguous, f_contiguous
    aligned, writebackifcopy = True, False

    def _name(self, key: str) -> str:
        """Return the attribute that a key such as "W" or "WRITEABLE" stands for."""
        short = dict(self._SHORT, b="behaved", ca="carray", fa="farray")
        name = short.get(key.lower(), key.lower())
        if not hasattr(self, name):
            raise KeyError("Unknown flag")
        return name

    def __getitem__(self, key: str) -> bool:
        return bool(getattr(self, self._name(key)))

    def __setitem__(self, key: str, value: bool) -> None:
        setattr(self, self._name(key), value)

    def __eq__(self, other: object) -> bool:
        if not hasattr(other, "writebackifcopy"):  # as NumPy's flags have too
            return NotImplemented
        return all(getattr(self, name) == getattr(other, name) for _, name in self._SHORT)

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        return "".join(f"  {name.upper()} : {self[name]}\n" for _, name in self._SHORT)
