"""The size of an `nn.Module` or its gradient, by which Dask decides where to place and spill it."""

from dask.sizeof import sizeof

from wgarray.nn import Module


@sizeof.register(Module)
def _size(module: Module) -> int:
    return sum(map(sizeof, [*module.parameters(), *module.buffers()]))
