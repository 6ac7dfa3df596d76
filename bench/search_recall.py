"""Measures how many true neighbours a search of binary codes finds, before and after rescoring.

    pip install . onnxruntime tokenizers huggingface_hub
    python bench/search_recall.py [--wordnet FOLDER] [--cache FILE.npy]

The texts are definitions from WordNet (Debian's wordnet-base), embedded by all-MiniLM-L6-v2. The
true neighbours of a query are the 10 texts whose f32 embeddings have the largest cosine with it.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import narrowblas as nb

Array = NDArray[Any]
MODEL = "Xenova/all-MiniLM-L6-v2"
CODES, QUERIES, TOP = 20_000, 1000, 10
CANDIDATES = (20, 40, 100)


def read_definitions(folder: Path) -> list[str]:
    lines = [
        line
        for part in ("noun", "verb", "adj", "adv")
        for line in (folder / f"data.{part}").read_text().splitlines()
    ]
    texts = sorted({line.split("|")[1].split(";")[0].strip() for line in lines if "|" in line})
    return [texts[i] for i in np.random.default_rng(0).permutation(len(texts))[: CODES + QUERIES]]


def embed(texts: list[str]) -> Array:
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    model = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    tokens = [encoding.ids for encoding in tokenizer.encode_batch(texts)]
    lengths = np.array([len(ids) for ids in tokens])
    vectors = np.empty((len(texts), 384), np.float32)
    # Texts of one length go together, so that none needs padding.
    for length in np.unique(lengths):
        same = np.flatnonzero(lengths == length)
        for batch in np.array_split(same, len(same) // 64 + 1):
            ids = np.array([tokens[i] for i in batch], np.int64)
            inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            vectors[batch] = model.run(None, inputs)[0].mean(axis=1)
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def by_hamming(codes: Array, queries: Array, count: int) -> Array:
    index = nb.BinaryIndex(codes.shape[1])
    index.add(np.packbits(codes > 0, axis=1))
    return index.search(np.packbits(queries > 0, axis=1), count)[1]


def by_scaled(codes: Array, queries: Array, count: int) -> Array:
    """RaBitQ's estimate of the squared distance, after centring and a random rotation."""
    k = codes.shape[1]
    rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((k, k)))[0].astype(np.float32)
    centre = codes.mean(axis=0)
    x, y = (codes - centre) @ rotation, (queries - centre) @ rotation
    norms, steps = (x * x).sum(axis=1), np.abs(y).max(axis=1) / 15
    index = nb.BinaryIndex(k)
    index.add(np.packbits(x > 0, axis=1))
    return index.search_scaled(
        (y / steps[:, None]).round().astype(np.int8),
        count,
        query_scales=steps,
        query_offsets=(y * y).sum(axis=1),
        code_scales=-2 * norms / np.abs(x).sum(axis=1),
        code_offsets=norms,
    )[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--wordnet", type=Path, default=Path("/usr/share/wordnet"))
    parser.add_argument("--cache", type=Path, help="a .npy file to keep the embeddings in")
    options = parser.parse_args()
    if options.cache and options.cache.exists():
        vectors = np.load(options.cache)
    else:
        vectors = embed(read_definitions(options.wordnet))
        if options.cache:
            np.save(options.cache, vectors)

    codes, queries = vectors[:CODES], vectors[CODES:]
    truth = np.argpartition(-queries @ codes.T, TOP)[:, :TOP]
    rounded = (vectors * (127 / np.abs(vectors).max())).round().astype(np.int8)

    def recall(found: Array) -> str:
        return f"{(found[:, :TOP, None] == truth[:, None, :]).any(axis=1).mean():.3f}"

    print(f"recall of the top {TOP}: alone, and with {CANDIDATES} candidates rescored")
    for name, search in ("Hamming", by_hamming), ("scaled", by_scaled):
        candidates = search(codes, queries, max(CANDIDATES))
        rescored = [
            nb.rescore(rounded[CODES:], rounded[:CODES], candidates[:, :count], TOP, "ip")[1]
            for count in CANDIDATES
        ]
        print(name, recall(candidates), *map(recall, rescored))
    index = nb.Int8Index(codes.shape[1], "ip")
    index.add(rounded[:CODES])
    print("int8", recall(index.search(rounded[CODES:], TOP)[1]))
    embeddings = nb.Index(codes.shape[1])
    embeddings.add(codes)
    print("nb.Index", recall(embeddings.search(queries, TOP)[1]))


if __name__ == "__main__":
    main()
