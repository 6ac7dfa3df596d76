"""One build of the plug-in inside conda-forge's builds of llama.cpp and whisper.cpp."""

import contextlib
import json
import os
import re
import socket
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tiny_whisper
from tiny_llama import float_logits, write_model
from transformer import errors, softmax

PROGRAMS = Path(sys.prefix, "programs")
LLAMAS = ["llama-b6191", "llama-b8646", "llama-b9222"]
OLD_TYPES = ["Q4_0", "Q4_K", "Q5_1", "Q6_K", "Q8_0", "IQ4_XS", "MXFP4"]
SETTINGS = {"NBL_VERBOSE": "1", "MKL_THREADING_LAYER": "SEQUENTIAL", "GGML_DISABLE_VULKAN": "1"}

pytestmark = pytest.mark.skipif(not PROGRAMS.exists(), reason="installing them takes micromamba")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.gguf"
    return path, write_model(path, np.random.default_rng(1), OLD_TYPES, words=8000, spelled=True)


def ask(url, body=None):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, body and json.dumps(body).encode(), timeout=300) as answer:
        return json.load(answer)


@contextlib.contextmanager
def server(build, log, *options, **environment):
    """Gives the process and its address, once it has loaded its model."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [PROGRAMS / build / "bin/llama-server", "--host", "127.0.0.1", "--port", str(port)]
    with log.open("w") as output:
        process = subprocess.Popen(
            [*command, "-t", "2", "-c", "1024", "--verbose", *options],
            env=os.environ | SETTINGS | environment,
            stdout=output,
            stderr=output,
        )
    try:
        while True:
            assert process.poll() is None, log.read_text()[-3000:]
            with contextlib.suppress(OSError):
                ask(f"http://127.0.0.1:{port}/health")
                break
            time.sleep(0.05)
        yield process, f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


def complete(address, prompt):
    """The tokens that follow the prompt, and for each the likeliest, with their logarithms."""
    body = {"prompt": prompt, "n_predict": 8, "temperature": 0, "n_probs": 20, "ignore_eos": True}
    steps = ask(address + "/completion", body)["completion_probabilities"]
    best = [{x["id"]: x["logprob"] for x in step["top_logprobs"]} for step in steps]
    return [step["id"] for step in steps], best


@pytest.mark.parametrize("build", LLAMAS)
def test_a_server_with_several_slots(build, model, plugin, rng, tmp_path):
    (path, weights), log = model, tmp_path / "log"
    prompts = [rng.integers(4, 8000, length).tolist() for length in (3, 70, 18, 41, 5, 33)]
    options = ["-m", path, "-np", "3", "--kv-unified", "-fa", *["on"] * (build != "llama-b6191")]
    answers = []
    for environment in {}, {"LD_PRELOAD": str(plugin)}:
        with server(build, log, *options, **environment) as (_, url), ThreadPoolExecutor(6) as pool:
            answers.append(list(pool.map(complete, [url] * len(prompts), prompts)))
    said = log.read_text()
    assert "narrowblas model buffer size" in said
    assert re.findall("narrowblas: (ggml: running|.*)", said) == ["ggml: running"]

    for prompt, (_, stock), (tokens, ours) in zip(prompts, *answers, strict=True):
        common = stock[0].keys() & ours[0].keys()
        assert len(common) > 14
        assert max(abs(stock[0][token] - ours[0][token]) for token in common) < 0.15
        # Rounding may tip the choice of a token, so later steps are compared with floats.
        expected = np.log(softmax(float_logits(weights, prompt + tokens)))[len(prompt) - 1 : -1]
        for row, best in zip(expected, ours, strict=True):
            np.testing.assert_allclose(list(best.values()), row[list(best)], atol=0.15)


@pytest.mark.parametrize("build", LLAMAS)
def test_the_backend_path_with_mlock(build, model, plugin, tmp_path):
    (path, _), log = model, tmp_path / "log"
    options = "-m", path, "--mlock", "-ot", "nomatch=CPU"
    with server(build, log, *options, GGML_BACKEND_PATH=str(plugin)) as (process, _):
        status = Path(f"/proc/{process.pid}/status").read_text()
    assert "narrowblas: ggml: running" in log.read_text()
    assert 0.97 < 1024 * int(re.search(r"VmLck:\s*(\d+)", status)[1]) / path.stat().st_size < 1.25


@pytest.mark.parametrize("build", [*LLAMAS, "whisper-1.8.3"])
def test_random_graphs_match_stock(build, plugin, run_client):
    folder, script = PROGRAMS / build / "lib", Path(__file__).with_name("ggml_random.py")
    found, said = run_client(
        script, folder / "libggml.so", plugin, 40, LD_LIBRARY_PATH=str(folder), **SETTINGS
    )
    assert "narrowblas: ggml: running" in said
    for kind, error in found.items():
        assert 0 < error.max() < 0.04, (kind, error.argmax())


def test_whisper(plugin, run_client, rng, tmp_path):
    folder, path = PROGRAMS / "whisper-1.8.3/lib", tmp_path / "whisper.bin"
    tiny_whisper.write_model(path, rng)
    arguments = tiny_whisper.__file__, folder / "libwhisper.so", path
    stock, _ = run_client(*arguments, LD_LIBRARY_PATH=str(folder))
    ours, said = run_client(*arguments, LD_LIBRARY_PATH=str(folder), LD_PRELOAD=str(plugin))
    assert re.findall("narrowblas: (ggml: running|.*)", said) == ["ggml: running"]
    assert "narrowblas total size" in said
    assert 0 < errors(ours["logits"], stock["logits"]).max() < 0.05
