#!/usr/bin/env python3
"""Quantises a model's linear layers, and prints their size, output error and time beside NumPy.

A BERT model is run on a short text to get each layer's real inputs; other models' layers get
Gaussian ones. Needs narrowblas, safetensors, huggingface_hub and threadpoolctl.
"""

import argparse
import json
import math
import re
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import snapshot_download
from numpy.typing import NDArray
from safetensors.numpy import load_file
from threadpoolctl import threadpool_limits

import narrowblas as nb

Floats = NDArray[np.float32]
Call = Callable[[], object]
Config = dict[str, Any]

ROWS, GROUP = 128, 64
TEXT = """The ferry left the harbour at six, an hour before the fog lifted. Most of the passengers
were asleep; a nurse read a report on hospital budgets, and two students argued about whether a
proof by induction needs a base case. Prices in the cafe had risen by 12% since March. Beyond the
breakwater the wind freshened, so the captain slowed the engines and radioed the coastguard. How
long would the crossing take? Nobody could say. In 1953 a storm had flooded the whole eastern shore,
and the older islanders still measured every winter against it. A child asked why gulls follow
ships, and her father, who wrote software for a bank, admitted that he did not know."""


class FloatLayer:
    """What narrowblas.Linear is compared with: NumPy's BLAS, on the weights as they are."""

    def __init__(self, w: Floats) -> None:
        self.w, self.nbytes = w, w.nbytes

    def __call__(self, x: Floats, out: Floats) -> object:
        return np.matmul(x, self.w.T, out=out)


def lloyd_max(bits: int) -> Floats:
    """The levels with the least squared error on a Gaussian."""
    x = np.linspace(-6, 6, 24001)
    density = np.exp(-x * x / 2)
    share = np.cumsum(density ** (1 / 3))
    levels = np.interp((np.arange(2**bits) + 0.5) / 2**bits, share / share[-1], x)
    for _ in range(100):
        cell = np.searchsorted((levels[1:] + levels[:-1]) / 2, x)
        levels = np.bincount(cell, density * x) / np.bincount(cell, density)
    return np.asarray(levels, np.float32)


def forms() -> dict[str, Callable[[Floats], FloatLayer | nb.Linear]]:
    """Each way to make a layer from its weights."""
    ways: dict[str, Callable[[Floats], FloatLayer | nb.Linear]] = {"f32, NumPy": FloatLayer}
    for bits in (8, 6, 4, 3, 2):
        ways[f"{bits} bits"] = partial(nb.Linear, bits=bits)
    for bits in (6, 4, 3, 2):
        codebook = partial(nb.Linear, levels=lloyd_max(bits), group=GROUP)
        ways[f"{bits}-bit codebook"] = partial(codebook, q8=False)
        ways[f"{bits}-bit codebook, q8"] = codebook
    return ways


def word_pieces(vocabulary: Path) -> list[int]:
    """TEXT as BERT's tokens: each word is cut, from its start, into the longest known pieces."""
    ids = {piece: i for i, piece in enumerate(vocabulary.read_text("utf-8").split("\n"))}
    pieces = ["[CLS]"]
    for word in re.findall(r"\w+|\S", TEXT.lower()):
        while word != "##":
            piece = next(word[:end] for end in range(len(word), 0, -1) if word[:end] in ids)
            pieces.append(piece)
            word = "##" + word[len(piece) :]
    return [ids[piece] for piece in [*pieces[: ROWS - 1], "[SEP]"]]


