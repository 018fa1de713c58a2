"""The core's data types: primitives, nodes, storages, values and traces."""
