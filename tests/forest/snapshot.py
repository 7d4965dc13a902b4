"""A synthetic Gadget snapshot of gas, and the sightlines that the package fake_spectra draws through it."""

import h5py
import numpy as np

REDSHIFT, HUBBLE, OMEGA_MATTER, OMEGA_BARYON = 3.0, 0.7, 0.3, 0.05
BOX_KPC_H, SIDE, SIGHTLINES, PIXELS = 5000.0, 32, 6, 256
CRITICAL_DENSITY = 2.775e-8
"""In Gadget's units, 10¹⁰ M☉/h in a (kpc/h)³."""


def write_snapshot(path, dispersion_kms, rng):
    """A lattice, displaced by one wave along each axis. Streams cross if particles have a dispersion."""
    a, count, spacing = 1 / (1 + REDSHIFT), SIDE**3, BOX_KPC_H / SIDE
    lattice = (np.indices((SIDE,) * 3).reshape(3, -1).T + 0.5) * spacing
    phase = 2 * np.pi * (lattice / BOX_KPC_H + rng.random(3))
    density = 1 / np.prod(1 + 0.4 * np.cos(phase), axis=1)
    velocity_kms = 30 * np.sin(phase) + rng.normal(0, dispersion_kms, phase.shape)
    mass = CRITICAL_DENSITY * spacing**3
    gas = {
        "Coordinates": (lattice + 0.4 * BOX_KPC_H / (2 * np.pi) * np.sin(phase)) % BOX_KPC_H,
        "Velocities": velocity_kms / np.sqrt(a),
        "Masses": np.full(count, OMEGA_BARYON * mass),
        "Density": OMEGA_BARYON * CRITICAL_DENSITY * density,
        "SmoothingLength": 4 * spacing / np.cbrt(density),
        "InternalEnergy": 210 * density**0.5,  # In (km/s)², which is 10⁴ K at the mean density.
        "ElectronAbundance": np.full(count, 1.158),
        "NeutralHydrogenAbundance": 6e-7 * density**0.65,  # For a mean flux near that of z = 3.
    }
    counts = [count, count, 0, 0, 0, 0]
    with h5py.File(path, "w") as file:
        file.update({f"PartType0/{name}": values.astype(np.float32) for name, values in gas.items()})
        header = file.create_group("Header").attrs
        header.update(Time=a, Redshift=REDSHIFT, BoxSize=BOX_KPC_H, HubbleParam=HUBBLE)
        header.update(Omega0=OMEGA_MATTER, OmegaLambda=1 - OMEGA_MATTER)
        header.update(NumPart_ThisFile=counts, NumPart_Total=counts, NumPart_Total_HighWord=[0] * 6)
        header.update(MassTable=[0, (OMEGA_MATTER - OMEGA_BARYON) * mass, 0, 0, 0, 0])


def write_sightlines(folder, dispersion_kms, seed=0):
    from fake_spectra.spectra import Spectra

    rng = np.random.default_rng(seed)
    write_snapshot(folder / "snap_000.hdf5", dispersion_kms, rng)
    through, axes = rng.uniform(0, BOX_KPC_H, (SIGHTLINES, 3)), np.arange(SIGHTLINES) % 3 + 1
    base = str(folder)
    spectra = Spectra(0, base, through, axes, nbins=PIXELS, res=None, savedir=base, reload_file=True)
    spectra.get_tau("H", 1, 1215)
    for quantity in ("col_density", "temp", "velocity", "dens_weighted_density"):
        getattr(spectra, f"get_{quantity}")("H", 1)
    spectra.save_file()
    return folder / "spectra.hdf5"
