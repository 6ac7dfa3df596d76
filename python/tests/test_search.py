import numpy as np
import pytest
from cases import assert_same, peak_bytes, seeds, storages, stored, values
from hypothesis import given
from hypothesis import strategies as st

import narrowblas as nb

metrics = st.sampled_from(["hamming", "l2", "ip"])
additions = st.lists(st.sampled_from([0, 1, 5, 300, 8191, 8203]), max_size=4)
WORST = {"hamming": 2**31 - 1, "l2": 2**31 - 1, "ip": -(2**31), "scaled": np.inf}


def new_index(metric, **options):
    return (
        nb.BinaryIndex(40, **options) if metric == "hamming" else nb.Int8Index(5, metric, **options)
    )


def rows(rng, metric, count):
    return values(rng, (count, 5), np.uint8 if metric == "hamming" else np.int8)


def distances(metric, queries, codes):
    if metric == "hamming":
        return np.unpackbits(queries[:, None] ^ codes, -1).sum(-1, "i4")
    queries = queries.astype("i4")
    return queries @ codes.T if metric == "ip" else ((queries[:, None] - codes) ** 2).sum(-1, "i4")


def nearest(metric, table, k, allowed=None):
    chosen = np.arange(table.shape[1]) if allowed is None else np.flatnonzero(allowed)
    found = chosen[np.argsort(table[:, chosen] * (-1 if metric == "ip" else 1), 1, "stable")[:, :k]]
    room = ((0, 0), (0, k - found.shape[1]))
    best = np.pad(np.take_along_axis(table, found, 1), room, constant_values=WORST[metric])
    return best, np.pad(found, room, constant_values=-1)


def assert_results(results, expected):
    for mine, theirs in zip(results, expected, strict=True):
        assert_same(mine, theirs)


@given(seeds, metrics, additions, st.sampled_from([0, 1, 7]), st.integers(0, 12), storages)
def test_searching_while_adding(rng, metric, counts, m, k, storage):
    index, queries, codes = new_index(metric), rows(rng, metric, m), rows(rng, metric, 0)
    for count in [0, *counts]:
        more = stored(rows(rng, metric, count), storage)
        index.add(more)
        codes = np.concatenate([codes, more])
        more[...] = 0
        assert index.ntotal == len(index) == len(codes)
        table, allowed = distances(metric, queries, codes), rng.random(len(codes)) < 0.3
        assert_results(index.search(stored(queries, storage), k), nearest(metric, table, k))
        assert_results(
            index.search(queries, k, allowed=allowed), nearest(metric, table, k, allowed)
        )


@given(seeds, metrics, additions, st.sampled_from([0, 0.5]))
def test_range_search_leaves_out_the_radius(rng, metric, counts, fraction):
    index, queries = new_index(metric), rows(rng, metric, 4)
    codes = [rows(rng, metric, count) for count in [9, *counts]]
    for more in codes:
        index.add(more)
    table = distances(metric, queries, np.concatenate(codes))
    best, found = nearest(metric, table, table.shape[1])
    radius = best[0, 7] + fraction
    within = best > radius if metric == "ip" else best < radius
    limits = np.append(0, within.sum(1).cumsum())
    assert_results(index.range_search(queries, radius), (limits, best[within], found[within]))


@given(seeds, metrics, st.lists(st.integers(0, 50), min_size=1, max_size=4))
def test_shards_merge_exactly(rng, metric, counts):
    codes, queries, results = rows(rng, metric, sum(counts)), rows(rng, metric, 6), []
    for first, count in zip(np.cumsum([0, *counts]), counts):
        index = new_index(metric, first_index=first)
        index.add(codes[first : first + count])
        results.insert(0, index.search(queries, 10))
    expected = nearest(metric, distances(metric, queries, codes), 10)
    assert_results(nb.merge_results(results, metric), expected)


@pytest.mark.parametrize("metric", ["l2", "ip"])
def test_rescoring(rng, metric):
    codes, queries = rows(rng, metric, 500), rows(rng, metric, 1)
    allowed = rng.random(500) < 0.1
    candidates = np.append(rng.permutation(np.flatnonzero(allowed)), -1)[None]
    expected = nearest(metric, distances(metric, queries, codes), 8, allowed)
    assert_results(nb.rescore(queries, codes, candidates, 8, metric), expected)


@pytest.mark.parametrize("bitorder", ["big", "little"])
def test_scaled_search(rng, bitorder):
    signs, queries = values(rng, (9000, 40), "sign"), rng.integers(-15, 16, (3, 40), np.int8)
    index = nb.BinaryIndex(40)
    for some in (signs[:8200], signs[8200:]):
        index.add(np.packbits(some > 0, 1, bitorder))
    ours, theirs = rng.standard_normal((2, 3), "f4"), rng.standard_normal((2, 9000), "f4")
    table = (queries.astype("f4") @ signs.T) * ours[0, :, None] * theirs[0] + theirs[1]
    factors = dict(
        zip(("query_scales", "query_offsets", "code_scales", "code_offsets"), (*ours, *theirs))
    )
    results = index.search_scaled(queries, 200, bitorder=bitorder, **factors)
    assert_results(results, nearest("scaled", table + ours[1, :, None], 200))


def test_one_code_at_a_time_and_no_large_temporaries(rng):
    codes, index = rows(rng, "hamming", 20_000), nb.BinaryIndex(40)
    for code in codes:
        index.add(code)
    assert index.search(codes[19_999], 1)[1].tolist() == [19_999]
    assert peak_bytes(lambda: index.search(codes[:100], 10)) < 20_000
    index.reset()
    assert index.search(codes[0], 1)[1].tolist() == [-1]


INDEX, CODES = nb.BinaryIndex(16), np.ones((3, 2), np.uint8)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nb.BinaryIndex(12), ValueError, "multiple of 8"),
        (lambda: nb.Int8Index(40_000), ValueError, "1 to 33025"),
        (lambda: nb.Int8Index(4, "cosine"), ValueError, "'l2' or 'ip'"),
        (lambda: INDEX.add(np.ones((3, 16))), TypeError, "uint8, not float64.*packbits"),
        (lambda: INDEX.add(np.ones((3, 2), bool)), TypeError, "uint8, not bool.*packbits"),
        (lambda: INDEX.add(CODES.T), ValueError, r"\(\.\.\., 2\), not \(2, 3\)"),
        (lambda: INDEX.search(CODES, -1), ValueError, "k must be from 0"),
        (lambda: INDEX.search(CODES, 1, allowed=[True]), ValueError, r"allowed.*\(0,\)"),
        (lambda: INDEX.search(CODES, 1, allowed=[0, 1]), TypeError, "a bool for each code"),
        (lambda: nb.Int8Index(2).add(CODES), TypeError, "int8, not uint8"),
        (lambda: nb.rescore([[1, 2]], [[1, 2]], [[1]], 1), ValueError, "out of range"),
        (lambda: nb.merge_results([], "l2"), ValueError, "no results"),
    ],
)
def test_mistakes_say_what_was_expected(call, error, message):
    with pytest.raises(error, match=message):
        call()
    assert INDEX.ntotal == 0