def bert_inputs(folder: Path, config: Config, tensors: dict[str, Floats]) -> dict[str, Floats]:
    """Runs the encoder on TEXT, and returns what each linear layer was given."""
    inputs = {}

    def linear(name: str, x: NDArray[Any]) -> NDArray[Any]:
        inputs[name + ".weight"] = np.ascontiguousarray(x, np.float32)
        return np.asarray(x @ tensors[name + ".weight"].T + tensors[name + ".bias"])

    def norm(name: str, x: NDArray[Any]) -> NDArray[Any]:
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-12)
        gain, bias = ("weight", "bias") if name + ".bias" in tensors else ("gamma", "beta")
        return np.asarray(x * tensors[f"{name}.{gain}"] + tensors[f"{name}.{bias}"])

    ids = word_pieces(folder / "vocab.txt")
    x = tensors["embeddings.word_embeddings.weight"][ids]
    x = x + tensors["embeddings.position_embeddings.weight"][: len(ids)]
    x = norm("embeddings.LayerNorm", x + tensors["embeddings.token_type_embeddings.weight"][0])
    for i in range(config["num_hidden_layers"]):
        at = f"encoder.layer.{i}."
        q, k, v = (
            linear(at + "attention.self." + part, x)
            .reshape(len(x), config["num_attention_heads"], -1)
            .swapaxes(0, 1)
            for part in ("query", "key", "value")
        )
        scores = q @ k.swapaxes(1, 2) / math.sqrt(q.shape[2])
        weights = np.exp(scores - scores.max(2, keepdims=True))
        mixed = (weights / weights.sum(2, keepdims=True) @ v).swapaxes(0, 1).reshape(x.shape)
        x = x + linear(at + "attention.output.dense", mixed)
        x = norm(at + "attention.output.LayerNorm", x)
        wide = linear(at + "intermediate.dense", x)
        wide *= (1 + np.vectorize(math.erf)(wide / math.sqrt(2))) / 2
        x = norm(at + "output.LayerNorm", x + linear(at + "output.dense", wide))
    return inputs


def load_layers(model: str) -> list[tuple[Floats, Floats]]:
    """Each linear layer's weights, outputs by inputs, and some inputs for it."""
    wanted = ["model*.safetensors", "config.json", "vocab.txt"]
    folder = Path(
        model if Path(model).is_dir() else snapshot_download(model, allow_patterns=wanted)
    )
    tensors = {
        name.removeprefix("bert."): value.astype(np.float32)
        for file in sorted(folder.glob("*.safetensors"))
        for name, value in load_file(file).items()
    }
    if not tensors:
        raise SystemExit(f"{folder} has no .safetensors file")
    config = json.loads((folder / "config.json").read_text())
    if config.get("model_type") == "bert":
        return [(tensors[name], x) for name, x in bert_inputs(folder, config, tensors).items()]
    random = np.random.default_rng(0)
    return [
        (w, random.standard_normal((ROWS, w.shape[1]), np.float32))
        for name, w in tensors.items()
        if w.ndim == 2 and not any(word in name for word in ("embed", "wte", "wpe", "shared"))
    ]


def best_seconds(calls: list[Call]) -> float:
    best, end = math.inf, time.perf_counter() + 0.2
    while (start := time.perf_counter()) < end:
        for call in calls:
            call()
        best = min(best, time.perf_counter() - start)
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a name on Hugging Face, or a folder")
    data = load_layers(parser.parse_args().model)
    threadpool_limits(1)

    rows = len(data[0][1])
    print(f"{len(data)} layers, {sum(w.size for w, _ in data) / 1e6:.1f} million weights\n")
    print(f"| Weights | MB | Mean error | Worst layer | 1 row, ms | {rows} rows, ms |")
    print("|---|--:|--:|--:|--:|--:|")
    exact = [x.astype(np.float64) @ w.T for w, x in data]
    baseline: dict[int, float] = {}
    for name, make in forms().items():
        layers = [make(w) for w, _ in data]
        outputs, times = [np.empty(y.shape, np.float32) for y in exact], []
        for m in (1, rows):
            each = zip(layers, data, outputs, strict=True)
            seconds = best_seconds([partial(f, x[:m], y[:m]) for f, (_, x), y in each])
            times.append(f"{1e3 * seconds:.2f} ({baseline.setdefault(m, seconds) / seconds:.1f}x)")
        errors = [
            np.linalg.norm(y - e) / np.linalg.norm(e) for y, e in zip(outputs, exact, strict=True)
        ]
        size = sum(layer.nbytes for layer in layers) / 1e6
        print(f"| {name} | {size:.1f} | {np.mean(errors):.1%} | {np.max(errors):.1%} |", end=" ")
        print(" | ".join(times), "|")


if __name__ == "__main__":
    main()
