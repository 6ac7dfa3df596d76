"""The real clients' tests. `.ci/run clients` runs them, with NBL_LIBRARIES set."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(scope="session")
def libraries():
    return Path(os.environ["NBL_LIBRARIES"]).resolve()


@pytest.fixture(scope="session")
def plugin(libraries):
    return libraries / "libggml-narrowblas.so"


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture
def run_client(tmp_path):
    """Runs a script in a process of its own. Gives the arrays that it saves, and its stderr."""

    def run(script, *arguments, **environment):
        results = tmp_path / "results.npz"
        done = subprocess.run(
            [sys.executable, script, results, *map(str, arguments)],
            env=os.environ | {"NBL_VERBOSE": "1", "OPENBLAS_NUM_THREADS": "1"} | environment,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, done.stderr[-3000:]
        return dict(np.load(results)), done.stderr

    return run
