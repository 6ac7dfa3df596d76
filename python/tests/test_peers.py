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
