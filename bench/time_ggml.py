#!/usr/bin/env python3
"""Times nbl_linear_q8 beside ggml's fastest route on the same GGUF blocks, on one thread.

It prints a table of our GOPS, each followed by how many times ggml's that is. A layer of one row
cycles through more weights than the caches hold, as decoding does.
"""

import argparse
import ctypes
import time
from collections.abc import Callable, Iterator
from ctypes import c_size_t, c_void_p
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

TYPES = {
    "Q4_0": 2, "Q4_1": 3, "Q5_0": 6, "Q5_1": 7, "Q8_0": 8, "MXFP4": 39, "TQ1_0": 34, "TQ2_0": 35,
    "Q2_K": 10, "Q3_K": 11, "Q4_K": 12, "Q5_K": 13, "Q6_K": 14, "IQ4_NL": 20, "IQ4_XS": 23,
    "IQ3_S": 21, "IQ3_XXS": 18, "IQ2_S": 22, "IQ2_XS": 17, "IQ2_XXS": 16, "IQ1_M": 29, "IQ1_S": 19,
    "Q2_0": 42, "Q1_0": 41, "NVFP4": 40,
}  # fmt: skip
NBL_F32, COLD_BYTES = 7, 128 << 20
Array = NDArray[Any]
Calls = list[Callable[[], object]]


def call(function: "ctypes._NamedFuncPointer", *arguments: object) -> int:
    """Every argument and result is a whole number or a pointer."""
    function.restype = c_size_t
    words = (x.ctypes.data if isinstance(x, np.ndarray) else x for x in arguments)
    return int(function(*(c_size_t(x) if isinstance(x, int) else x for x in words)))


def aligned(size: int) -> Array:
    memory = np.zeros(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size]


class InitParams(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("buffer", c_void_p), ("no_alloc", ctypes.c_bool))


class Ggml:
    def __init__(self, folder: Path) -> None:
        self.lib = ggml = ctypes.CDLL(str(folder / "libggml-cpu.so"))
        self.quiet = ctypes.CFUNCTYPE(None)(lambda: None)
        call(ggml.ggml_log_set, self.quiet, 0)
        self.backend = call(ggml.ggml_backend_cpu_init)
        call(ggml.ggml_backend_cpu_set_n_threads, self.backend, 1)
        self.plain = call(ggml.ggml_backend_cpu_buffer_type)
        self.device = call(ggml.ggml_backend_get_device, self.backend)
        registry = call(ggml.ggml_backend_cpu_reg)
        name = b"ggml_backend_dev_get_extra_bufts"
        lister = call(ggml.ggml_backend_reg_get_proc_address, registry, name)
        extras = ctypes.CFUNCTYPE(ctypes.POINTER(c_size_t), c_size_t)(lister)(self.device)
        self.routes = [self.plain]
        while extras and extras[len(self.routes) - 1]:
            self.routes.append(extras[len(self.routes) - 1])
        self.frees: Calls = []

    def quantise(self, kind: int, n: int, k: int) -> Array:
        w = np.random.default_rng(1).standard_normal((16, k), np.float32)
        blocks = np.empty((16, call(self.lib.ggml_row_size, kind, k)), np.uint8)
        importance = np.ones(k, np.float32)
        call(self.lib.ggml_quantize_chunk, kind, w, blocks, 0, len(w), k, importance)
        return np.resize(blocks, (n, blocks.shape[1]))

    def context(self, tensors: int) -> int:
        context = call(self.lib.ggml_init, InitParams(4096 * tensors, None, True))
        self.frees.append(partial(call, self.lib.ggml_free, context))
        return context

    def allocate(self, context: int, route: int) -> None:
        buffer = call(self.lib.ggml_backend_alloc_ctx_tensors_from_buft, context, route)
        self.frees.append(partial(call, self.lib.ggml_backend_buffer_free, buffer))

    def layers(self, route: int, kind: int, blocks: Array, x: Array, copies: int) -> Calls:
        """Gives none if the route does not take this type."""
        ggml, (m, k) = self.lib, x.shape
        weights, rest = self.context(copies), self.context(copies + 1)
        ws = [call(ggml.ggml_new_tensor_2d, weights, kind, k, len(blocks)) for _ in range(copies)]
        source = call(ggml.ggml_new_tensor_2d, rest, 0, k, m)
        results = [call(ggml.ggml_mul_mat, rest, w, source) for w in ws]
        self.allocate(weights, route)
        self.allocate(rest, self.plain)
        if not call(ggml.ggml_backend_dev_supports_op, self.device, results[0]) & 0xFF:
            return []
        call(ggml.ggml_backend_tensor_set, source, x, 0, x.nbytes)
        calls: Calls = []
        for w, result in zip(ws, results, strict=True):
            call(ggml.ggml_backend_tensor_set, w, blocks, 0, blocks.nbytes)
            graph = call(ggml.ggml_new_graph_custom, rest, 8, 0)
            call(ggml.ggml_build_forward_expand, graph, result)
            arguments = c_size_t(self.backend), c_size_t(graph)
            calls.append(partial(ggml.ggml_backend_graph_compute, *arguments))
        return calls

    def free(self) -> None:
        while self.frees:
            self.frees.pop()()


