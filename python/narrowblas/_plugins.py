"""Finds the plug-ins and the benchmark, which setup.py puts in the package's folder lib/."""

from pathlib import Path

GGML = "libggml-narrowblas.so"
MKL = "libnarrowblas-mkl.so"
ONNXRUNTIME = "libnarrowblas-onnxruntime.so"
BENCHMARK = "narrowblas-bench"


def path(name: str) -> Path:
    file = Path(__file__).absolute().with_name("lib") / name
    if not file.exists():
        raise FileNotFoundError(f"{file} is missing; install narrowblas again")
    return file
