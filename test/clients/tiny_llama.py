"""Small random Llamas in GGUF files, and their logits in floats."""

import ctypes
import itertools

import gguf
import llama_cpp  # noqa: F401 (importing it loads ggml)
import numpy as np
from gguf_blocks import random_blocks, values_of
from transformer import attend, rms_norm, softmax

WIDTH, HEADS, CHOSEN = 256, 4, 2


def add_matrix(writer, rng, name, kind, *shape):
    """Gives it as floats."""
    library = ctypes.CDLL("libggml.so.1")
    blocks = random_blocks(library, rng, kind, shape, spread=shape[-1] ** -0.5)
    writer.add_tensor(name, blocks, raw_dtype=gguf.GGMLQuantizationType[kind])
    return values_of(library, kind, blocks)


def save(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_model(path, rng, kinds, layers=2, experts=0, tied=False, words=300, spelled=False):
    """Writes a small Llama whose matrices take the types in turn. Gives them as floats."""
    out = gguf.GGUFWriter(path, "llama")
    out.add_block_count(layers)
    out.add_context_length(1024)
    out.add_embedding_length(WIDTH)
    out.add_feed_forward_length(WIDTH)
    out.add_head_count(HEADS)
    out.add_layer_norm_rms_eps(1e-5)
    out.add_tokenizer_model("llama" if spelled else "none")
    out.add_vocab_size(words)
    if spelled:
        out.add_token_list(["<unk>", "<s>", "</s>", "\n", *(f"▁w{i}" for i in range(4, words))])
    if experts:
        out.add_expert_count(experts)
        out.add_expert_used_count(CHOSEN)
    weights, kinds = {}, itertools.cycle(kinds)

    def add(name, *shape, kind=None):
        weights[name] = add_matrix(out, rng, f"{name}.weight", kind or next(kinds), *shape, WIDTH)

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


def float_logits(weights, tokens):
    x = weights["token_embd"][tokens]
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
