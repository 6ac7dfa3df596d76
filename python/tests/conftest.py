import os

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

# As in the C tests, this tries other random cases.
SEED = int(os.environ.get("NBL_TEST_SEED", 0))

settings.register_profile(
    "seeded",
    derandomize=not SEED,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    if SEED:
        config.option.hypothesis_seed = SEED


@pytest.fixture
def rng():
    return np.random.default_rng(SEED)
