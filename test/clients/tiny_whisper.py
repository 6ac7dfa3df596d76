"""A small random Whisper. As a script, RESULTS LIBWHISPER MODEL, it is whisper.cpp's client."""

import ctypes
import struct
import sys

import gguf
import numpy as np

WIDTH, HEADS, WORDS, MELS, FRAMES, LONGEST_TEXT = 64, 2, 51864, 80, 300, 448
Q8_0 = gguf.GGMLQuantizationType.Q8_0


def shapes():
    """Of the tensors of one layer in each half."""
    yield "encoder.positional_embedding", (FRAMES, WIDTH)
    yield "decoder.positional_embedding", (LONGEST_TEXT, WIDTH)
    yield "decoder.token_embedding.weight", (WORDS, WIDTH)
    layers = {"encoder.conv1": (WIDTH, MELS, 3), "encoder.conv2": (WIDTH, WIDTH, 3)}
    layers |= {"encoder.ln_post": (WIDTH,), "decoder.ln": (WIDTH,)}
    for half, attentions in ("encoder", ["attn"]), ("decoder", ["attn", "cross_attn"]):
        block = half + ".blocks.0."
        layers |= {block + "mlp.0": (4 * WIDTH, WIDTH), block + "mlp.2": (WIDTH, 4 * WIDTH)}
        layers |= {f"{block}{name}_ln": (WIDTH,) for name in ["mlp", *attentions]}
        for part in "query", "key", "value", "out":
            layers |= {f"{block}{name}.{part}": (WIDTH, WIDTH) for name in attentions}
    for name, shape in layers.items():
        yield name + ".weight", shape
        if not name.endswith("key"):
            yield name + ".bias", (WIDTH, 1) if "conv" in name else shape[:1]


def write_tensor(out, name, values):
    if values.ndim == 2 and name.endswith("weight"):
        kind, data = Q8_0, gguf.quantize(values, Q8_0)
    else:
        kind, data = (1, values.astype(np.float16)) if values.ndim == 3 else (0, values)
    out.write(np.int32([values.ndim, len(name), kind, *values.shape[::-1]]).tobytes())
    out.write(name.encode() + data.tobytes())


def write_model(path, rng):
    mostly_q8_0, bins = 2007, 201
    with path.open("wb") as out:
        sizes = WORDS, FRAMES, WIDTH, HEADS, 1, LONGEST_TEXT, WIDTH, HEADS, 1, MELS, mostly_q8_0
        out.write(struct.pack("4s13i", b"lmgg", *sizes, MELS, bins))
        out.write(rng.random((MELS, bins), np.float32).tobytes() + struct.pack("i", 0))
        for name, shape in shapes():
            values = rng.standard_normal(shape, np.float32)
            write_tensor(out, name, values / np.float32(np.prod(shape[1:]) ** 0.5))


def main(results, library, path):
    whisper = ctypes.CDLL(library)
    whisper.whisper_init_from_file.restype = ctypes.c_void_p
    whisper.whisper_get_logits.restype = ctypes.POINTER(ctypes.c_float)
    context = ctypes.c_void_p(whisper.whisper_init_from_file(path.encode()))
    mels = np.random.default_rng(1).standard_normal((MELS, 2 * FRAMES), np.float32)
    assert (
        whisper.whisper_set_mel(context, ctypes.c_void_p(mels.ctypes.data), 2 * FRAMES, MELS) == 0
    )
    assert whisper.whisper_encode(context, 0, 2) == 0
    logits = []
    for position in range(4):
        token = ctypes.byref(ctypes.c_int(100 + position))
        assert whisper.whisper_decode(context, token, 1, position, 2) == 0
        logits.append(whisper.whisper_get_logits(context)[:WORDS])
    np.savez(results, logits=logits)


if __name__ == "__main__":
    main(*sys.argv[1:])
