"""Times a GGUF model in llama-cpp-python, without the plug-in and with it, in alternation."""

import argparse
import ctypes
import statistics
import time
from typing import Any

import llama_cpp

GENERATED, BATCH = 32, 512
CACHES = {"f16": 1, "q8_0": 8, "q4_0": 2}


class Model:
    def __init__(self, arguments: argparse.Namespace) -> None:
        path, self.prompt = arguments.model, arguments.prompt
        options = llama_cpp.llama_model_default_params()
        if arguments.no_mmap:
            options.load_mode = llama_cpp.LLAMA_LOAD_MODE_NONE
        start = time.perf_counter()
        model = llama_cpp.llama_model_load_from_file(path.encode(), options)
        self.load_seconds = time.perf_counter() - start
        if not model:
            raise SystemExit(f"llama.cpp cannot load {path}")
        settings = llama_cpp.llama_context_default_params()
        settings.n_ctx = self.prompt + GENERATED
        settings.n_threads = settings.n_threads_batch = arguments.threads
        settings.type_k = settings.type_v = CACHES[arguments.cache]
        self.context = llama_cpp.llama_init_from_model(model, settings)
        self.prompt_rate = self.decoding_rate = 0.0

    def feed(self, count: int) -> float:
        """The seconds that one batch takes."""
        tokens = (llama_cpp.llama_token * count)(*range(count))
        start = time.perf_counter()
        if llama_cpp.llama_decode(self.context, llama_cpp.llama_batch_get_one(tokens, count)):
            raise SystemExit("llama_decode failed")
        llama_cpp.llama_synchronize(self.context)
        return time.perf_counter() - start

    def time_round(self) -> None:
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(self.context), True)
        batches = (min(BATCH, self.prompt - done) for done in range(0, self.prompt, BATCH))
        self.prompt_rate = max(self.prompt_rate, self.prompt / sum(map(self.feed, batches)))
        decoding = 1 / statistics.median(self.feed(1) for _ in range(GENERATED))
        self.decoding_rate = max(self.decoding_rate, decoding)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("plugin", help="the path of libggml-narrowblas.so")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--prompt", type=int, default=128, help="its length in tokens")
    parser.add_argument("--cache", choices=CACHES, default="f16")
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--no-mmap", action="store_true")
    arguments = parser.parse_args()

    quiet: Any = llama_cpp.llama_log_callback(lambda *_: None)
    llama_cpp.llama_log_set(quiet, None)
    llama_cpp.llama_backend_init()
    # A model and a context that are made before the plug-in never use it.
    stock = Model(arguments)
    load_backend = ctypes.CDLL("libggml.so.1").ggml_backend_load
    load_backend.restype = ctypes.c_void_p
    if not load_backend(arguments.plugin.encode()):
        raise SystemExit(f"ggml cannot load {arguments.plugin}")
    ours = Model(arguments)
    for _ in range(arguments.rounds):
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
