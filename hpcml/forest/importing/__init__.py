"""Sightlines from hydrodynamic simulations, as forest stores."""
