"""The size of a model or its gradient, by which Dask places and spills it."""

from dask.sizeof import sizeof

from wgarray.nn import Module


@sizeof.register(Module)
def _size(module: Module) -> int:
    return sum(map(sizeof, [*module.parameters(), *module.buffers()]))
