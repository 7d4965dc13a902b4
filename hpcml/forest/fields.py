"""The arrays of a forest store, simulated or imported."""

FIELDS = {
    "tau_real": ("", "Lyman-α optical depth in real space"),
    "velocity": ("km/s", "peculiar velocity, positive towards later pixels"),
    "temperature": ("K", "gas temperature"),
    "density": ("", "gas density over the cosmic mean"),
}
"""The unit and description of each."""
