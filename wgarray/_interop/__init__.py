"""What other libraries need to be told about wgarray. Each is told when the user imports it."""

from wgarray._interop.hooks import when_imported

when_imported("einops", "wgarray._interop.einops_backend")
when_imported("dask", "wgarray._interop.dask_values")
when_imported("dask.array", "wgarray._interop.dask_backend")
when_imported("distributed", "wgarray._interop.dask_transfer")
