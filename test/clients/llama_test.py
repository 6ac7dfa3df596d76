"""An unmodified llama-cpp-python with the plug-in loaded. As a script, it is that client."""

import ctypes
import itertools
import re
import subprocess
import sys
from pathlib import Path

import gguf
import llama_cpp
import numpy as np
import pytest
from gguf_blocks import IMPORTED, ggml, random_blocks
from transformer import attend, errors, rms_norm, softmax

WIDTH, HEADS, CHOSEN = 256, 4, 2
TOKENS, PROMPT = [*range(3, 283, 12)], 19  # the tokens after the prompt are decoded one by one


def save(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_model(path, rng, kinds, layers=2, experts=0, tied=False, words=300):
    """Writes a small Llama whose matrices take the types in turn. Gives them as floats."""
    out = gguf.GGUFWriter(path, "llama")
    out.add_block_count(layers)
    out.add_context_length(128)
    out.add_embedding_length(WIDTH)
    out.add_feed_forward_length(WIDTH)
    out.add_head_count(HEADS)
    out.add_layer_norm_rms_eps(1e-5)
    out.add_tokenizer_model("none")
    out.add_vocab_size(words)
    if experts:
        out.add_expert_count(experts)
        out.add_expert_used_count(CHOSEN)
    weights, kinds = {}, itertools.cycle(kinds)

    def add(name, *shape, kind=None):
        kind = kind or next(kinds)
        blocks, weights[name] = random_blocks(rng, kind, *shape, WIDTH)
        out.add_tensor(f"{name}.weight", blocks, raw_dtype=gguf.GGMLQuantizationType[kind])

    for name in ["token_embd"] if tied else ["token_embd", "output"]:
        add(name, words)
    out.add_tensor("output_norm.weight", np.ones(WIDTH, np.float32))
    for i in range(layers):
        for name in "attn", "ffn":
            out.add_tensor(f"blk.{i}.{name}_norm.weight", np.ones(WIDTH, np.float32))
        for name in "q", "k", "v", "output":
            add(f"blk.{i}.attn_{name}", WIDTH)
        if experts:
            add(f"blk.{i}.ffn_gate_inp", experts, kind="F32")
        for name in "gate", "up", "down":
            if experts:
                add(f"blk.{i}.ffn_{name}_exps", experts, WIDTH)
            else:
                add(f"blk.{i}.ffn_{name}", WIDTH)
    save(out)
    return weights


def rotate(x):
    """RoPE, which turns each pair of neighbours in a head by an angle that grows with position."""
    pairs = (x[:, ::2] + 1j * x[:, 1::2]).reshape(len(x), HEADS, -1)
    speeds = 10000.0 ** -np.linspace(0, 1, pairs.shape[-1], endpoint=False)
    pairs = pairs * np.exp(1j * np.arange(len(x))[:, None, None] * speeds)
    return np.stack([pairs.real, pairs.imag], -1).reshape(x.shape)


def feed_forward(x, gate, up, down):
    g = x @ gate.mT
    return (g / (1 + np.exp(-g)) * (x @ up.mT)) @ down.mT


def float_logits(weights):
    x = weights["token_embd"][TOKENS]
    for i in range(sum(name.endswith("attn_q") for name in weights)):
        w = {name.removeprefix(f"blk.{i}."): value for name, value in weights.items()}
        q, k, v = (rms_norm(x) @ w[f"attn_{name}"].T for name in "qkv")
        x = x + attend(rotate(q), rotate(k), v, HEADS) @ w["attn_output"].T
        if "ffn_gate_inp" in w:
            scores = rms_norm(x) @ w["ffn_gate_inp"].T
            scores[scores < np.sort(scores)[:, [-CHOSEN]]] = -np.inf
            each = feed_forward(rms_norm(x), *(w[f"ffn_{n}_exps"] for n in ("gate", "up", "down")))
            x = x + np.einsum("te,etj->tj", softmax(scores), each)
        else:
            x = x + feed_forward(rms_norm(x), w["ffn_gate"], w["ffn_up"], w["ffn_down"])
    return rms_norm(x) @ weights.get("output", weights["token_embd"]).T


@pytest.fixture
def model(tmp_path):
    return tmp_path / "model.gguf"


@pytest.fixture
def run(libraries, run_client, model):
    def run(threads=2, mmap=True, lora="", **environment):
        plugin = libraries / "libggml-narrowblas.so"
        return run_client(__file__, plugin, model, threads, int(mmap), lora, **environment)

    return run


def assert_near(results, weights, misses=0):
    assert (errors(results["logits"], float_logits(weights)) > 0.05).sum() <= misses


def megabytes_taken(said):
    sizes = re.findall(r"narrowblas model buffer size = *([\d.]+) MiB", said)
    return sum(map(float, sizes))


@pytest.mark.parametrize(("threads", "mmap"), [(1, True), (3, False)])
def test_every_type_runs_on_ggmls_threads(run, model, rng, threads, mmap):
    weights = write_model(model, rng, IMPORTED)
    results, said = run(threads, mmap)
    assert_near(results, weights)
    assert re.search(f"narrowblas: ggml: running on .*, with {threads} of ggml's threads", said)
    assert megabytes_taken(said) * 2**20 > 0.97 * model.stat().st_size
    assert set(re.findall(r"splits = (\d+)", said)) == {"1"}


def test_experts(run, model, rng):
    weights = write_model(model, rng, ["Q4_K", "MXFP4", "Q8_0", "Q6_K"], layers=1, experts=5)
    results, said = run()
    assert_near(results, weights, misses=2)  # rounding may tip a close choice of experts
    assert megabytes_taken(said) * 2**20 > 0.97 * model.stat().st_size
    np.testing.assert_array_equal(results["logits"], run(threads=1)[0]["logits"])


def test_other_types_are_left_to_ggml(run, model, rng):
    weights = write_model(model, rng, ["F16", "Q4_0", "IQ3_S", "BF16"], layers=1)
    results, said = run()
    assert_near(results, weights)
    assert 0 < megabytes_taken(said) * 2**20 < 0.2 * model.stat().st_size


def test_lora(run, model, rng, tmp_path):
    weights = write_model(model, rng, ["Q4_0", "Q5_K"], layers=1)
    adapter = gguf.GGUFWriter(tmp_path / "lora.gguf", "llama")
    adapter.add_type("adapter")
    adapter.add_string("adapter.type", "lora")
    adapter.add_float32("adapter.lora.alpha", 32)
    for name, kind in ("blk.0.attn_v", "F16"), ("blk.0.ffn_up", "Q8_0"):
        factors = {
            "a": random_blocks(rng, kind, 32, WIDTH),
            "b": random_blocks(rng, kind, WIDTH, 32),
        }
        for letter, (blocks, _) in factors.items():
            dtype = gguf.GGMLQuantizationType[kind]
            adapter.add_tensor(f"{name}.weight.lora_{letter}", blocks, raw_dtype=dtype)
        weights[name] = weights[name] + factors["b"][1] @ factors["a"][1]
    save(adapter)
    results, said = run(lora=tmp_path / "lora.gguf")
    assert_near(results, weights)
    assert "narrowblas: ggml: running" in said


@pytest.mark.parametrize("mmap", [True, False])
def test_tied_embeddings_are_in_memory_once(run, model, rng, mmap):
    weights = write_model(model, rng, ["Q8_0"], layers=1, tied=True, words=60_000)
    results, said = run(mmap=mmap)
    assert_near(results, weights)
    assert 0.97 < megabytes_taken(said) * 2**20 / model.stat().st_size < 1.1
    assert 0.9 < results["growth"] / model.stat().st_size < 1.6


@pytest.mark.parametrize("function", ["ggml_version", "ggml_commit"])
def test_another_ggml_is_refused(run, model, rng, tmp_path, function):
    other, source = tmp_path / "other.so", f'const char *{function}(void) {{ return "0.0.1"; }}'
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", other], input=source.encode(), check=True
    )
    weights = write_model(model, rng, ["Q4_0"], layers=1)
    results, said = run(LD_PRELOAD=str(other))
    [line] = set(re.findall("^narrowblas: .*", said, re.MULTILINE))
    assert re.search(r"built for ggml .*, and this is .*0\.0\.1", line)
    assert_near(results, weights)


