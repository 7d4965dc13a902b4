import numpy as np
import pytest
import torch

from hpcml.engine.prediction import Committee
from hpcml.forest.forward import optical_depth
from hpcml.forest.general.network import GeneralNetwork
from hpcml.forest.general.quasar import LIGHT_KMS, Spectrum
from hpcml.forest.general.spectra import Conditions
from hpcml.forest.general.task import GeneralOptions, GeneralTask


@pytest.fixture(scope="session")
def rows(mocks):
    return {name: field[:48] for name, field in mocks.items()}


@pytest.fixture(scope="session")
def flux(rows, schema):
    gas = (rows[name][:4] for name in ("tau_real", "velocity", "temperature"))
    return (-optical_depth(*gas, schema.attributes["pixel_kms"])).exp().numpy()


@pytest.fixture(scope="session")
def task(schema):
    return GeneralTask(GeneralOptions(), schema)


@pytest.fixture(scope="session")
def model():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return GeneralNetwork(channels=8).eval().requires_grad_(False)


@pytest.fixture(scope="session")
def predict(task, model):
    committee = Committee({"only": model}, torch.device("cpu"), batch_size=3)
    return lambda observed, **keys: task.answer(committee, observed, Conditions.parse(keys))


@pytest.fixture
def quasar(flux):
    """At z = 3.3, with 7 km/s pixels from 1,040 to 1,196 Å in its frame, and a sloping continuum."""
    wavelength = 1040 * 4.3 * np.exp(np.arange(6000) * 7 / LIGHT_KMS)
    continuum = np.linspace(300, 500, len(wavelength))
    transmitted = np.interp(np.arange(6000) * 7 / 10.45, np.arange(4096), flux[0])
    noisy = transmitted + np.random.default_rng(0).normal(0, 0.02, len(wavelength))
    return Spectrum(wavelength, noisy * continuum, 0.02 * continuum, continuum)
