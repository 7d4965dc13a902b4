"""Small cosmological boxes with gravity, hydrodynamics, and heating by an ultraviolet background."""