def resident_bytes():
    return 1024 * int(re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def be_the_client(results, plugin, path, threads, mmap, lora):
    for _ in range(2):  # as llama.cpp's tools may
        ggml.ggml_backend_load(plugin.encode())
    llama_cpp.llama_backend_init()
    options = llama_cpp.llama_model_default_params()
    options.load_mode = (
        llama_cpp.LLAMA_LOAD_MODE_MMAP if int(mmap) else llama_cpp.LLAMA_LOAD_MODE_NONE
    )
    before = resident_bytes()
    model = llama_cpp.llama_model_load_from_file(path.encode(), options)
    growth = resident_bytes() - before

    settings = llama_cpp.llama_context_default_params()
    settings.n_ctx = settings.n_batch = settings.n_ubatch = 64
    settings.n_threads = settings.n_threads_batch = int(threads)
    context = llama_cpp.llama_init_from_model(model, settings)
    if lora:
        adapter = llama_cpp.llama_adapter_lora_init(model, lora.encode())
        adapters = (llama_cpp.llama_adapter_lora_p_ctypes * 1)(adapter)
        assert llama_cpp.llama_set_adapters_lora(context, adapters, 1, (ctypes.c_float * 1)(1)) == 0

    words = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))
    batch, logits = llama_cpp.llama_batch_init(PROMPT, 0, 1), []
    for first, last in itertools.pairwise([0, *range(PROMPT, len(TOKENS) + 1)]):
        batch.n_tokens = last - first
        for i in range(batch.n_tokens):
            batch.token[i], batch.pos[i], batch.logits[i] = TOKENS[first + i], first + i, True
            batch.n_seq_id[i], batch.seq_id[i][0] = 1, 0
        assert llama_cpp.llama_decode(context, batch) == 0
        rows = llama_cpp.llama_get_logits(context)
        logits.append(np.ctypeslib.as_array(rows, (batch.n_tokens, words)).copy())
    llama_cpp.llama_free(context)
    llama_cpp.llama_model_free(model)
    np.savez(results, logits=np.concatenate(logits), growth=growth)


if __name__ == "__main__":
    be_the_client(*sys.argv[1:])
