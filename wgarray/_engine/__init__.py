"""Lazy evaluation: `apply` appends nodes to a `stream`, whose flush runs a cached plan.

`program` finds the live nodes. `plan` turns them into plain data, through `fusion` (which values
are stored), `schedule` (the kernels and their order) and `slots` (which buffer holds what).
`loaded_plan` compiles that data on a device. `capture`, `graph` and `replay` serve `jit` and loops.
"""
