#!/usr/bin/env python3
"""Quantises a model's linear layers, and prints their size, output error and time beside OpenBLAS.

A BERT model is run on a short text to get each layer's real inputs; other models' layers get
Gaussian ones. Needs numpy, safetensors and huggingface_hub.
"""

import argparse
import ctypes
import ctypes.util
import json
import math
import os
import re
import time
from collections.abc import Callable
from ctypes import c_float, c_int, c_size_t, c_uint, c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import snapshot_download
from numpy.typing import NDArray
from safetensors.numpy import load_file

Floats = NDArray[np.float32]
Call = Callable[[], object]
Config = dict[str, Any]

ROW_MAJOR, NO_TRANS, TRANS, F16, F32 = 101, 111, 112, 5, 7
ROWS, GROUP = 128, 64
TEXT = """The ferry left the harbour at six, an hour before the fog lifted. Most of the passengers
were asleep; a nurse read a report on hospital budgets, and two students argued about whether a
proof by induction needs a base case. Prices in the cafe had risen by 12% since March. Beyond the
breakwater the wind freshened, so the captain slowed the engines and radioed the coastguard. How
long would the crossing take? Nobody could say. In 1953 a storm had flooded the whole eastern shore,
and the older islanders still measured every winter against it. A child asked why gulls follow
ships, and her father, who wrote software for a bank, admitted that he did not know."""


class Operand(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("type", c_int),
        ("row_stride", c_size_t),
        ("column_stride", c_size_t),
    )


class Codebook(ctypes.Structure):
    _fields_ = (
        ("bits", c_uint),
        ("levels", c_void_p),
        ("count", c_size_t),
        ("group", c_size_t),
        ("scale", Operand),
        ("zero", Operand),
    )


class Quantisation(ctypes.Structure):
    _fields_ = (
        ("group", c_size_t),
        ("a_zero", Operand),
        ("b_zero", Operand),
        ("a_scale", Operand),
        ("b_scale", Operand),
    )


def bind(function: Callable[..., object], *arguments: object) -> Call:
    """Converts the arguments once, so that timing leaves that out, and keeps them alive."""

    def convert(x: object) -> object:
        if isinstance(x, np.ndarray):
            return x.ctypes.data_as(c_void_p)
        if isinstance(x, ctypes.Structure):
            return ctypes.byref(x)
        return c_float(x) if isinstance(x, float) else c_size_t(x) if isinstance(x, int) else x

    converted = [convert(x) for x in arguments]
    return lambda: function(*converted)


def load_narrowblas(path: str) -> Callable[..., Call]:
    """Returns bind() for the library's functions by name. A bad status raises."""
    library = ctypes.CDLL(path)
    library.nbl_status_message.restype = ctypes.c_char_p

    def check(status: int, *_: object) -> None:
        if status:
            raise RuntimeError(library.nbl_status_message(status).decode())

    def call(name: str, *arguments: object) -> Call:
        function = getattr(library, "nbl_" + name)
        function.errcheck = check
        return bind(function, *arguments)

    return call


@dataclass
class Layer:
    size: int
    multiply: Callable[[Floats, Floats], list[Call]]  # the calls that turn x into y
    buffer: NDArray[Any]  # kept alive, since a view only points into it


def aligned(size: int) -> NDArray[np.uint8]:
    spare = np.empty(size + 64, np.uint8)
    return spare[-spare.ctypes.data % 64 :][:size]


def openblas_layer(blas: ctypes.CDLL, w: Floats) -> Layer:
    n, k = w.shape

    def multiply(x: Floats, y: Floats) -> list[Call]:
        if len(x) == 1:
            return [bind(blas.cblas_sgemv, ROW_MAJOR, NO_TRANS, n, k, 1.0, w, k, x, 1, 0.0, y, 1)]
        shape = (ROW_MAJOR, NO_TRANS, TRANS, len(x), n, k)
        return [bind(blas.cblas_sgemm, *shape, 1.0, x, k, w, k, 0.0, y, n)]

    return Layer(w.nbytes, multiply, w)


