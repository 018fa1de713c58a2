"""The primitives of the matrix factorisations."""
