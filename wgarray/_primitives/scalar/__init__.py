"""The scalar table: the code and the derivatives of each elementwise function."""