def our_layers(library: ctypes.CDLL, kind: int, blocks: Array, x: Array, copies: int) -> Calls:
    (m, k), n, size = x.shape, len(blocks), np.zeros(1, np.uint64)
    call(library.nbl_reorder_size_gguf, kind, k, n, size)
    y = np.empty((m, n), np.float32)
    calls: Calls = []
    for _ in range(copies):
        buffer, view = aligned(int(size[0])), aligned(256)
        source = kind, k, n, blocks, blocks.nbytes
        if call(library.nbl_reorder_gguf, *source, buffer, buffer.nbytes, view) & 0xFF:
            raise SystemExit("narrowblas refuses this type or shape")
        run = partial(call, library.nbl_linear_q8, m, x, NBL_F32, k, view, y, n, 0)
        run.buffer = buffer  # type: ignore[attr-defined]  # the view does not keep it alive
        calls.append(run)
    return calls


def seconds_each(calls: Calls) -> Iterator[float]:
    end = time.perf_counter() + 0.01
    while (start := time.perf_counter()) < end:
        for run in calls:
            run()
        yield (time.perf_counter() - start) / len(calls)


def compare(library: ctypes.CDLL, ggml: Ggml, kind: int, m: int, n: int, k: int) -> str:
    blocks = ggml.quantise(kind, n, k)
    x = np.random.default_rng(2).standard_normal((m, k), np.float32)
    layer = kind, blocks, x, COLD_BYTES // blocks.nbytes + 1 if m == 1 else 1
    runners = [our_layers(library, *layer), *(ggml.layers(r, *layer) for r in ggml.routes)]
    rounds = [[min(seconds_each(calls)) for calls in runners if calls] for _ in range(4)]
    ours, *theirs = np.min(rounds, axis=0)
    ggml.free()
    return f"{2e-9 * m * n * k / ours:.0f} ({min(theirs) / ours:.1f}x)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", help="libnarrowblas.so")
    parser.add_argument("ggml", type=Path, help="the folder that holds libggml-cpu.so")
    parser.add_argument("--types", nargs="+", type=str.upper, choices=TYPES, default=TYPES)
    parser.add_argument("--rows", nargs="+", type=int, default=[1, 2, 16, 128])
    parser.add_argument("--outputs", type=int, default=2048)
    parser.add_argument("--inputs", type=int, default=4096)
    options = parser.parse_args()
    library, ggml = ctypes.CDLL(options.library), Ggml(options.ggml)
    print("| Type |", *(f"m = {m} |" for m in options.rows))
    print("|---|" + "--:|" * len(options.rows))
    for name in options.types:
        shapes = ((m, options.outputs, options.inputs) for m in options.rows)
        print(f"| {name} |", *(f"{compare(library, ggml, TYPES[name], *s)} |" for s in shapes))


if __name__ == "__main__":
    main()
