"""A strided view of a storage, which is what every rule takes and returns."""

from wgarray._core.home import Gate
from wgarray._core.storage import Storage
from wgarray._dtypes import DType
from wgarray._layouts import Layout, Shape


class Value:
    """A strided view of a storage. Holding one keeps its contents alive across flushes."""

    __slots__ = ("_layout", "_offset", "_storage")

    def __init__(self, storage: Storage, layout: Layout, offset: int = 0) -> None:
        self._storage = storage
        self._layout = layout
        self._offset = offset

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return self._layout.shape

    @property
    def dtype(self) -> DType:
        """The type of the elements, as a NumPy dtype."""
        return self._layout.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._layout.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._layout.size

    def _forget_view(self, gate: Gate) -> None:
        """Let go of any NumPy view that is behind this gate. Only arrays have such views."""
