"""Random weights in ggml's block formats."""

import ctypes

import gguf
import llama_cpp  # noqa: F401 (importing it loads ggml)
import numpy as np

ggml = ctypes.CDLL("libggml.so.1")

IMPORTED = (
    "Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS TQ1_0 TQ2_0 MXFP4".split()
)


def random_blocks(rng, kind, *shape):
    """The bytes of weights whose last dimension is k, and the floats that they stand for."""
    kind, k = gguf.GGMLQuantizationType[kind], shape[-1]
    floats = rng.standard_normal(shape, np.float32) / np.float32(np.sqrt(k))
    blocks = np.empty(gguf.quant_shape_to_byte_shape(shape, kind), np.uint8)
    ggml.ggml_quantize_chunk(
        int(kind),
        *(ctypes.c_void_p(x.ctypes.data) for x in (floats, blocks)),
        *map(ctypes.c_int64, (0, floats.size // k, k)),
        None,
    )
    return blocks, gguf.dequantize(blocks, kind).reshape(shape)
