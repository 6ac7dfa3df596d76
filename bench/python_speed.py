#!/usr/bin/env python3
"""Times the Python package: what a call adds to C, and a language model in PyTorch."""

import argparse
import copy
import math
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import narrowblas as nb


def best_seconds(calls: dict[str, Callable[[], object]], seconds: float) -> dict[str, float]:
    """The calls take turns, so that a busy machine slows them all alike."""
    best, end = dict.fromkeys(calls, math.inf), time.perf_counter() + seconds
    while time.perf_counter() < end:
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            best[name] = min(best[name], time.perf_counter() - start)
    return best


def time_calls() -> None:
    """The operands are so small that C takes almost none of the time."""
    a, x, bias = np.ones((1, 32), np.int8), np.ones((1, 1, 32), np.float32), np.ones(16, np.float32)
    b, out = np.ones((32, 16), np.int8), np.empty((1, 16), np.int32)
    weights, xnor, layer = nb.reorder(b), nb.reorder(b, "xnor"), nb.Linear(b.T, bias)
    lut, bits, few = nb.reorder(b, "lut"), nb.pack_bits(a), a.view(np.uint8)
    index, codes = nb.BinaryIndex(256), a.view(np.uint8)
    index.add(codes)
    calls: dict[str, Callable[[], object]] = {
        "a @ weights": lambda: a @ weights,
        "bits @ xnor": lambda: bits @ xnor,
        "signs @ xnor": lambda: a @ xnor,
        "uint8 @ lut": lambda: few @ lut,
        "matmul, out=": lambda: nb.matmul(a, weights, out),
        "matmul, three steps": lambda: nb.matmul(
            a, weights, scale=0.5, bias=bias, activation="relu"
        ),
        "layer(x), with a bias": lambda: layer(x),
        "index.search": lambda: index.search(codes, 1),
    }

    def thousand(call: Callable[[], object]) -> None:
        for _ in range(1000):
            call()

    for name, seconds in best_seconds(
        {k: partial(thousand, c) for k, c in calls.items()}, 1
    ).items():
        print(f"{name:24} {1e3 * seconds:.1f} microseconds")


def time_model(name: str, threads: int) -> None:
    import torch
    import transformers

    warnings.simplefilter("ignore")  # PyTorch's own quantisation is deprecated
    torch.set_num_threads(threads)
    text = " ".join(Path(__file__).parents[1].joinpath("LICENSE").read_text().split())
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name)
    ids = tokenizer(text[:6000], return_tensors="pt").input_ids[:, :1024]
    loaded: Any = transformers.AutoModelForCausalLM.from_pretrained(name)
    models = {"f32": loaded.float()}
    models["PyTorch's dynamic int8"] = torch.ao.quantization.quantize_dynamic(
        loaded, {torch.nn.Linear}
    )
    for bits in (8, 4):
        models[f"{bits} bits"] = nb.torch.quantise(copy.deepcopy(loaded), bits, progress=False)

    def decode(model: Any, cache: Any) -> None:
        model(ids[:, 128:129], past_key_values=cache)
        cache.crop(-1)

    with torch.inference_mode():
        prompts = {key: partial(m, ids[:, :128], logits_to_keep=1) for key, m in models.items()}
        steps = {
            key: partial(decode, m, prompts[key]().past_key_values) for key, m in models.items()
        }
        prompt, step = best_seconds({**prompts}, 2), best_seconds({**steps}, 2)
        print("| Weights | Perplexity | Prompt, tokens/s | Decoding, tokens/s |\n|---|--:|--:|--:|")
        for key, model in models.items():
            perplexity = model(ids, labels=ids).loss.exp().item()
            print(f"| {key} | {perplexity:.2f} | {128 / prompt[key]:.0f} | {1 / step[key]:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["calls", "model"])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--threads", type=int, default=1, help="for the model")
    arguments = parser.parse_args()
    if arguments.what == "calls":
        time_calls()
    else:
        time_model(arguments.model, arguments.threads)


if __name__ == "__main__":
    main()
