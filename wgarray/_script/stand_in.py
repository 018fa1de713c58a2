"""The module that `import numpy` gives: wgarray's names, with NumPy's version."""

import functools
import types
from collections.abc import Callable

import numpy

import wgarray


class StandIn(types.ModuleType):
    """A module that stays itself when a function that uses it is pickled for a worker."""

    def __reduce__(self) -> tuple[Callable[[], types.ModuleType], tuple[()]]:
        return stand_in, ()


@functools.cache
def stand_in() -> types.ModuleType:
    """Return the one stand-in. It holds the names itself, so that look-ups are quick."""
    module = StandIn(wgarray.__name__)
    names = vars(module)

    def find(name: str) -> object:
        return names.setdefault(name, getattr(numpy if name.startswith("_") else wgarray, name))

    names.update({k: v for k, v in vars(wgarray).items() if k[0] != "_" or k.endswith("__")})
    names.update(
        __version__=numpy.__version__, __all__=[*wgarray.__all__, "__version__"], __getattr__=find
    )
    return module
