#!/usr/bin/env python3
"""Times nb.attention beside ggml's flash attention, on one thread, with llama.cpp's layout.

It prints our time, followed by how many times as fast as ggml that is. Up to 16 tokens cycle
through more layers than the caches hold, as decoding does.
"""

import argparse
from ctypes import c_float
from functools import partial
from pathlib import Path

import numpy as np
from time_ggml import COLD_BYTES, Array, Calls, Ggml, aligned, call, seconds_each

import narrowblas as nb

TYPES = {"f16": 1, "q8_0": 8, "q4_0": 2}
SHAPES = ["1x4096x32x8x128", "1x4096x9x3x64", "4x4096x32x8x128", "128x4096x32x8x128"]


def compare(ggml: Ggml, name: str, shape: str) -> str:
    rows, depth, heads, kv_heads, width = map(int, shape.split("x"))
    lib, rng = ggml.lib, np.random.default_rng(1)
    q = rng.standard_normal((rows, heads, width), np.float32)
    floats = rng.standard_normal((depth, kv_heads, width), np.float32)
    stored = np.empty((depth, kv_heads, call(lib.ggml_row_size, TYPES[name], width)), np.uint8)
    call(lib.ggml_quantize_chunk, TYPES[name], floats, stored, 0, depth * kv_heads, width, 0)
    mask = np.triu(np.full((rows, depth), -np.inf, np.float16), depth - rows + 1)
    layers = COLD_BYTES // (2 * stored.nbytes) + 1 if rows <= 16 else 1
    context = ggml.context(4 * layers)

    def tensor(kind: int, *lengths: int) -> int:
        return call(lib.ggml_new_tensor_3d, context, kind, *lengths)

    query, hidden = tensor(0, width, heads, rows), tensor(1, depth, rows, 1)
    caches = [tensor(TYPES[name], width, kv_heads, depth) for _ in range(2 * layers)]
    by_head = [call(lib.ggml_permute, context, x, 0, 2, 1, 3) for x in (query, *caches)]
    options = hidden, c_float(width**-0.5), c_float(0), c_float(0)
    theirs: Calls = []
    for k, v in zip(by_head[1::2], by_head[2::2], strict=True):
        graph = call(lib.ggml_new_graph_custom, context, 16, 0)
        result = call(lib.ggml_flash_attn_ext, context, by_head[0], k, v, *options)
        call(lib.ggml_build_forward_expand, graph, result)
        theirs.append(partial(call, lib.ggml_backend_graph_compute, ggml.backend, graph))
    ggml.allocate(context, ggml.plain)
    contents: list[Array] = [q, mask, *[stored] * len(caches)]
    for x, values in zip([query, hidden, *caches], contents, strict=True):
        call(lib.ggml_backend_tensor_set, x, values, 0, values.nbytes)

    copies = aligned(2 * layers * stored.nbytes).reshape(layers, 2, *stored.shape)
    copies[...] = stored
    kind = None if name == "f16" else name
    run = partial(nb.attention, q.swapaxes(0, 1), mask=mask, k_type=kind, v_type=kind, round_q=True)
    typed = copies if kind else copies.view(np.float16)
    ours: Calls = [partial(run, *pair) for pair in typed.swapaxes(2, 3)]
    rounds = [[min(seconds_each(calls)) for calls in (ours, theirs)] for _ in range(3)]
    our_time, their_time = np.min(rounds, axis=0)
    ggml.free()
    return f"{1e3 * our_time:.2f} ms ({their_time / our_time:.1f}x)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ggml", type=Path, help="the folder that holds libggml-cpu.so")
    parser.add_argument("--types", nargs="+", choices=TYPES, default=["f16", "q8_0"])
    parser.add_argument(
        "--shapes", nargs="+", default=SHAPES, help="tokens x depth x heads x KV heads x width"
    )
    options = parser.parse_args()
    ggml = Ggml(options.ggml)
    nb.set_num_threads(1)
    print("| Shape |", *(f"{name} |" for name in options.types))
    print("|---|" + "--:|" * len(options.types))
    for shape in options.shapes:
        print(f"| {shape} |", *(f"{compare(ggml, name, shape)} |" for name in options.types))


if __name__ == "__main__":
    main()
