import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def reference_data():
    if "HPCML_REFERENCE_DATA" not in os.environ:
        pytest.skip("HPCML_REFERENCE_DATA is not set")
    return Path(os.environ["HPCML_REFERENCE_DATA"])
