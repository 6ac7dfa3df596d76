"""The Python package's two ways into an unmodified llama-cpp-python."""

import subprocess
import sys

import pytest
from tiny_llama import write_model

pytest.importorskip("narrowblas", reason="put the Python package on PYTHONPATH")

RUN = [sys.executable, "-m", "narrowblas", "run"]
ENABLE = "import narrowblas as nb; assert nb.llama_cpp.enable() and nb.llama_cpp.enable(); "
CLIENT = "import llama_cpp, sys; llama_cpp.Llama(sys.argv[1], n_threads=1).eval([1, 2, 3])"


@pytest.mark.parametrize(
    ("launcher", "opening", "kind"), [(RUN, "", "Q4_0"), ([], ENABLE, "Q4_0"), (RUN, "", None)]
)
def test_the_plug_in_takes_the_weights(rng, tmp_path, launcher, opening, kind):
    write_model(tmp_path / "model.gguf", rng, [kind or "F16"], layers=1)
    command = [*launcher, sys.executable, "-c", opening + CLIENT, tmp_path / "model.gguf"]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert ("narrowblas model buffer size" in said) == bool(kind)
    assert not kind or "did not use narrowblas" not in said
