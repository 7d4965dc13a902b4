"""One network for any spectrum: temperature with intervals, T₀ and hot regions."""
