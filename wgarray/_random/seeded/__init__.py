"""Large draws of seeded generators, which the device makes from NumPy's own random sequences."""
