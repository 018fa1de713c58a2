"""Everything that knows the insides of another library, in files that are named for the library.

The files are of two kinds. Those that the package itself imports, such as `numpy` and `wgpu`, give
public names to private things, and are in the lowest layer. The adapters, such as Dask's, are in
the highest, and `registration` imports each one when the user imports its library.

The tests in tests/interop and tests/peers/test_interop_*.py fail when a library changes something
that these files rely on.
"""
