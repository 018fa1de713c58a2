"""How `python -m wgarray` runs a program, with wgarray in place of the NumPy that it imports."""
