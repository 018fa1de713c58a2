"""Kernels of the matrix factorisations.

The primitives in `wgarray._primitives.linalg` arrange these steps into blocked algorithms:

- LU, Cholesky and triangular solves use `lu`, `cholesky`, `triangular` and `triangular_update`.
- QR uses `householder`, `tall_panel` and `block_reflector`.
- Eigenvalues and singular values use `jacobi`. `tridiagonal` and `inverse_iteration` give it a
  first estimate of the vectors.

In the docstrings here, x* is the conjugate transpose of x, and a panel is a few adjacent columns.
"""