def int8_layer(nbl: Callable[..., Call], w: Floats) -> Layer:
    n, k = w.shape
    q, scales, size = np.empty((n, k), np.int8), np.empty(n, np.float32), np.zeros(1, np.uintp)
    nbl("quantise_weights", ROW_MAJOR, TRANS, k, n, w, F32, k, 0, q, k, scales, None)()
    nbl("reorder_size_s8", k, n, size)()
    buffer, view = aligned(int(size[0])), aligned(64)
    nbl("reorder_s8", ROW_MAJOR, TRANS, k, n, q, k, buffer, len(buffer), view)()
    epilogue = np.array([F32] + [0] * 15, np.int32)

    def multiply(x: Floats, y: Floats) -> list[Call]:
        m = len(x)
        xq, x_scales = np.empty((m, k), np.int8), np.empty(m, np.float32)
        both = Quantisation(
            a_scale=Operand(x_scales.ctypes.data, F32, 1, 0),
            b_scale=Operand(scales.ctypes.data, F32, 0, 1),
        )
        plain = (ROW_MAJOR, NO_TRANS, m)
        return [
            nbl("quantise_activations", *plain, k, x, F32, k, 0, xq, k, x_scales, None),
            nbl("gemm_s8s8s32", *plain, n, k, 1, xq, k, view, 0, y, n, both, epilogue),
        ]

    return Layer(len(buffer) + scales.nbytes, multiply, buffer)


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


def codebook_layers(nbl: Callable[..., Call], w: Floats, levels: Floats) -> dict[str, Layer]:
    """The same weights in each mode that takes their width."""
    n, k = w.shape
    bits = len(levels).bit_length() - 1
    q, scales = np.empty((n, k), np.uint8), np.empty((-(-k // GROUP), n), np.float32)
    codebook = Codebook(bits, levels.ctypes.data, len(levels), GROUP)
    nbl("quantise_codebook", ROW_MAJOR, TRANS, k, n, w, F32, k, codebook, q, k, scales, None)()
    halves, size = scales.astype(np.float16), np.zeros(1, np.uintp)
    codebook.scale = Operand(halves.ctypes.data, F16, n, 1)
    nbl("reorder_size_codebook", k, n, codebook, size)()
    buffer, view = aligned(int(size[0])), aligned(64)
    nbl("reorder_codebook", ROW_MAJOR, TRANS, k, n, q, k, codebook, buffer, len(buffer), view)()

    def layer(name: str) -> Layer:
        def multiply(x: Floats, y: Floats) -> list[Call]:
            shape = (ROW_MAJOR, NO_TRANS, len(x), n, k)
            return [nbl(name, *shape, 1.0, x, F32, k, view, 0.0, y, n, None)]

        return Layer(len(buffer), multiply, buffer)

    modes = {f"{bits} bits": layer("gemm_codebook")}
    if bits <= 4:
        modes[f"{bits} bits, q8"] = layer("gemm_codebook_q8")
    return modes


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
        return x @ tensors[name + ".weight"].T + tensors[name + ".bias"]

    def norm(name: str, x: NDArray[Any]) -> NDArray[Any]:
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-12)
        gain, bias = ("weight", "bias") if name + ".bias" in tensors else ("gamma", "beta")
        return x * tensors[f"{name}.{gain}"] + tensors[f"{name}.{bias}"]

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
    parser.add_argument("--library", default=ctypes.util.find_library("narrowblas"))
    arguments = parser.parse_args()
    openblas = ctypes.util.find_library("openblas")
    if not arguments.library or not openblas:
        parser.error("OpenBLAS must be installed, and narrowblas too unless --library names it")
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    nbl, blas = load_narrowblas(arguments.library), ctypes.CDLL(openblas)
    data = load_layers(arguments.model)

    forms = {
        "f32, OpenBLAS": [openblas_layer(blas, w) for w, _ in data],
        "int8": [int8_layer(nbl, w) for w, _ in data],
    }
    for levels in map(lloyd_max, (6, 4, 3, 2)):
        for w, _ in data:
            for name, layer in codebook_layers(nbl, w, levels).items():
                forms.setdefault(name, []).append(layer)

    rows = len(data[0][1])
    print(f"{len(data)} layers, {sum(w.size for w, _ in data) / 1e6:.1f} million weights\n")
    print(f"| Weights | MB | Mean error | Worst layer | 1 row, ms | {rows} rows, ms |")
    print("|---|--:|--:|--:|--:|--:|")
    exact = [x.astype(np.float64) @ w.T for w, x in data]
    baseline: dict[int, float] = {}
    for name, layers in forms.items():
        outputs, times = [np.empty(y.shape, np.float32) for y in exact], []
        for m in (1, rows):
            each = zip(layers, data, outputs, strict=True)
            seconds = best_seconds([c for f, (_, x), y in each for c in f.multiply(x[:m], y)])
            times.append(f"{1e3 * seconds:.2f} ({baseline.setdefault(m, seconds) / seconds:.1f}x)")
        errors = [
            np.linalg.norm(y - e) / np.linalg.norm(e) for y, e in zip(outputs, exact, strict=True)
        ]
        size = sum(layer.size for layer in layers) / 1e6
        print(f"| {name} | {size:.1f} | {np.mean(errors):.1%} | {np.max(errors):.1%} |", end=" ")
        print(" | ".join(times), "|")


if __name__ == "__main__":
    main()
