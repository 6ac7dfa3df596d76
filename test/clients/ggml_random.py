"""ggml_random.py RESULTS LIBGGML PLUGIN CASES: seeded random graphs, with the plug-in and without.

It saves how far apart the results of each kind of graph were.
"""

import functools
import os
import sys
from pathlib import Path

import numpy as np
from ggml_client import Ggml, Graph
from gguf_blocks import QUANTISED, TYPES, dequantiser, random_blocks


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


@functools.cache
def some_rows(ggml, kind, k):
    """Weights are drawn from these, since some types are slow to quantise."""
    return random_blocks(ggml.library, np.random.default_rng(k), kind, (48, k))


def weights(g, rng, k, *shape):
    known = [x for x in QUANTISED if dequantiser(g.ggml.library, x)]
    kind = pick(rng, *(x for x in known if k % g.ggml("blck_size", TYPES[x]) == 0))
    rows = some_rows(g.ggml, kind, k)
    return g.weights(kind, rows[rng.integers(len(rows), size=shape)])


def scattered(g, rng, *shape, kind="F32"):
    """A tensor of four dimensions whose rows may have gaps, and lie in any order."""
    order = rng.permutation(3) if rng.random() < 0.6 else np.arange(3)
    gaps = rng.integers(3, size=4) * [1, 1, 1, 32] * (rng.random() < 0.4)
    whole = np.array([*np.take(shape, order), shape[3]]) + gaps
    data = random_blocks(g.ggml.library, rng, kind, whole)
    strides = np.take(data.strides, np.argsort(order)).tolist()
    return g.op("view_4d", g.input(data, kind), *shape[::-1], *strides[::-1], 0)


def width(rng):
    return pick(rng, 32, 96, 256, 512)


def products(g, rng):
    """Several on one input, as a layer's queries, keys and values are."""
    k, matrices = width(rng), [pick(rng, 1, 1, 2), pick(rng, 1, 1, 3)]
    repeats = [count * pick(rng, 1, 2) for count in matrices]
    x = scattered(g, rng, *repeats, pick(rng, 1, 1, 2, 5, 40), k)
    sizes = rng.integers(16, 70, rng.integers(1, 7)).tolist()
    return [g.op("mul_mat", weights(g, rng, k, *matrices, n), x) for n in sizes]


def experts(g, rng):
    k, count, tokens = width(rng), pick(rng, 4, 9), pick(rng, 1, 3, 33)
    chosen = pick(rng, 1, 2, 4)
    x = scattered(g, rng, 1, tokens, pick(rng, 1, chosen), k)
    ranks = rng.random((tokens, count)).argsort().astype(np.int32)
    ids = g.op("view_2d", g.input(ranks), chosen, tokens, 4 * count, 0)
    nodes = [
        g.op("mul_mat_id", weights(g, rng, k, count, 24), x, ids) for _ in range(pick(rng, 1, 1, 2))
    ]
    for _ in range(rng.integers(5)):
        if rng.random() < 0.4:
            biases = g.input(20 * rng.standard_normal((count, 24), np.float32))
            node = g.op("add_id", nodes[-1], biases, ids)
        else:
            shape = pick(rng, *[(tokens, chosen, 1)] * 3, (tokens, 1, 1), (1, 1, 24))
            node = g.op("mul", nodes[-1], g.input(rng.standard_normal(shape, np.float32)))
        if rng.random() < 0.8:
            g.overwrite(nodes[-1], node)
        nodes.append(node)
    return nodes


def other_uses(g, rng):
    k = width(rng)
    w, x = weights(g, rng, k, 20), g.input(rng.standard_normal((3, k), np.float32))
    rows = g.input(rng.integers(20, size=6, dtype=np.int32))
    stride = g.ggml("nbytes", w) // 20
    uses = [
        lambda: g.op("mul_mat", w, x),
        lambda: g.op("get_rows", w, rows),
        lambda: g.op("mul_mat", g.op("view_2d", w, k, 9, stride, 3 * stride), x),
        lambda: g.op("mul_mat", g.op("reshape_3d", w, k, 20, 1), x),
        lambda: g.op("cast", w, TYPES["F32"]),
    ]
    return [uses[i]() for i in rng.integers(len(uses), size=3)]


def mask_of(g, rng, batches, heads, rows, depth):
    """Every query sees something, since older ggmls give NaN otherwise. They also want 64 rows."""
    shape = pick(rng, 1, batches), pick(rng, 1, 1, heads), -(-rows // 64) * 64, depth
    mask = rng.standard_normal(shape) * pick(rng, 0, 3)
    mask[rng.random(shape) < pick(rng, 0, 0.5)] = -np.inf
    mask[..., rng.integers(1, 2 * depth) :] = -np.inf
    mask[..., 0] = 0
    return g.input(mask.astype(np.float16))


def attention(g, rng):
    batches, kv_heads, rows = pick(rng, 1, 1, 2), pick(rng, 1, 2, 3), pick(rng, 1, 1, 4, 20)
    heads, depth = kv_heads * pick(rng, 1, 2, 5), pick(rng, 1, 30, 256)
    k_width, v_width = pick(rng, (32, 32), (64, 64), (96, 64))
    kinds = [pick(rng, "F16", "F16", "BF16", "Q8_0", "Q4_0", "Q5_0") for _ in "kv"]
    listed = rng.random() < 0.4 and hasattr(g.ggml.library, "ggml_flash_attn_ext_rows")
    cache = (1, kv_heads, depth + 7) if listed else (batches, kv_heads, depth)
    sources = [
        scattered(g, rng, batches, heads, rows, k_width),
        scattered(g, rng, *cache, k_width, kind=kinds[0]),
        scattered(g, rng, *cache, v_width, kind=kinds[1]),
        mask_of(g, rng, batches, heads, rows, depth) if listed or rng.random() < 0.8 else None,
    ]
    numbers = k_width**-0.5, pick(rng, 0.0, 8.0) if sources[3] else 0.0, pick(rng, 0.0, 0.0, 1.5)
    if listed:
        places = rng.integers(-2, depth + 7, (batches, depth), np.int32)
        places[:, 0] = 3
        node = g.op("flash_attn_ext_rows", *sources, g.input(places), *numbers)
    else:
        node = g.op("flash_attn_ext", *sources, *numbers)
    if rng.random() < 0.3:
        g.ggml(
            "flash_attn_ext_add_sinks", node, g.input(2 * rng.standard_normal(heads, np.float32))
        )
    return [node]


def error_of(ggml, make, seed):
    results = []
    for stock in True, False:
        g = Graph(ggml, stock, threads=1 + seed % 2)
        nodes = make(g, np.random.default_rng(seed))
        assert g.run(*nodes) == 0
        results.append([g.read(node) for node in nodes])
        g.close()
    return max(np.linalg.norm(b - a) / np.linalg.norm(a) for a, b in zip(*results, strict=True))


def main(results, library, plugin, cases):
    ggml = Ggml(library, Path(plugin))
    first = int(os.environ.get("NBL_TEST_SEED", "0")) * int(cases)
    errors = {
        make.__name__: [error_of(ggml, make, first + i) for i in range(int(cases))]
        for make in (products, experts, other_uses, attention)
    }
    np.savez(results, **errors)


if __name__ == "__main__":
    main(*sys.argv[1:])
