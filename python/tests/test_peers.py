"""Beside faiss, and on a Dask cluster."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cases import assert_same, values

import narrowblas as nb

pytestmark = pytest.mark.frameworks


def test_the_distances_are_those_of_faiss(rng):
    import faiss

    codes = values(rng, (9000, 16), np.int8)
    for ours, theirs, dtype in (
        (nb.BinaryIndex(128), faiss.IndexBinaryFlat(128), np.uint8),
        (nb.Int8Index(16), faiss.IndexFlatL2(16), np.int8),
        (nb.Int8Index(16, "ip"), faiss.IndexFlatIP(16), np.int8),
    ):
        rows = codes.view(dtype)
        for index in (ours, theirs):
            index.add(rows)
        distances = ours.search(rows[:9], 20)[0]
        np.testing.assert_array_equal(distances, theirs.search(rows[:9], 20)[0])
        limits = (index.range_search(rows[:9], int(distances[0, 9]))[0] for index in (ours, theirs))
        np.testing.assert_array_equal(*limits)


@pytest.mark.parametrize("with_ids", [False, True])
def test_removing_is_as_in_faiss(rng, with_ids):
    import faiss

    codes, ids, flat = values(rng, (9000, 16), np.uint8), np.arange(9000) * 3, faiss.IndexFlatIP(16)
    results = []
    for index in nb.Int8Index(16, "ip"), faiss.IndexIDMap2(flat) if with_ids else flat:
        index.add_with_ids(codes, ids) if with_ids else index.add(codes)
        removed = index.remove_ids(np.arange(0, 500, 2))
        results.append((removed, index.ntotal, index.reconstruct(603), *index.search(codes[:9], 1)))
    np.testing.assert_equal(*results)


@pytest.mark.parametrize("precision", ["float32", "uint8", "ubinary"])
def test_sentence_transformers_searches_our_indexes(rng, precision):
    from sentence_transformers import quantize_embeddings
    from sentence_transformers.util.quantization import semantic_search_faiss

    x = rng.standard_normal((300, 256), np.float32)
    codes = quantize_embeddings(x, precision)
    index = {"float32": nb.Index(256, "ip"), "uint8": nb.Int8Index(256, "ip")}.get(
        precision, nb.BinaryIndex(256)
    )
    index.add(quantize_embeddings(x, "binary") if precision == "ubinary" else codes)
    how = dict(
        corpus_precision=precision, top_k=3, calibration_embeddings=x, rescore_multiplier=100
    )
    scores = [
        [
            [hit["score"] for hit in hits]
            for hits in semantic_search_faiss(x[:5], **corpus, **how)[0]
        ]
        for corpus in (dict(corpus_index=index), dict(corpus_embeddings=codes))
    ]
    np.testing.assert_allclose(*scores, rtol=0.02 if precision == "float32" else 1e-9)


def test_the_dask_example_equals_one_index(rng, tmp_path):
    from dask.distributed import LocalCluster

    codes, queries = values(rng, (30_000, 8), np.uint8), values(rng, (12, 8), np.uint8)
    paths = [tmp_path / f"{i}.npy" for i in range(5)]
    for path, part in zip(paths, [queries, *np.split(codes, [3, 9001, 20_000])], strict=True):
        np.save(path, part)
    example = Path(__file__).parents[2] / "examples/dask_search.py"
    with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster:
        command = [sys.executable, example, *paths, "--scheduler", cluster.scheduler_address]
        lines = subprocess.check_output(command, text=True).splitlines()
    index = nb.BinaryIndex(64)
    index.add(codes)
    assert_same(np.loadtxt(lines, np.int64), index.search(queries, 10)[1])
