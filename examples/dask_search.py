#!/usr/bin/env python3
"""Searches a database that is too large for one machine, with a shard on each Dask worker.

Each file is a .npy array of uint8 codes that the workers can read. Codes are numbered across the
files, in order. Without a scheduler's address, it starts a cluster on this machine.
"""

import argparse
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from dask.distributed import Client, wait
from numpy.typing import NDArray

import narrowblas as nb


def count_codes(path: str) -> int:
    return len(np.load(path, mmap_mode="r"))


def build_shard(path: str, first_index: int) -> nb.BinaryIndex:
    codes = np.load(path, mmap_mode="r")
    index = nb.BinaryIndex(8 * codes.shape[1], first_index=first_index)
    index.add(codes)
    return index


class ShardedIndex:
    """The shards stay on the workers; only queries and their k best results cross the network.
    If a worker is lost, Dask builds its shards again on another."""

    def __init__(self, client: Client, paths: Sequence[str]) -> None:
        counts = client.gather(client.map(count_codes, paths))
        firsts = list(itertools.accumulate(counts[:-1], initial=0))
        self.client, self.shards = client, client.map(build_shard, paths, firsts)
        wait(self.shards)

    def search(self, queries: NDArray[np.uint8], k: int) -> tuple[NDArray[Any], NDArray[Any]]:
        found = self.client.map(nb.BinaryIndex.search, self.shards, queries=queries, k=k)
        return nb.merge_results(self.client.gather(found), "hamming")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("queries", help="a .npy file of codes to look for")
    parser.add_argument("shards", nargs="+", help=".npy files of codes")
    parser.add_argument("-k", type=int, default=10, help="results for each query")
    parser.add_argument("--scheduler", help="the address of a running Dask scheduler")
    arguments = parser.parse_args()
    with Client(arguments.scheduler) as client:
        index = ShardedIndex(client, arguments.shards)
        for row in index.search(np.load(arguments.queries), arguments.k)[1]:
            print(*row)


if __name__ == "__main__":
    main()
