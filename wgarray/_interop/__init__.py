"""What other libraries need to be told about wgarray. Each is told when the user imports it."""

from wgarray._interop.hooks import when_imported

when_imported("einops", "wgarray._interop.einops_backend")
