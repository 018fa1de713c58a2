"""The adapter that each library gets when the user imports it.

`wgarray/__init__.py` imports this module last, since the adapters need the whole package.
"""

from wgarray._interop.hooks import when_imported

when_imported("einops", "wgarray._interop.einops")
when_imported("dask", "wgarray._interop.dask_values")
when_imported("dask.array", "wgarray._interop.dask_backend")
when_imported("distributed", "wgarray._interop.dask_transfer")
when_imported("numba", "wgarray._interop.numba")
when_imported("sqlite3", "wgarray._interop.sqlite3")
when_imported("pandas", "wgarray._interop.pandas_scalars")
when_imported("scipy", "wgarray._interop.scipy")
