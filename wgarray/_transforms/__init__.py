"""Function transforms: derivatives, `vmap`, `jit` and traced control flow."""
