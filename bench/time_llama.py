"""Times a GGUF model in llama-cpp-python, without the plug-in and with it, in alternation."""

import argparse
import ctypes
import statistics
import time
from typing import Any

import llama_cpp

PROMPT, GENERATED, ROUNDS = 128, 32, 4


class Model:
    def __init__(self, path: str, threads: int, mmap: bool) -> None:
        options = llama_cpp.llama_model_default_params()
        if not mmap:
            options.load_mode = llama_cpp.LLAMA_LOAD_MODE_NONE
        start = time.perf_counter()
        model = llama_cpp.llama_model_load_from_file(path.encode(), options)
        self.load_seconds = time.perf_counter() - start
        if not model:
            raise SystemExit(f"llama.cpp cannot load {path}")
        settings = llama_cpp.llama_context_default_params()
        settings.n_ctx, settings.n_threads, settings.n_threads_batch = 512, threads, threads
        self.context = llama_cpp.llama_init_from_model(model, settings)
        self.prompt_rate = self.decoding_rate = 0.0

    def feed(self, count: int) -> float:
        """Tokens a second for one batch."""
        tokens = (llama_cpp.llama_token * count)(*range(100, 100 + count))
        start = time.perf_counter()
        if llama_cpp.llama_decode(self.context, llama_cpp.llama_batch_get_one(tokens, count)):
            raise SystemExit("llama_decode failed")
        llama_cpp.llama_synchronize(self.context)
        return count / (time.perf_counter() - start)

    def time_round(self) -> None:
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(self.context), True)
        self.prompt_rate = max(self.prompt_rate, self.feed(PROMPT))
        decoding = statistics.median(self.feed(1) for _ in range(GENERATED))
        self.decoding_rate = max(self.decoding_rate, decoding)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("plugin", help="the path of libggml-narrowblas.so")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--no-mmap", action="store_true")
    arguments = parser.parse_args()

    quiet: Any = llama_cpp.llama_log_callback(lambda *_: None)
    llama_cpp.llama_log_set(quiet, None)
    llama_cpp.llama_backend_init()
    # A model that is loaded before the plug-in never uses it.
    stock = Model(arguments.model, arguments.threads, not arguments.no_mmap)
    load_backend = ctypes.CDLL("libggml.so.1").ggml_backend_load
    load_backend.restype = ctypes.c_void_p
    if not load_backend(arguments.plugin.encode()):
        raise SystemExit(f"ggml cannot load {arguments.plugin}")
    ours = Model(arguments.model, arguments.threads, not arguments.no_mmap)
    for _ in range(ROUNDS):
        stock.time_round()
        ours.time_round()
    for name, before, after in (
        ("prompt, tokens/s", stock.prompt_rate, ours.prompt_rate),
        ("decoding, tokens/s", stock.decoding_rate, ours.decoding_rate),
        ("loading, ms", 1000 * stock.load_seconds, 1000 * ours.load_seconds),
    ):
        print(f"{name:20}{before:8.0f} ->{after:6.0f}  ({after / before:.2f}x)")


if __name__ == "__main__":
    main()
